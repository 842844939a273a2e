"""Locates the header and the first data row of a CSV file or a worksheet.

Title rows may precede the header, and a row of units may follow it.
"""

import re
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain, zip_longest

import numpy as np
import polars as pl

from app.core.arrays import Int64Array
from app.exceptions import InvalidInputError
from app.formatting import format_values
from app.schemas import Note
from app.tables import vocabulary
from app.tables.formats import ReadOptions, TableFormat, normalize_name
from app.tables.inference import date_parsing, number_parsing
from app.tables.inference.raw_columns import RawColumn
from app.tables.readers.column_names import choose_positional_names, deduplicate_names
from app.tables.readers.errors import create_no_rows_error
from app.tables.size_limits import check_column_count

HEAD_ROW_COUNT = 80
"""The number of rows, after `skip_rows`, from which the layout is detected."""

_REFERENCE_HEADER_SEARCH_ROWS = 20
# Bracketed text, or up to five characters, or one token with a symbol, as in `EUR/month`.
_UNIT = re.compile(r"[(\[].*[)\]]|.{0,5}|\S*[^\w\s]\S*")
_DASHES = re.compile("[-–—=]+")
_FIRST_SEQUENTIAL_NAME = re.compile("[01]|(19|20)[0-9]{2}")


@dataclass
class Layout:
    header: list[str] | None
    first_data_row: int
    """An index that counts all rows of the file, including skipped and blank ones."""
    warnings: list[Note]
    typed_columns: list[int]
    """The indices of the columns that contain numbers, dates or booleans."""
    units_row_count: int = 0

    def build_names(self, column_count: int, reference_format: TableFormat | None) -> list[str]:
        if self.header is None:
            return choose_positional_names(column_count, reference_format)
        check_column_count(column_count)
        padded_header = self.header + [""] * column_count
        return deduplicate_names(padded_header[:column_count], reference_format)

    def drop_padding_columns(
        self, columns: dict[str, RawColumn], reference_format: TableFormat | None
    ) -> dict[str, RawColumn]:
        """Drop the columns that have neither a name nor a value, as after a trailing separator."""
        names = list(columns)
        if self.header is not None:
            unnamed = [name for name, cell in zip_longest(names, self.header) if name and not cell]
        elif reference_format and reference_format.get_positional_names(len(names)):
            unnamed = []  # Columns are matched by position, even if the last one is empty.
        else:
            unnamed = names[-1:] if len(names) > 1 else []
        padding = {name for name in unnamed if _is_all_null(columns[name])}
        return {name: column for name, column in columns.items() if name not in padding}


def detect_layout(
    head: list[list[str]], options: ReadOptions, reference_format: TableFormat | None
) -> Layout:
    """Detect the layout from `head`: the file's first rows, including blank ones."""
    skipped_count = options.skip_rows or 0
    rows = [list(map(str.strip, row)) for row in head[skipped_count:]]
    if not any(map(any, rows)):
        raise create_no_rows_error()
    check_column_count(max(map(len, rows)))
    grid = _CellGrid(rows)
    typed_columns: list[int] = np.flatnonzero(grid.is_typed).tolist()
    is_header_expected = reference_format is None or reference_format.has_header

    start = None
    if reference_format and options.header is not False:
        start = _find_reference_header(rows, reference_format)
    is_start_inferred = start is None and options.skip_rows is None
    if start is not None:
        has_header = True
    else:
        start = grid.find_table_start() if is_start_inferred else grid.nonblank_rows[0]
        if is_start_inferred and grid.has_table_above(start):
            raise _create_ambiguous_layout_error(rows, grid.nonblank_rows[0], start)
        if options.header is None:
            has_header = grid.is_header_row(start, is_header_expected)
        else:
            has_header = options.header

    if not has_header:
        if is_start_inferred and options.header is None and start > 0 and any(rows[start - 1]):
            raise _create_ambiguous_layout_error(rows, start - 1, start)
        warnings = _create_skipped_rows_warnings(rows[:start])
        if options.header is None and is_header_expected:
            warnings.append(_create_no_header_warning(rows[start]))
        return Layout(None, skipped_count + start, warnings, typed_columns)

    next_row = rows[start + 1] if start + 1 < len(rows) else []
    # With a model's columns, a row of dashes is a row of missing values wherever it occurs.
    has_reference_columns = bool(reference_format and reference_format.columns)
    is_underline = bool(_DASHES.fullmatch("".join(next_row))) and not has_reference_columns
    has_units = is_underline or grid.is_units_row(start + 1)
    if is_start_inferred and has_units and not all(map(_UNIT.fullmatch, next_row)):
        raise _create_ambiguous_layout_error(rows, start, start + 1)
    units_rows = [next_row] if has_units else []
    return Layout(
        header=rows[start],
        first_data_row=skipped_count + start + 1 + len(units_rows),
        warnings=_create_skipped_rows_warnings(rows[:start] + units_rows),
        typed_columns=typed_columns,
        units_row_count=len(units_rows),
    )


class _CellKind(IntEnum):
    EMPTY = 0
    MISSING = 1
    TEXT = 2
    NUMBER = 3
    DATE = 4
    BOOLEAN = 5


# A tie goes to the earlier kind. Text is last, since in a very short file the header votes too.
_COLUMN_KINDS = np.array([_CellKind.BOOLEAN, _CellKind.DATE, _CellKind.NUMBER, _CellKind.TEXT])


class _CellGrid:
    """The kinds of the first rows' cells. A header has text in columns that are otherwise typed."""

    def __init__(self, rows: list[list[str]]) -> None:
        self._rows = rows
        self._kinds = _classify_cells(rows)
        self._filled_counts = (self._kinds != _CellKind.EMPTY).sum(axis=1)
        self.nonblank_rows: list[int] = np.flatnonzero(self._filled_counts).tolist()
        self._lower_rows = self.nonblank_rows[len(self.nonblank_rows) // 2 :]
        # Each distinct row votes, so a repeated header counts once. The lower half votes twice.
        distinct_rows = {tuple(rows[row]): row for row in reversed(self.nonblank_rows)}.values()
        voting_rows = [*distinct_rows, *(row for row in self._lower_rows if row in distinct_rows)]
        votes = np.stack([(self._kinds[voting_rows] == kind).sum(axis=0) for kind in _COLUMN_KINDS])
        self._column_kinds = _COLUMN_KINDS[votes.argmax(axis=0)]
        self.is_typed = (self._column_kinds != _CellKind.TEXT) & votes.any(axis=0)

    def find_table_start(self) -> int:
        """Return the index of the header, or else of the first data row. Titles fill few cells."""
        min_filled_count = np.median(self._filled_counts[self._lower_rows]) / 2
        dense_rows = np.flatnonzero(self._filled_counts > min_filled_count).tolist()
        header_candidates: list[int] = []
        for row in dense_rows:
            if self._count_values(row) > self._count_texts(row) or not self.is_typed.any():
                break
            follows_blank = not self._filled_counts[row - 1]
            if follows_blank and self._count_texts(row) == self.is_typed.sum():
                header_candidates.clear()
            header_candidates.append(row)
        if header_candidates:
            return max(header_candidates, key=self._score_header)
        # Without a header, a sparse row is data if it has values in typed columns.
        return next(
            row for row in self.nonblank_rows if row == dense_rows[0] or self._count_values(row)
        )

    def has_table_above(self, start: int) -> bool:
        """Return whether the rows above `start` are more than titles and `name, value` metadata."""
        filled_counts = self._filled_counts[:start]
        number_counts = (self._kinds[:start][filled_counts > 1] == _CellKind.NUMBER).sum(axis=0)
        return bool(number_counts.max() >= 2 or (filled_counts > 2).sum() >= 3)

    def is_header_row(self, row: int, is_header_expected: bool) -> bool:
        rows_below = [self._rows[other] for other in self.nonblank_rows if other > row]
        if not rows_below:
            return is_header_expected and not self._count_values(row)
        if self.is_typed.any():
            is_mostly_text = self._count_texts(row) >= max(self._count_values(row), 1)
            return is_mostly_text or self._has_sequential_names(row)
        # In a table of text, a header's cells rarely recur in their columns.
        cells = {(index, cell) for index, cell in enumerate(self._rows[row]) if cell}
        recurring_cells = cells & set().union(*map(enumerate, rows_below))
        return is_header_expected and len(recurring_cells) < len(cells) / 2

    def is_units_row(self, row: int) -> bool:
        if row >= self.nonblank_rows[-1] or self._count_values(row):
            return False
        has_several_texts = (self._kinds[row] == _CellKind.TEXT).sum() > 1
        return self._count_texts(row) >= (2 if has_several_texts else 1)

    def _count_values(self, row: int) -> int:
        """Count the typed columns in which `row` has a cell of the column's kind."""
        return int((self._kinds[row] == self._column_kinds)[self.is_typed].sum())

    def _count_texts(self, row: int) -> int:
        """Count the typed columns in which `row` has text."""
        return int((self._kinds[row] == _CellKind.TEXT)[self.is_typed].sum())

    def _score_header(self, row: int) -> tuple[bool, int]:
        """Prefer a row that fits the table, then one with more distinct cells.

        A title with unquoted separators can have more cells than the table has columns.
        """
        column_count = max(len(self._rows[other]) for other in self._lower_rows)
        cells = self._rows[row]
        return not any(cells[column_count:]), len(set(cells) - {""})

    def _has_sequential_names(self, row: int) -> bool:
        """Match `store, 2025, 2026`, `id, 1, 2, 3`, and the `0, 1, 2` that pandas writes."""
        number_columns = np.flatnonzero(self._kinds[row] == _CellKind.NUMBER)
        names = [self._rows[row][index] for index in number_columns]
        if len(names) < 2 or not _FIRST_SEQUENTIAL_NAME.fullmatch(names[0]):
            return False
        if names != [str(int(names[0]) + offset) for offset in range(len(names))]:
            return False
        is_year = len(names[0]) == 4
        is_pandas_default = names[0] == "0" and "." in self._rows[self._lower_rows[-1]][0]
        return is_year or is_pandas_default or self._count_texts(row) > 0


def _classify_cells(rows: list[list[str]]) -> Int64Array:
    """Return the `_CellKind` of each cell as [rows, columns]. Short rows are padded."""
    column_count = max(map(len, rows))
    padded_rows = (row + [""] * (column_count - len(row)) for row in rows)
    cells = number_parsing.normalize_cells(pl.Series(list(chain.from_iterable(padded_rows))))
    lowercase_cells = cells.str.to_lowercase()
    masks = {
        _CellKind.EMPTY: cells == "",
        _CellKind.MISSING: lowercase_cells.is_in(vocabulary.MISSING_VALUE_MARKERS),
        _CellKind.NUMBER: cells.str.contains(number_parsing.ANY_NUMBER_PATTERN),
        _CellKind.DATE: cells.str.contains(date_parsing.DATE_HINT_PATTERN),
        _CellKind.BOOLEAN: lowercase_cells.is_in(list(vocabulary.BOOLEAN_WORDS)),
    }
    kinds = np.select([mask.to_numpy() for mask in masks.values()], list(masks), _CellKind.TEXT)
    return kinds.reshape(len(rows), column_count)


def _find_reference_header(rows: list[list[str]], reference_format: TableFormat) -> int | None:
    """Return the index of the row with the most known column names, if it has enough of them."""
    match_counts = [
        sum(normalize_name(cell) in reference_format.normalized_names for cell in row)
        for row in rows[:_REFERENCE_HEADER_SEARCH_ROWS]
    ]
    max_count = max(match_counts)
    if max_count < max(1, len(reference_format.required_columns) / 2):
        return None
    return match_counts.index(max_count)


def _is_all_null(column: RawColumn) -> bool:
    return isinstance(column, pl.Series) and not column.count()


def _join_cells(row: list[str]) -> str:
    return " ".join(filter(None, row))


def _create_skipped_rows_warnings(rows: list[list[str]]) -> list[Note]:
    texts = [_join_cells(row) for row in rows if any(row)]
    if not texts:
        return []
    detail = (
        f"Skipped as a title or units: {format_values(texts)}. "
        "If that is wrong, set the options `skip_rows` and `header`."
    )
    return [Note(code="rows_above_table", detail=detail)]


def _create_no_header_warning(first_row: list[str]) -> Note:
    detail = (
        f"The first row, which starts with {format_values(first_row[:3])}, was read as data. "
        "If it is a header, set the option `header` to true."
    )
    return Note(code="no_header", detail=detail)


def _create_ambiguous_layout_error(rows: list[list[str]], *candidates: int) -> InvalidInputError:
    starts = " or ".join(
        f"row {row + 1} ({format_values([_join_cells(rows[row])])})" for row in candidates
    )
    return InvalidInputError(
        "ambiguous_layout",
        f"The table could start at {starts}. Send one table per file, and set the option "
        "`skip_rows` to the number of rows above it. If cells are split wrongly, set `separator`.",
    )
