"""CSV export for Excel, in the training file's locale and with formulas escaped."""

import io
from collections.abc import Mapping
from typing import Any

import polars as pl
from numpy.typing import NDArray

from app.core.arrays import Int64Array
from app.tables.formats import TableFormat
from app.tables.table import Column

_FORMULA_PATTERN = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_SIGNED_NUMBER_PATTERN = r"^[-+][0-9]+([.,][0-9]+)?$"

type ExportColumn = Column | NDArray[Any] | list[Any]


def export_csv(
    columns: Mapping[str, ExportColumn],
    table_format: TableFormat,
    row_indices: Int64Array | None = None,
) -> bytes:
    """Return `columns` as UTF-8 CSV with a byte order mark and the decimal mark of `table_format`.

    `row_indices` gives each row's index in the output. The other output rows are empty.
    """
    # Columns are keyed by index, because polars interprets names such as `*` as patterns.
    frame = pl.DataFrame(
        {str(index): _convert_column(column) for index, column in enumerate(columns.values())}
    )
    if row_indices is not None:
        frame = _insert_empty_rows(frame, row_indices)
    header = _escape_formulas(pl.Series(list(columns), dtype=pl.String)).to_frame().transpose()
    has_decimal_comma = table_format.decimal == ","
    file = io.BytesIO()
    for rows in (header, frame):
        rows.write_csv(
            file,
            include_bom=rows is header,
            include_header=False,
            # In locales with a decimal comma, Excel expects semicolons as separators.
            separator=";" if has_decimal_comma else ",",
            decimal_comma=has_decimal_comma,
            line_terminator="\r\n",
        )
    return file.getvalue()


def _convert_column(column: ExportColumn) -> pl.Series:
    if isinstance(column, Column):
        cells = column.to_series()
    else:
        cells = pl.Series(values=column, strict=False)
    return _escape_formulas(cells) if cells.dtype == pl.String else cells


def _escape_formulas(cells: pl.Series) -> pl.Series:
    """Prevent CSV injection: prefix an apostrophe to cells that a spreadsheet would evaluate."""
    is_formula = cells.str.contains(_FORMULA_PATTERN) & ~cells.str.contains(_SIGNED_NUMBER_PATTERN)
    return ("'" + cells).zip_with(is_formula, cells) if is_formula.any() else cells


def _insert_empty_rows(frame: pl.DataFrame, row_indices: Int64Array) -> pl.DataFrame:
    source_indices = pl.repeat(None, int(row_indices[-1]) + 1, dtype=pl.UInt32, eager=True)
    source_indices = source_indices.scatter(row_indices, pl.int_range(len(frame), eager=True))
    return frame.select(pl.all().gather(source_indices))
