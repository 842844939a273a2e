"""Reads one worksheet of an xlsx or xls workbook."""

import zipfile
from collections import defaultdict
from collections.abc import Callable
from itertools import batched, chain
from typing import BinaryIO

import numpy as np
import polars as pl
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from app.core.arrays import Int64Array
from app.exceptions import InvalidInputError
from app.formatting import format_values, suggest_name
from app.request_context import raise_if_cancelled
from app.schemas import Note
from app.tables.formats import ReadOptions, TableFormat
from app.tables.inference.column_types import infer_table
from app.tables.readers.errors import create_no_rows_error
from app.tables.readers.excel.size import XlsxSizeChecker, check_xls_size
from app.tables.readers.header_detection import HEAD_ROW_COUNT, Layout, detect_layout
from app.tables.readers.mixed_columns import (
    Parts,
    PartsBuffer,
    create_null_series,
    format_parts,
    merge_parts,
    split_column,
)
from app.tables.readers.row_filter import RowFilter
from app.tables.readers.typed_columns import convert_column
from app.tables.size_limits import check_column_count
from app.tables.table import Table

_BATCH_CELLS = 500_000
_MIN_TEXT_TABLE_ROWS = 30


def read_xlsx(file: BinaryIO, options: ReadOptions, reference_format: TableFormat | None) -> Table:
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InvalidInputError(
                "unreadable_file",
                f"The file is a zip archive of {format_values(archive.namelist())}, and neither "
                "xlsx nor .npz. Send the table itself, uncompressed or gzipped.",
            )
        size_checker = XlsxSizeChecker(archive)
        size_checker.check_archive_size()
        return _read_workbook(file, options, reference_format, size_checker.check_sheet_size)


def read_xls(file: BinaryIO, options: ReadOptions, reference_format: TableFormat | None) -> Table:
    check_xls_size(file)
    return _read_workbook(file, options, reference_format, check_sheet_size=None)


def _read_workbook(
    file: BinaryIO,
    options: ReadOptions,
    reference_format: TableFormat | None,
    check_sheet_size: Callable[[str], None] | None,
) -> Table:
    file.seek(0)
    with CalamineWorkbook.from_filelike(file) as workbook:
        sheet = _choose_sheet(workbook, options.sheet, check_sheet_size)
        sheet_names = workbook.sheet_names
    sheet_name = sheet.name
    columns, row_count = _read_columns(sheet)
    head = _format_rows(columns, HEAD_ROW_COUNT + (options.skip_rows or 0))
    layout = detect_layout(head, options, reference_format)
    if layout.first_data_row >= row_count:
        raise create_no_rows_error()
    _fill_merged_cells(sheet, columns, row_count, layout.first_data_row)
    del sheet  # Releases calamine's copy of the cells.

    table = _build_table(columns, layout, options, reference_format)
    if options.sheet is None and len(sheet_names) > 1:
        detail = (
            f"The workbook has the sheets {format_values(sheet_names)}, and "
            f"{format_values([sheet_name])} was read. Set the option `sheet` to read another."
        )
        table.warnings.append(Note(code="several_sheets", detail=detail))
    return table


def _choose_sheet(
    workbook: CalamineWorkbook,
    specified_name: str | None,
    check_sheet_size: Callable[[str], None] | None,
) -> CalamineSheet:
    """Load the specified sheet, or the first visible sheet that contains a table.

    A few rows of text may be a table or a cover page, so a longer sheet after them is ambiguous.
    """
    short_text_sheet = one_dimensional_sheet = None
    for name in _list_candidate_sheets(workbook, specified_name):
        if check_sheet_size:
            check_sheet_size(name)
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        if not sheet.height or not sheet.width:
            continue
        if short_text_sheet:
            if sheet.height > short_text_sheet.height and not _is_short_text(sheet):
                raise InvalidInputError(
                    "ambiguous_sheet",
                    f"Sheet {format_values([short_text_sheet.name])} has {short_text_sheet.height} "
                    f"rows of text, and sheet {format_values([name])} has a longer table. "
                    "Set the option `sheet` to the one to read.",
                )
        elif sheet.height > 1 and not _is_short_text(sheet):
            return sheet
        elif sheet.height > 1 and sheet.width > 1:
            short_text_sheet = sheet
        elif one_dimensional_sheet is None:
            one_dimensional_sheet = sheet
    if fallback_sheet := short_text_sheet or one_dimensional_sheet:
        return fallback_sheet
    raise create_no_rows_error()


def _list_candidate_sheets(workbook: CalamineWorkbook, specified_name: str | None) -> list[str]:
    if specified_name is None:
        return [
            sheet.name
            for sheet in workbook.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        ]
    if specified_name not in workbook.sheet_names:
        hint = suggest_name(specified_name, workbook.sheet_names)
        raise InvalidInputError(
            "unknown_sheet", f"There is no sheet {format_values([specified_name])}. {hint}"
        )
    return [specified_name]


def _is_short_text(sheet: CalamineSheet) -> bool:
    if sheet.height >= _MIN_TEXT_TABLE_ROWS:
        return False
    return all(isinstance(cell, str) for cell in chain.from_iterable(sheet.to_python()))


def _read_columns(sheet: CalamineSheet) -> tuple[list[Parts], int]:
    """Return the columns from the first non-empty one, and the row count from row 1."""
    check_column_count(sheet.width)
    buffer = PartsBuffer()
    batch_row_count = _BATCH_CELLS // sheet.width
    for rows in batched(sheet.iter_rows(empty_as_none=True), batch_row_count, strict=False):
        columns = enumerate(zip(*rows, strict=True))
        named_parts = (split_column(str(index), values) for index, values in columns)
        buffer.append_batch(chain.from_iterable(named_parts), len(rows))
    empty_column: Parts = {str: create_null_series(buffer.row_count)}
    return [parts or empty_column for _, parts in buffer.pop_columns()], buffer.row_count


def _format_rows(columns: list[Parts], row_count: int) -> list[list[str]]:
    """Return the first `row_count` rows as text."""
    texts = [
        format_parts(_select_rows(parts, slice(row_count))).fill_null("").to_list()
        for parts in columns
    ]
    return [list(row) for row in zip(*texts, strict=True)]


def _fill_merged_cells(
    sheet: CalamineSheet, columns: list[Parts], row_count: int, first_data_row: int
) -> None:
    """Copy the value of each vertically merged range below the header to all of its rows."""
    first_column = sheet.start[1] if sheet.start else 0
    merged_rows: dict[int, list[slice]] = defaultdict(list)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        column_index = left - first_column
        if first_data_row <= top < bottom and 0 <= column_index < len(columns):
            merged_rows[column_index].append(slice(top, bottom + 1))
    for column_index, row_slices in merged_rows.items():
        source_rows = np.arange(row_count)
        for rows in row_slices:
            raise_if_cancelled()
            source_rows[rows] = rows.start
        columns[column_index] = _select_rows(columns[column_index], source_rows)


def _build_table(
    columns: list[Parts], layout: Layout, options: ReadOptions, reference_format: TableFormat | None
) -> Table:
    columns = [_select_rows(parts, slice(layout.first_data_row, None)) for parts in columns]
    row_filter = RowFilter(layout, reference_format)
    frame = pl.DataFrame(
        {str(index): _convert_to_series(parts) for index, parts in enumerate(columns)}
    )
    is_data = row_filter.select_rows(frame, is_last=True)
    row_count = int(is_data.sum())
    if not row_count:
        raise create_no_rows_error()
    raw_columns = {}
    names = layout.build_names(len(columns), reference_format)
    for name, parts in zip(names, columns, strict=True):
        data_parts = {part_type: part.filter(is_data) for part_type, part in parts.items()}
        raw_columns[name] = convert_column(merge_parts(name, data_parts, row_count))
    raw_columns = layout.drop_padding_columns(raw_columns, reference_format)
    dialect = TableFormat(has_header=layout.header is not None)
    input_indices = row_filter.get_input_indices()
    table = infer_table(raw_columns, options, reference_format, dialect, input_indices)
    table.warnings[:0] = layout.warnings + row_filter.get_warnings()
    return table


def _select_rows(parts: Parts, rows: slice | Int64Array) -> Parts:
    return {part_type: part[rows] for part_type, part in parts.items()}


def _convert_to_series(parts: Parts) -> pl.Series:
    """Return the column as numbers if it contains nothing else, and otherwise as text."""
    filled_parts = {part_type: part for part_type, part in parts.items() if part.count()}
    return parts[float] if filled_parts.keys() == {float} else format_parts(filled_parts or parts)
