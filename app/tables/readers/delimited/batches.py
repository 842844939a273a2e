"""Collects batches of text cells into whole columns, without holding all of the text at once.

If the first rows of a column are all numbers or all ISO dates, each batch is converted as it
arrives. If a later cell contradicts them, that column is reread as text for type inference.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from app.core.arrays import Float64Array, Int64Array
from app.tables.formats import ColumnType, DecimalMark, ReadOptions, TableFormat
from app.tables.inference import date_parsing, number_parsing
from app.tables.inference.cell_sample import CellSample
from app.tables.inference.column_types import is_decimal_mark_allowed
from app.tables.inference.raw_columns import NumericCells, RawColumn
from app.tables.readers.errors import create_no_rows_error
from app.tables.size_limits import check_unpacked_size
from app.tables.vocabulary import MISSING_VALUE_MARKERS

_FORMAT_SAMPLE_ROWS = 100
_CARDINALITY_SAMPLE_ROWS = 5000
_MAX_CATEGORICAL_DISTINCT_FRACTION = 0.99
_MAX_EXACT_DIGITS = 15
_STRING_VIEW_BYTES = 16
_BATCH_COPIES = 6  # Two batches are in flight, each as text, bytes and cells.


class _CellFormat(NamedTuple):
    """Decimal numbers, ISO dates, or integers if both fields are None."""

    decimal_mark: DecimalMark | None = None
    date_format: str | None = None

    @property
    def column_type(self) -> ColumnType:
        return "date" if self.date_format else "number"


def collect_columns(
    read_batches: Callable[[], Iterator[pl.DataFrame]],
    names: list[str],
    estimated_row_count: int,
    options: ReadOptions,
    reference_format: TableFormat | None,
) -> dict[str, RawColumn]:
    """Return the columns of `read_batches()` under `names`. May call `read_batches` twice.

    A batch's columns have positional keys, since polars interprets some names as patterns.
    """
    batches = _prefetch_batches(read_batches())
    first_batch = next((batch for batch in batches if len(batch)), None)
    if first_batch is None:
        raise create_no_rows_error()
    names_by_key = dict(zip(first_batch.columns, names, strict=True))
    sample_cells = _stack_columns(first_batch.head(_FORMAT_SAMPLE_ROWS)).rechunk().fill_null("")
    sample = CellSample(number_parsing.normalize_cells(sample_cells), first_batch.columns)
    numeric_buffers = _create_numeric_buffers(
        sample, names_by_key, estimated_row_count, options, reference_format
    )
    numeric_keys = list(chain.from_iterable(buffer.keys for buffer in numeric_buffers))
    text_buffer = _TextBuffer(first_batch.drop(numeric_keys))

    row_count = 0
    for batch in chain([first_batch], batches):
        text_buffer.append_batch(batch)
        row_count += len(batch)
        size_bytes = text_buffer.size_bytes + 8 * row_count * len(numeric_keys)
        # Reserving the extrapolated peak at once keeps concurrent uploads from all stalling midway.
        growth_factor = max(estimated_row_count / row_count, 1)
        peak_bytes = growth_factor * (size_bytes + 2 * text_buffer.size_bytes)
        batch_bytes = batch.estimated_size() + _STRING_VIEW_BYTES * len(batch) * batch.width
        check_unpacked_size(size_bytes, peak_bytes=int(peak_bytes + _BATCH_COPIES * batch_bytes))
        for buffer in numeric_buffers:
            buffer.append_batch(batch)

    columns = text_buffer.build_columns()
    failed_keys = []
    for buffer in numeric_buffers:
        columns |= buffer.build_columns(None if reference_format else sample)
        failed_keys += sorted(buffer.failed_keys)
    if failed_keys:
        text_buffer = _TextBuffer(first_batch[failed_keys])
        for batch in _prefetch_batches(read_batches()):
            text_buffer.append_batch(batch)
            check_unpacked_size(size_bytes + text_buffer.size_bytes)
        columns |= text_buffer.build_columns()
    return {name: columns[key] for key, name in names_by_key.items()}


def _prefetch_batches(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Parse the next batch in a thread while the caller converts the current one."""
    context = copy_context()

    def read_next_batch() -> pl.DataFrame | None:
        return context.run(lambda: next(batches, None))

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(read_next_batch)
        while (batch := future.result()) is not None:
            future = executor.submit(read_next_batch)
            yield batch


def _create_numeric_buffers(
    sample: CellSample,
    names_by_key: dict[str, str],
    row_capacity: int,
    options: ReadOptions,
    reference_format: TableFormat | None,
) -> list[_NumericBuffer]:
    """Create a buffer for each detected format, for the columns that the settings let have it."""
    missing_markers = list(options.missing)
    specified_types: dict[str, ColumnType] = {}
    if reference_format:
        missing_markers += reference_format.missing_markers
        specified_types = {column.name: column.type for column in reference_format.columns}
    specified_types |= options.types
    default_type = "text" if reference_format and reference_format.keeps_text else None

    def is_format_allowed(name: str, cell_format: _CellFormat) -> bool:
        if specified_types.get(name, default_type) not in (None, cell_format.column_type):
            return False
        mark = cell_format.decimal_mark
        return mark is None or is_decimal_mark_allowed(name, mark, options, reference_format)

    buffers = []
    for cell_format, detected_keys in _detect_formats(sample, options, missing_markers).items():
        keys = [key for key in detected_keys if is_format_allowed(names_by_key[key], cell_format)]
        if keys:
            buffers.append(_NumericBuffer(keys, cell_format, row_capacity, missing_markers))
    return buffers


def _detect_formats(
    sample: CellSample, options: ReadOptions, missing_markers: list[str]
) -> dict[_CellFormat, list[str]]:
    """Return, for each format, the keys of the columns of `sample` that match only that format."""
    is_missing = _find_missing_cells(sample.cells, missing_markers).to_numpy().reshape(sample.shape)

    def match_columns(is_match: NDArray[np.bool_]) -> NDArray[np.bool_]:
        all_match = (is_missing | is_match).all(axis=1)
        return np.asarray(all_match & ~is_missing.all(axis=1))

    has_codes = sample.match_cells(number_parsing.CODE_PATTERN).any(axis=1)
    matches_point = match_columns(sample.is_point) & ~has_codes
    matches_comma = match_columns(sample.is_comma) & ~has_codes
    masks = {
        _CellFormat(): matches_point & match_columns(sample.match_cells("^[^.,]*$")),
        _CellFormat("."): matches_point & ~matches_comma & (options.decimal != ","),
        _CellFormat(","): matches_comma & ~matches_point & (options.decimal != "."),
    }
    for date_format, pattern in date_parsing.ISO_FORMATS.items():
        masks[_CellFormat(date_format=date_format)] = match_columns(sample.match_cells(pattern))
    keys = np.array(sample.keys, object)
    return {cell_format: keys[mask].tolist() for cell_format, mask in masks.items()}


class _NumericBuffer:
    """The columns of one format, as a float64 matrix [columns, rows] that grows with each batch."""

    def __init__(
        self,
        keys: list[str],
        cell_format: _CellFormat,
        row_capacity: int,
        missing_markers: list[str],
    ) -> None:
        self.keys = keys
        self.failed_keys: set[str] = set()
        """The columns that have a cell of another format, or more than one unit."""
        self._format = cell_format
        self._missing_markers = missing_markers
        self._units: dict[str, str] = {}
        self._matrix = np.empty((len(keys), row_capacity))
        self._row_count = 0

    def append_batch(self, batch: pl.DataFrame) -> None:
        start = self._row_count
        self._row_count += len(batch)
        if self._row_count > self._matrix.shape[1]:
            larger_matrix = np.empty((len(self.keys), self._row_count * 3 // 2))
            larger_matrix[:, :start] = self._matrix[:, :start]
            self._matrix = larger_matrix
        cells = _stack_columns(batch[self.keys])
        cast_values = self._cast_cells(cells)
        values = self._matrix[:, start : self._row_count]
        values[:] = cast_values.to_numpy().reshape(values.shape)
        if cast_values.null_count() > cells.null_count():
            indices = (cast_values.is_null() & cells.is_not_null()).arg_true()
            column_indices, row_indices = np.divmod(indices.to_numpy(), len(batch))
            remaining_cells = number_parsing.normalize_cells(cells.gather(indices))
            values[column_indices, row_indices] = self._parse_cells(remaining_cells, column_indices)

    def build_columns(self, sample: CellSample | None) -> dict[str, RawColumn]:
        """Return the columns, with the evidence of their decimal mark in `sample`."""
        decimal_mark, date_format = self._format
        evidence = {}
        if decimal_mark and sample is not None:
            evidence = sample.collect_evidence(self.keys, decimal_mark, self._row_count)
        return {
            key: NumericCells(
                values,
                decimal=decimal_mark,
                decimal_evidence=evidence.get(key),
                unit=self._units.get(key),
                type="date" if date_format else None,
                utc_offsets=date_parsing.get_iso_offset(date_format) if date_format else None,
            )
            for key, values in zip(self.keys, self._matrix[:, : self._row_count], strict=True)
            if key not in self.failed_keys
        }

    def _cast_cells(self, cells: pl.Series) -> pl.Series:
        """Return the values that a cast converts correctly, and null for all other cells."""
        if self._format.date_format:
            return date_parsing.parse_iso_dates(cells, self._format.date_format)
        if self._format.decimal_mark == ",":
            # A point becomes a character that fails the cast.
            cells = cells.str.replace_many([".", ","], ["_", "."])
        if self._format.decimal_mark:
            values = cells.cast(pl.Float64, strict=False)
            needs_parsing = values.is_infinite()
        else:
            values = cells.cast(pl.Int64, strict=False).cast(pl.Float64)
            lengths = cells.str.len_bytes()
            has_leading_zero = (lengths > 1) & cells.str.starts_with("0")
            needs_parsing = has_leading_zero | (lengths > _MAX_EXACT_DIGITS)
        return values.set(needs_parsing, None) if needs_parsing.any() else values

    def _parse_cells(self, cells: pl.Series, column_indices: Int64Array) -> Float64Array:
        """Parse formatted numbers and missing markers. Any other cell fails its column."""
        values = number_parsing.parse_numbers(cells, self._format.decimal_mark or ".")
        is_mismatch = values.is_null() | (self._format.column_type == "date")
        if not self._format.decimal_mark:
            is_mismatch |= cells.str.contains(f"[.,]|{number_parsing.CODE_PATTERN}")
        mismatches = is_mismatch.arg_true()
        is_missing = _find_missing_cells(cells.gather(mismatches), self._missing_markers)
        failed_indices = np.unique(column_indices[mismatches.filter(~is_missing).to_numpy()])
        self.failed_keys.update(self.keys[index] for index in failed_indices)

        units = pl.DataFrame({"index": column_indices, "unit": number_parsing.extract_units(cells)})
        for index, unit in units.filter(~is_mismatch).drop_nulls().unique().iter_rows():
            key = self.keys[index]
            if self._units.setdefault(key, unit) != unit:
                self.failed_keys.add(key)
        return values.to_numpy()


class _TextBuffer:
    """The columns that stay text. Those with repeated values are categorical: 4 bytes per cell."""

    def __init__(self, first_batch: pl.DataFrame) -> None:
        self.size_bytes = 0
        """An upper bound."""
        self._chunks: dict[str, list[pl.Series]] = {key: [] for key in first_batch.columns}
        self._categorical_dtypes = {
            column.name: pl.Categorical(pl.Categories.random())
            for column in first_batch.head(_CARDINALITY_SAMPLE_ROWS)
            if column.drop_nulls().n_unique() < _MAX_CATEGORICAL_DISTINCT_FRACTION * column.count()
        }

    def append_batch(self, batch: pl.DataFrame) -> None:
        if batch.is_empty():
            return
        for key, chunks in self._chunks.items():
            cells = batch.get_column(key)
            size_bytes = cells.estimated_size() + _STRING_VIEW_BYTES * len(cells)
            if key in self._categorical_dtypes:
                cells = cells.cast(self._categorical_dtypes[key])
                distinct_fraction = cells.to_physical().n_unique() / len(cells)
                size_bytes = 4 * len(cells) + distinct_fraction * size_bytes
            chunks.append(cells)
            self.size_bytes += int(size_bytes)

    def build_columns(self) -> dict[str, RawColumn]:
        return {key: pl.concat(chunks) for key, chunks in self._chunks.items()}


def _stack_columns(frame: pl.DataFrame) -> pl.Series:
    """Concatenate the columns, so that one polars call processes thousands of them."""
    return pl.concat(frame.get_columns())


def _find_missing_cells(cells: pl.Series, missing_markers: list[str]) -> pl.Series:
    return cells.is_in(missing_markers) | cells.str.to_lowercase().is_in(MISSING_VALUE_MARKERS)
