"""Filters out rows that are not data: blank rows, repeated headers, totals and footers."""

from collections.abc import Callable, Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from app.core.arrays import Float64Array, Int64Array
from app.exceptions import InvalidInputError
from app.formatting import format_count, format_values
from app.schemas import Note
from app.tables import vocabulary
from app.tables.formats import TableFormat
from app.tables.inference import number_parsing
from app.tables.readers.header_detection import Layout

type RowMask = NDArray[np.bool_]

_TOTAL_LABEL = (
    r"(?i)^\s*(grand |sub)?(tota(l|ls|les|le|al)|sum(me|a)?|gesamt[a-z]*)( g[eé]n[eé]ral)?:?\s*$"
)
_SUM_RELATIVE_TOLERANCE = 0.005  # Exported cells are often rounded.
_MAX_FOOTER_ROWS = 10


class RowFilter:
    """Selects the data rows of one pass over a table's batches, and records what it skips."""

    def __init__(
        self,
        layout: Layout,
        reference_format: TableFormat | None,
        reread_batches: Callable[[], Iterable[pl.DataFrame]] | None = None,
    ) -> None:
        """`reread_batches` yields all batches, to verify totals. One batch does not need it."""
        self.footer_lines: list[str] = []
        self._layout = layout
        self._reread_batches = reread_batches
        # A row's prediction must not depend on other rows, so totals and footers then stay.
        self._is_predicting = _is_prediction_format(reference_format)
        self._selected_indices: list[Int64Array | range] = []
        self._last_nonblank_index = -1
        self._repeated_header_count = 0
        self._unverified_totals_row: str | None = None

    def select_rows(
        self, batch: pl.DataFrame, is_last: bool, indices: Int64Array | None = None
    ) -> RowMask:
        """Return the mask of the data rows in `batch`.

        `indices` are the rows' offsets from `layout.first_data_row`, counting blank lines.
        """
        if indices is None:
            indices = np.arange(len(batch))
        is_data = ~_find_blank_rows(batch)
        if not is_data.any():
            return is_data
        follows_blank = np.zeros(len(batch), bool)
        follows_blank[is_data] = np.diff(indices[is_data], prepend=self._last_nonblank_index) > 1
        self._last_nonblank_index = int(indices[is_data][-1])
        is_header = self._find_repeated_headers(batch)
        self._repeated_header_count += int(is_header.sum())
        is_data &= ~is_header
        if is_last and not self._is_predicting:
            self._deselect_footer(batch, is_data, follows_blank)
        self._check_single_table(batch, is_data, follows_blank)
        if is_last and is_data.any():
            self._deselect_totals(batch, is_data)
        if is_data.any():
            self._record_indices(indices[is_data] + self._layout.units_row_count)
        return is_data

    def get_input_indices(self) -> Int64Array | None:
        """Return each data row's index below the header, or None if no row was skipped."""
        if not self._count_skipped_rows():
            return None
        return np.concatenate(
            [
                np.arange(indices.start, indices.stop) if isinstance(indices, range) else indices
                for indices in self._selected_indices
            ]
        )

    def get_warnings(self) -> list[Note]:
        details = {}
        if self._is_predicting and (skipped_count := self._count_skipped_rows()):
            details["empty_rows"] = (
                f"The prediction is empty for {format_count(skipped_count, 'row')} without data."
            )
        if self.footer_lines:
            details["rows_below_table"] = (
                f"Skipped as totals or a footer: {format_values(self.footer_lines)}."
            )
        if self._unverified_totals_row:
            details["possible_totals_row"] = (
                f"The last row, {format_values([self._unverified_totals_row])}, was read as data. "
                "If it contains totals, remove it."
            )
        if self._repeated_header_count:
            details["repeated_header"] = (
                f"Skipped {format_count(self._repeated_header_count, 'row')} in which the header "
                "is repeated."
            )
        return [Note(code=code, detail=detail) for code, detail in details.items()]

    def _record_indices(self, indices: Int64Array) -> None:
        """Store contiguous indices as a range, which takes no memory."""
        span = range(indices[0], indices[-1] + 1)
        self._selected_indices.append(span if len(span) == len(indices) else indices)

    def _count_skipped_rows(self) -> int:
        """Count the rows between the header and the last data row that are not data."""
        last_index = int(self._selected_indices[-1][-1])
        return last_index + 1 - sum(map(len, self._selected_indices))

    def _find_repeated_headers(self, batch: pl.DataFrame) -> RowMask:
        """Compare the first two named columns with their names."""
        header = (self._layout.header or [])[: batch.width]
        indices = [index for index, name in enumerate(header) if name][:2]
        # In a single column of labels, a cell may equal the column's name.
        min_name_count = 1 if self._layout.typed_columns else 2
        if len(indices) < min_name_count:
            return np.zeros(len(batch), bool)
        is_header = np.ones(len(batch), bool)
        for index in indices:
            cells = batch.to_series(index)
            if cells.dtype != pl.String:
                return np.zeros(len(batch), bool)
            is_header &= cells.eq_missing(header[index]).to_numpy()
        return is_header

    def _format_typed_columns(self, rows: pl.DataFrame) -> list[pl.Series]:
        indices = [index for index in self._layout.typed_columns if index < rows.width]
        return [rows.to_series(index).cast(pl.String).fill_null("") for index in indices]

    def _deselect_footer(
        self, batch: pl.DataFrame, is_data: RowMask, follows_blank: RowMask
    ) -> None:
        """A footer follows the last blank row, starts with a single cell and has no values."""
        if not follows_blank.any() or batch.width < 2:
            return
        start = np.flatnonzero(follows_blank)[-1]
        indices = start + np.flatnonzero(is_data[start:])
        if not 0 < len(indices) <= _MAX_FOOTER_ROWS:
            return
        rows = batch[indices]
        typed_columns = self._format_typed_columns(rows)
        has_values = any(cells.str.contains(r"^\W*[0-9]").any() for cells in typed_columns)
        if typed_columns and not has_values and _count_filled_cells(rows)[0] == 1:
            is_data[start:] = False
            self.footer_lines[:0] = map(_format_row, rows.iter_rows())

    def _check_single_table(
        self, batch: pl.DataFrame, is_data: RowMask, follows_blank: RowMask
    ) -> None:
        """Reject another header below a blank row, with or without a title between them."""
        starts = np.flatnonzero(follows_blank[:-1])
        if not len(starts) or not self._layout.typed_columns:
            return
        has_title = (_count_filled_cells(batch[starts]) == 1) & (batch.width > 1)
        candidate_indices = np.where(has_title, starts + 1, starts)
        candidates = batch[candidate_indices]
        typed_columns = self._format_typed_columns(candidates)
        # Text in the only typed column may be a placeholder such as `pending`.
        is_header = is_data[candidate_indices] & (has_title | (len(typed_columns) > 1))
        value_literals = [*vocabulary.MISSING_VALUE_MARKERS, *vocabulary.BOOLEAN_WORDS]
        for column in typed_columns:
            cells = column.str.strip_chars().str.to_lowercase()
            is_value = cells.is_in(value_literals) | cells.str.contains(r"[0-9]|^\W*$")
            is_header &= ~is_value.to_numpy()
        if typed_columns and is_header.any():
            header = _format_row(candidates.row(int(is_header.argmax())))
            raise InvalidInputError(
                "ambiguous_layout",
                f"A second table starts at {format_values([header])}. Send one table per file, or "
                "set the option `skip_rows` to the number of rows above the last table to read it.",
            )

    def _deselect_totals(self, batch: pl.DataFrame, is_data: RowMask) -> None:
        """A totals row is the last row, has a label such as `Total`, and has the column sums."""
        row_index = int(np.flatnonzero(is_data)[-1])
        row = batch[row_index]
        label_index = next(index for index, cell in enumerate(row.row(0)) if cell is not None)
        if not _find_total_labels(row, label_index).item():
            return
        batches = self._reread_batches() if self._reread_batches else [batch]
        if not self._is_predicting and _has_column_sums(row, label_index, batches):
            is_data[row_index] = False
            self.footer_lines.insert(0, _format_row(row.row(0)))
        else:
            self._unverified_totals_row = _format_row(row.row(0))


def _is_prediction_format(table_format: TableFormat | None) -> bool:
    """Return whether `table_format` belongs to a model and does not require its targets."""
    if table_format is None or not table_format.columns:
        return False
    return set(table_format.required_columns).isdisjoint(table_format.excluded_columns)


def _has_column_sums(row: pl.DataFrame, label_index: int, batches: Iterable[pl.DataFrame]) -> bool:
    """Return whether at least half of the nonzero numbers in `row` are their columns' sums."""
    totals = _sum_columns(row)
    sums = np.zeros_like(totals)
    for batch in batches:
        sums += _sum_columns(batch.filter(~_find_total_labels(batch, label_index)))
    is_close = np.isclose(sums, totals, rtol=_SUM_RELATIVE_TOLERANCE, atol=0)
    matching_count = (is_close & (totals != 0)).any(axis=1).sum()
    nonzero_count = totals.any(axis=1).sum()
    return bool(matching_count >= max(nonzero_count / 2, 1))


def _sum_columns(batch: pl.DataFrame) -> Float64Array:
    """Return [columns, 2] sums: parsed with a decimal point, and with a decimal comma."""
    sums = []
    for column in batch:
        cells = number_parsing.normalize_cells(column.cast(pl.String))
        marks = number_parsing.NUMBER_PATTERNS
        sums.append([number_parsing.parse_numbers(cells, mark).sum() for mark in marks])
    return np.array(sums, np.float64)


def _find_total_labels(batch: pl.DataFrame, label_index: int) -> pl.Series:
    return batch.to_series(label_index).cast(pl.String).str.contains(_TOTAL_LABEL).fill_null(False)


def _find_blank_rows(batch: pl.DataFrame) -> RowMask:
    first_column = batch.to_series()
    # A blank cell sorts first, so the minimum shows whether the column has one.
    if not first_column.has_nulls() and str(first_column.min()).strip():
        return np.zeros(len(batch), bool)
    is_blank: RowMask = _count_filled_cells(batch) == 0
    return is_blank


def _count_filled_cells(batch: pl.DataFrame) -> Int64Array:
    counts = np.zeros(len(batch), np.int64)
    for column in batch:
        is_text = column.dtype == pl.String
        is_filled = column.str.strip_chars() != "" if is_text else column.is_not_null()
        counts += is_filled.fill_null(False).to_numpy()
    return counts


def _format_row(cells: Iterable[object]) -> str:
    return " ".join(str(cell) for cell in cells if cell is not None)
