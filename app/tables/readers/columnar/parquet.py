"""Decodes a Parquet file incrementally, checking each column's size before it is allocated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from app.tables.readers.columnar.size import CELL_BYTES, measure_text
from app.tables.size_limits import check_column_count, check_unpacked_size

_MAX_BATCH_BYTES = 2**24
_MIN_BATCH_ROWS = 64


@dataclass
class _Leaf:
    """A primitive column of the file. A struct column has one for each of its fields."""

    index: int
    is_text: bool
    cell_bytes: int
    """The size of the decoded cells, without their text."""
    encoded_text_bytes: int = 0
    """The size of the uncompressed text, in which a repeated value may be stored once."""
    is_dictionary: bool = False
    """Whether the text stays dictionary-encoded when it is read."""
    max_repeated_text_bytes: int = 0
    """An upper bound on one value that decoding can repeat, or 0 if it repeats none."""


class ParquetSource:
    def __init__(self, file: BinaryIO) -> None:
        metadata = pq.read_metadata(file)
        check_column_count(metadata.num_columns)
        row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        self._row_group_count = len(row_groups)
        self._leaves = [
            _measure_leaf(index, metadata.schema.column(index), row_groups)
            for index in range(metadata.num_columns)
        ]
        self._reader = pq.ParquetFile(
            file,
            metadata=metadata,
            read_dictionary=[leaf.index for leaf in self._leaves if leaf.is_dictionary],
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",  # Nanoseconds overflow in the year 2262.
        ).reader
        self.schema: pa.Schema = self._reader.schema_arrow
        self._leaf_offsets = [0, *accumulate(map(_count_leaves, self.schema.types))]
        self._size_bytes = 0

    def read_columns(self, indices: Sequence[int]) -> Iterator[pa.ChunkedArray]:
        """Yield the columns at `indices`, decoding about `_MAX_BATCH_BYTES` or one at a time."""
        self._size_bytes = sum(
            leaf.cell_bytes + leaf.encoded_text_bytes for leaf in self._get_leaves(indices)
        )
        check_unpacked_size(self._size_bytes)
        # Each call to pyarrow has a fixed cost, so adjacent fixed-width columns share one.
        batch: list[int] = []
        batch_bytes = 0
        for index in indices:
            leaves = self._get_leaves([index])
            has_text = any(leaf.is_text for leaf in leaves)
            column_bytes = sum(leaf.cell_bytes for leaf in leaves)
            if has_text or batch_bytes + column_bytes > _MAX_BATCH_BYTES:
                yield from self._read_fixed_width_columns(batch)
                batch, batch_bytes = [], 0
            if has_text:
                yield self._read_text_column(index)
            else:
                batch.append(index)
                batch_bytes += column_bytes
        yield from self._read_fixed_width_columns(batch)

    def _get_leaves(self, column_indices: Sequence[int]) -> list[_Leaf]:
        leaves = []
        for index in column_indices:
            leaves += self._leaves[self._leaf_offsets[index] : self._leaf_offsets[index + 1]]
        return leaves

    def _read_fixed_width_columns(self, indices: list[int]) -> list[pa.ChunkedArray]:
        if not indices:
            return []
        leaf_indices = [leaf.index for leaf in self._get_leaves(indices)]
        table = self._reader.read_all(leaf_indices, use_threads=False)
        table.validate(full=True)
        return list(table.columns)

    def _read_text_column(self, index: int) -> pa.ChunkedArray:
        leaves = self._get_leaves([index])
        leaf_indices = [leaf.index for leaf in leaves]
        # From here on, the text counts with its decoded size.
        self._size_bytes -= sum(leaf.encoded_text_bytes for leaf in leaves)
        if max_value_bytes := max(leaf.max_repeated_text_bytes for leaf in leaves):
            self._check_decoded_text_size(leaf_indices, max_value_bytes)
        chunks = []
        for row_group in range(self._row_group_count):
            array = self._reader.read_row_group(row_group, leaf_indices, use_threads=False)[0]
            array.validate(full=True)
            self._size_bytes += sum(map(measure_text, array.chunks))
            check_unpacked_size(self._size_bytes)
            chunks += array.chunks
        return pa.chunked_array(chunks, self.schema.field(index).type)

    def _check_decoded_text_size(self, leaf_indices: list[int], max_value_bytes: int) -> None:
        """Measure text that decoding can multiply, in small batches that are then discarded."""
        size_bytes = self._size_bytes
        batch_row_count = max(_MAX_BATCH_BYTES // max_value_bytes, _MIN_BATCH_ROWS)
        for row_group in range(self._row_group_count):
            for batch in self._reader.iter_batches(
                batch_row_count, [row_group], leaf_indices, use_threads=False
            ):
                size_bytes += measure_text(batch.column(0))
                check_unpacked_size(size_bytes, peak_bytes=2 * _MAX_BATCH_BYTES)
        check_unpacked_size(size_bytes)


def _measure_leaf(
    index: int, column_schema: pq.ColumnSchema, row_groups: list[pq.RowGroupMetaData]
) -> _Leaf:
    chunks = [row_group.column(index) for row_group in row_groups]
    cell_bytes = sum(chunk.num_values for chunk in chunks) * max(column_schema.length, CELL_BYTES)
    leaf = _Leaf(index, column_schema.physical_type == "BYTE_ARRAY", cell_bytes)
    if not leaf.is_text:
        return leaf
    leaf.encoded_text_bytes = sum(chunk.total_uncompressed_size for chunk in chunks)
    # pyarrow cannot read delta-encoded text as a dictionary.
    is_delta_encoded = any("DELTA" in "".join(chunk.encodings) for chunk in chunks)
    leaf.is_dictionary = not is_delta_encoded and any(chunk.has_dictionary_page for chunk in chunks)
    if not leaf.is_dictionary:
        # No value is longer than its column chunk.
        repeating_chunk_sizes = [
            chunk.total_uncompressed_size
            for chunk in chunks
            if chunk.has_dictionary_page or "DELTA_BYTE_ARRAY" in chunk.encodings
        ]
        leaf.max_repeated_text_bytes = max(repeating_chunk_sizes, default=0)
    return leaf


def _count_leaves(data_type: pa.DataType) -> int:
    data_type = getattr(data_type, "storage_type", data_type)
    child_types = [data_type.field(index).type for index in range(data_type.num_fields)]
    return sum(map(_count_leaves, child_types)) or 1
