"""TF-IDF encoding of a free-text column, as sparse inputs."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from app.core.arrays import Float32Array, Float64Array, Int64Array
from app.request_context import raise_if_cancelled, reserve_memory
from app.schemas import FailFastList, StoredSchema, stored_as
from app.tables.features import tokenizer
from app.tables.table import Column

_MAX_TERM_COUNT = 30_000
_HASHES_PER_PARTITION = 2**19
_SAMPLE_ROW_COUNT = 64
_MIN_ROWS_TO_DROP_SINGLETONS = 100  # from this many rows, a term must occur in two

_TermHash = Annotated[int, Field(ge=0, lt=2**32)]
_IdfWeight = Annotated[float, Field(ge=1e-3, le=1e3)]


class SparseEntries(NamedTuple):
    """Entries of a sparse matrix, in coordinate format."""

    rows: Int64Array
    indices: NDArray[Any]
    values: Float32Array


class TextFeature(StoredSchema):
    column: str
    term_hashes: Annotated[FailFastList[_TermHash], Field(min_length=1), stored_as("terms")]
    """The hash of each input's term, in ascending order."""
    idf_weights: Annotated[FailFastList[_IdfWeight], stored_as("weights")]
    """Each term's inverse document frequency."""

    @model_validator(mode="after")
    def _check_weight_count(self) -> Self:
        if len(self.term_hashes) != len(self.idf_weights):
            raise ValueError("`terms` and `weights` must have the same length")
        return self

    @property
    def input_count(self) -> int:
        return len(self.term_hashes)

    @cached_property
    def _hash_array(self) -> Int64Array:
        return np.array(self.term_hashes, np.int64)

    @cached_property
    def _idf_array(self) -> Float64Array:
        return np.array(self.idf_weights)

    def encode(self, column: Column) -> Iterator[SparseEntries]:
        """Yield the entries by block, with sublinear term frequencies and L2-normalized rows."""
        term_hashes = self._hash_array
        for block in tokenizer.count_terms(column):
            indices = np.minimum(term_hashes.searchsorted(block.hashes), len(term_hashes) - 1)
            is_known = term_hashes[indices] == block.hashes
            rows, indices = block.rows[is_known], indices[is_known]
            values = (1 + np.log(block.counts[is_known])) * self._idf_array[indices]
            values /= np.sqrt(np.bincount(rows, values * values))[rows]
            yield SparseEntries(block.first_row + rows, indices, values.astype(np.float32))

    def estimate_entry_count(self, column: Column) -> int:
        """Extrapolate the number of entries from rows sampled in proportion to their length."""
        lengths = tokenizer.get_text_lengths(column)
        total_length = int(lengths.sum())
        if not total_length:
            return 0
        offsets = (np.arange(_SAMPLE_ROW_COUNT) + 0.5) * total_length / _SAMPLE_ROW_COUNT
        sample = lengths.cumsum().searchsorted(offsets)
        entry_rows = np.concatenate([entries.rows for entries in self.encode(column.take(sample))])
        summed_entry_density = (1 / lengths[sample][entry_rows]).sum()  # entries per character
        return int(total_length * summed_entry_density / _SAMPLE_ROW_COUNT)


def fit_text_feature(column: Column) -> TextFeature | None:
    """Return a feature of the most frequent terms, or None if no term distinguishes the rows."""
    row_count = len(column.values)
    min_frequency = 2 if row_count >= _MIN_ROWS_TO_DROP_SINGLETONS else 1
    hashes = np.zeros(0, np.uint32)
    frequencies = np.zeros(0, np.int64)
    for partition_hashes, partition_frequencies in _count_document_frequencies(column):
        is_useful = (partition_frequencies >= min_frequency) & (partition_frequencies < row_count)
        hashes = np.append(hashes, partition_hashes[is_useful])
        frequencies = np.append(frequencies, partition_frequencies[is_useful])
        top_indices = np.sort(np.argsort(-frequencies, kind="stable")[:_MAX_TERM_COUNT])
        hashes, frequencies = hashes[top_indices], frequencies[top_indices]
    if not len(hashes):
        return None
    idf_weights = (1 + np.log((1 + row_count) / (1 + frequencies))).round(4)
    return TextFeature(
        column=column.name, term_hashes=hashes.tolist(), idf_weights=idf_weights.tolist()
    )


def _count_document_frequencies(column: Column) -> Iterator[tuple[NDArray[np.uint32], Int64Array]]:
    """Yield distinct term hashes and their row counts, in ascending partitions to bound memory."""
    tokenizer_bytes = 2 * tokenizer.BYTES_PER_CHARACTER * tokenizer.MAX_BLOCK_CHARACTERS
    sorted_blocks = []
    hash_count = 0
    for term_counts in tokenizer.count_terms(column):
        hash_count += len(term_counts.hashes)
        # Rounded up to a power of two, so that the reservation grows only a few times.
        reserve_memory(tokenizer_bytes + 4 * 2 ** hash_count.bit_length())
        sorted_blocks.append(np.sort(term_counts.hashes.astype(np.uint32)))
    partition_count = 1 + hash_count // _HASHES_PER_PARTITION
    boundaries = (np.arange(1, partition_count) * (2**32 // partition_count)).astype(np.uint32)
    # [blocks, partitions + 1]
    offsets = np.array(
        [[0, *block.searchsorted(boundaries), len(block)] for block in sorted_blocks]
    )
    for starts, stops in pairwise(offsets.T):
        raise_if_cancelled()
        slices = [
            block[start:stop]
            for block, start, stop in zip(sorted_blocks, starts, stops, strict=True)
        ]
        yield np.unique(np.concatenate(slices), return_counts=True)
