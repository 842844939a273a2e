"""Finds the rows of a table that a model was trained or validated on.

A model file has a hash of the features of each training row. If the features are coarse, such as a
store and a weekday, new rows have those hashes too. The other columns of the job's dataset then
distinguish them. Without that dataset, every row with a stored hash counts as a training row.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from app.core.arrays import BoolArray, Int64Array
from app.learning.evaluation.evaluation_set import load_validation_set
from app.learning.model.fingerprints import hash_table_rows
from app.learning.model.labels import read_labels
from app.learning.model.model import Model
from app.learning.planning.job_inputs import JobInputs
from app.request_context import raise_if_cancelled, reserve_memory
from app.tables.formats import normalize_name
from app.tables.table import Column, Table, get_table_bytes

# The fraction of a job's rows that share their key estimates the probability that a new row has
# the key of one of them (Good-Turing). A key is extended if that reduces the fraction by this much.
_DUPLICATE_TOLERANCE = 0.01
# Excluding new rows by their label biases the loss, so a key with the label must be nearly unique.
_MAX_LABELLED_DUPLICATE_FRACTION = 0.05
_KEY_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_KEY_BYTES_PER_ROW = 128  # four keys, one column as text, and sorting

type RowKeys = NDArray[np.uint64]


class JobDataLoader(Protocol):
    def find_job_inputs(self, model: Model) -> JobInputs | None:
        """Return the tables of the model's job, or None if one does not exist."""

    def iterate_ancestor_tables(self, model: Model) -> Iterator[Table | None]:
        """Yield the training table of each warm-start ancestor, or None if it does not exist."""


@dataclass(frozen=True)
class SeenRows:
    is_trained_on: BoolArray
    """[rows] Includes the training rows of warm-start ancestors."""
    is_validated_on: BoolArray | None
    """[rows] The rows that selected the best epoch. None if the job's dataset was not read."""


def find_seen_rows(
    model: Model, table: Table, loader: JobDataLoader, includes_validation: bool = True
) -> SeenRows:
    """Without `includes_validation`, the job's dataset is read only if the features are coarse."""
    matcher = _RowMatcher(model, table)
    is_current = _mask_members(matcher.hashes, model.row_hashes.current)
    is_inherited = _mask_members(matcher.hashes, model.row_hashes.inherited)
    has_coarse_features = _has_coarse_keys(model.row_hashes.current)
    # The inherited hashes are stored without duplicates, so the matching rows are a second sample.
    if is_inherited.any() and (
        has_coarse_features or _has_coarse_keys(matcher.hashes[is_inherited])
    ):
        is_inherited &= _match_ancestor_rows(model, matcher, loader)
    is_ambiguous = has_coarse_features and is_current.any()
    # With folds, each validation row is a training row of another member.
    has_holdout = model.spec.validation is not None and not model.spec.validation.folds
    needs_dataset = is_ambiguous or (has_holdout and includes_validation)
    job_inputs = loader.find_job_inputs(model) if needs_dataset else None
    is_validated_on = np.zeros(len(table), bool)
    if job_inputs is None:
        return SeenRows(is_current | is_inherited, None if has_holdout else is_validated_on)

    training_rows = read_labels(job_inputs.table, model.target, model.spec).get_usable_rows()
    if has_holdout:
        holdout = load_validation_set(model, job_inputs)
        is_validated_on = matcher.match_rows(holdout.table, holdout.row_indices)
        if job_inputs.validation_table is None:
            training_rows = np.setdiff1d(training_rows, holdout.row_indices, assume_unique=True)
    if is_ambiguous:
        is_current &= matcher.match_rows(job_inputs.table, training_rows)
    return SeenRows(is_current | is_inherited, is_validated_on)


class _RowMatcher:
    """Finds the rows of `table` in the tables of a model's jobs."""

    def __init__(self, model: Model, table: Table) -> None:
        self._model = model
        self._table = table
        self.hashes = hash_table_rows(model.features, table)

    def match_rows(self, job_table: Table, job_row_indices: Int64Array) -> BoolArray:
        """Return whether each row is among the given ones, by the shortest identifying key.

        A short key is preferred, because a column that changed between exports prevents a match.
        """
        key_bytes = _KEY_BYTES_PER_ROW * (len(self._table) + len(job_row_indices))
        block_bytes = self._model.features.estimate_block_bytes(job_table)
        reserve_memory(2 * get_table_bytes(job_table) + block_bytes + key_bytes)
        candidates = []
        for keys, job_keys, has_label in self._iterate_keys(job_table.take(job_row_indices)):
            fraction = _compute_duplicate_fraction(job_keys)
            if not has_label or fraction <= _MAX_LABELLED_DUPLICATE_FRACTION:
                candidates.append((fraction, keys, job_keys))
            if fraction <= _DUPLICATE_TOLERANCE:
                break
        max_fraction = min(fraction for fraction, _, _ in candidates) + _DUPLICATE_TOLERANCE
        _, keys, job_keys = next(each for each in candidates if each[0] <= max_fraction)
        return _mask_members(keys, job_keys)

    def _iterate_keys(self, job_table: Table) -> Iterator[tuple[RowKeys, RowKeys, bool]]:
        """Yield the keys of both tables: the features, then with ids, other columns and labels."""
        keys = self.hashes.astype(np.uint64)
        job_keys = hash_table_rows(self._model.features, job_table).astype(np.uint64)
        yield keys, job_keys, False
        column_pairs = self._pair_other_columns(job_table)
        for selects_ids in (True, False):
            for column, job_column in column_pairs:
                if (job_column.type == "id") == selects_ids:
                    raise_if_cancelled()
                    keys = _extend_keys(keys, _format_cells(column))
                    job_keys = _extend_keys(job_keys, _format_cells(job_column))
            yield keys, job_keys, False
        y, job_y = map(self._model.target.encode, (self._table, job_table))
        for labels, job_labels in zip(y.T, job_y.T, strict=True):
            keys = _extend_keys(keys, pl.Series(labels.astype(np.float32)))
            job_keys = _extend_keys(job_keys, pl.Series(job_labels.astype(np.float32)))
        yield keys, job_keys, True

    def _pair_other_columns(self, job_table: Table) -> list[tuple[Column, Column]]:
        """Return the columns of both tables that are comparable, except features and targets."""
        model_columns = [*self._model.features.required_columns, *self._model.target.columns]
        skipped_names = set(map(normalize_name, model_columns))
        columns = {normalize_name(name): each for name, each in self._table.named_columns.items()}
        column_pairs = []
        for job_name, job_column in job_table.named_columns.items():
            name = normalize_name(job_name)
            column = None if name in skipped_names else columns.get(name)
            if column and _get_representation(column) == _get_representation(job_column):
                column_pairs.append((column, job_column))
        return column_pairs


def _match_ancestor_rows(model: Model, matcher: _RowMatcher, loader: JobDataLoader) -> BoolArray:
    """Return whether each row may be in the dataset of a warm-start ancestor."""
    is_matched = np.zeros(len(matcher.hashes), bool)
    for job_table in loader.iterate_ancestor_tables(model):
        if job_table is None:
            return np.ones_like(is_matched)
        is_matched |= matcher.match_rows(job_table, model.target.get_labelled_rows(job_table))
    return is_matched


def _mask_members(keys: NDArray[Any], members: NDArray[Any]) -> BoolArray:
    """Equivalent to `np.isin`, which sorts both arrays and is several times slower."""
    return pl.Series(keys).is_in(pl.Series(members).implode()).to_numpy(writable=True)


def _has_coarse_keys(keys: NDArray[Any]) -> bool:
    return _compute_duplicate_fraction(keys) > _DUPLICATE_TOLERANCE


def _compute_duplicate_fraction(keys: NDArray[Any]) -> float:
    """Return the fraction of `keys` that are equal to another one."""
    return float(pl.Series(keys).is_duplicated().sum()) / max(len(keys), 1)


def _extend_keys(keys: RowKeys, cells: pl.Series) -> RowKeys:
    extended_keys: RowKeys = keys * _KEY_MULTIPLIER + cells.hash().to_numpy()
    return extended_keys


def _get_representation(column: Column) -> tuple[str, int | str] | None:
    """Return a value that is equal for columns whose equal cells `_format_cells` formats alike."""
    if column.is_temporal or column.type == "boolean":
        return column.type, column.format.utc_offset
    return None


def _format_cells(column: Column) -> pl.Series:
    """Return text that depends on neither the file format nor the type inferred for `column`."""
    if column.labels is not None and column.type != "boolean":
        return column.to_series().cast(pl.String).str.to_lowercase().str.strip_chars_start("0")
    numbers = pl.Series(column.to_numbers(), dtype=pl.Float64, nan_to_null=True)
    integers = numbers.cast(pl.Int64, strict=False)
    fractions = numbers.cast(pl.Float32).cast(pl.String)
    is_integer = (numbers == integers).fill_null(False)
    return integers.cast(pl.String).zip_with(is_integer, fractions).str.strip_chars_start("0")
