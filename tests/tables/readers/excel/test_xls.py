"""An xls workbook gives the same table as an xlsx one, and is measured before it is loaded."""

import datetime as dt
import io

import pytest
import xlwt

from app.config import get_settings
from tests.support.tables import capture_error, get_contents, read_content
from tests.tables.readers.samples import write_xlsx

ROWS = [
    ["city", "kg", "gift", "day"],
    ["León", 1.234, True, dt.date(2026, 1, 2)],
    ["Vigo", "-", False, dt.date(2026, 3, 4)],
    ["León", 7, True, dt.date(2026, 5, 6)],
]


def write_xls(rows, sheet_count=1, stray_cell=None):
    workbook = xlwt.Workbook()
    date_style = xlwt.easyxf(num_format_str="yyyy-mm-dd")
    for sheet_index in range(sheet_count):
        sheet = workbook.add_sheet(f"sheet{sheet_index}")
        for row_index, row in enumerate(rows):
            for column_index, cell in enumerate(row):
                style = date_style if isinstance(cell, dt.date) else xlwt.Style.default_style
                sheet.write(row_index, column_index, cell, style)
        if stray_cell:
            sheet.write(*stray_cell, 1)
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


def test_xls_equals_xlsx():
    contents = get_contents(read_content(write_xls(ROWS)))
    assert contents["kg"] == ("number", [1.234, None, 7])
    assert contents == get_contents(read_content(write_xlsx(data=ROWS)))


@pytest.mark.parametrize("size_bytes", [4, 600, 2000])
def test_truncated_xls_is_rejected(size_bytes):
    assert capture_error(read_content, write_xls(ROWS)[:size_bytes]).code == "unreadable_file"


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param({"rows": ROWS, "stray_cell": (2000, 255)}, id="stray_cell"),
        pytest.param({"rows": ROWS, "stray_cell": (50, 20), "sheet_count": 9}, id="all_sheets"),
        pytest.param({"rows": [["text"], *[["x" * 10_000]] * 200]}, id="shared_string"),
    ],
)
def test_xls_is_measured_before_it_is_loaded(monkeypatch, arguments):
    monkeypatch.setattr(get_settings(), "max_unpacked_bytes", 2**18)
    monkeypatch.delattr("app.tables.readers.excel.reader.CalamineWorkbook")
    assert capture_error(read_content, write_xls(**arguments)).code == "too_large_unpacked"
