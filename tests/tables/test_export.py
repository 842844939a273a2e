"""CSV export."""

import codecs
import csv
import io

import numpy as np

from app.tables.export import export_csv
from app.tables.formats import TableFormat
from tests.support.tables import read_content


def test_export_has_bom_and_crlf_and_escapes_formulas():
    formulas = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =A1", "\tx"]
    literals = ["-5", 'a,"b"\nc', "León"]
    content = export_csv({"=id": formulas + literals, "p": np.full(9, -0.5)}, TableFormat())
    assert content.startswith(codecs.BOM_UTF8)
    assert content.endswith(b"\r\n")
    header, *rows = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""))
    assert header == ["'=id", "p"]
    expected_cells = [f"'{formula}" for formula in formulas] + literals
    assert rows == [[cell, "-0.5"] for cell in expected_cells]


def test_export_uses_decimal_mark_of_training_file():
    table_format = read_content("a;b\n1,5;2").table_format
    content = export_csv({"id": ["a"], "p": np.array([1234.5])}, table_format)
    assert content.decode("utf-8-sig") == "id;p\r\na;1234,5\r\n"
