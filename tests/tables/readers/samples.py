"""Sample tables, and functions that serialize them in each file format."""

import csv
import datetime as dt
import io
import json

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter

from app.exceptions import TalwegError
from tests.support.tables import get_contents, get_warning_codes

CLEAN_CSV = """\
fecha,ciudad,cp,importe,unidades,devuelto
2026-01-31,Málaga,08001,1234.56,3,yes
2026-02-01,León,28004,19.9,1,no
2026-02-03,A Coruña,08001,,12,no
2026-03-04,Málaga,41002,-7.25,1500,yes
"""
CLEAN_ROWS = list(csv.reader(io.StringIO(CLEAN_CSV)))
CLEAN_FRAME = pl.read_csv(
    CLEAN_CSV.encode(), schema_overrides={"cp": pl.String}, try_parse_dates=True
)
# The same table as a Spanish spreadsheet exports it, with a title, blank rows and totals.
SPANISH_CSV = """\
Ventas de enero, 2026;;;;;
;;;;;
fecha;ciudad;cp;importe;unidades;devuelto
31/01/2026;Málaga;08001;1.234,56 €;3;Sí
;;;;;
01/02/2026;León;28004;19,90 €;1;No

03/02/2026;A Coruña;08001;#N/D;12;No
04/03/2026;Málaga;41002;-7,25 €;1.500;Sí
Total;;;1.247,21 €;1.516;
""".replace("\n", "\r\n")
# The same table in a worksheet, below a title and starting in column B.
TITLED_SHEET = [
    [None, *row] for row in [["Ventas"], [], CLEAN_FRAME.columns, *CLEAN_FRAME.iter_rows()]
]

EXCEL_NUMBER_FORMATS = {
    dt.date: "dd/mm/yyyy",
    dt.datetime: "dd/mm/yyyy hh:mm:ss",
    dt.time: "hh:mm:ss",
    dt.timedelta: "[h]:mm",
}


def write_bytes(write_file, *arguments, **options):
    """Return the bytes that `write_file(file, ...)` writes."""
    file = io.BytesIO()
    write_file(file, *arguments, **options)
    return file.getvalue()


def write_csv(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def write_json(value):
    return json.dumps(value, default=lambda cell: cell.isoformat())


def write_xlsx(edit_workbook=None, **rows_by_sheet):
    """Write a sheet for each keyword, then call `edit_workbook(workbook)`."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        styles = {
            cell_type: workbook.add_format({"num_format": number_format})
            for cell_type, number_format in EXCEL_NUMBER_FORMATS.items()
        }
        for name, rows in rows_by_sheet.items():
            sheet = workbook.add_worksheet(name)
            for row_index, row in enumerate(rows):
                for column_index, cell in enumerate(row):
                    sheet.write(row_index, column_index, cell, styles.get(type(cell)))
        if edit_workbook:
            edit_workbook(workbook)
    return file.getvalue()


def write_parquet(table, **options):
    file = io.BytesIO()
    pq.write_table(table, file, **options)
    return file.getvalue()


def write_arrow(table, create_writer=pa.ipc.new_file, compression=None):
    file = io.BytesIO()
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with create_writer(file, table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=16)
    return file.getvalue()


def get_cells(table):
    return {name: cells for name, (_, cells) in get_contents(table).items()}


def get_rows(table):
    return [list(row) for row in zip(*get_cells(table).values(), strict=True)]


def capture_outcome(read, *arguments, **options):
    """Return the error code, or the table's contents, warning codes and format."""
    try:
        table = read(*arguments, **options)
    except TalwegError as error:
        return error.code
    return get_contents(table), get_warning_codes(table.warnings), table.table_format
