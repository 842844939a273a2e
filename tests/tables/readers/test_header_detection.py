"""The header is found below titles, and an ambiguous layout is rejected."""

import random

import pytest

from app.exceptions import TalwegError
from tests.support.tables import capture_error, get_contents, get_warning_codes, read_content
from tests.tables.readers.samples import get_cells, get_rows, write_csv


@pytest.mark.parametrize(
    ("text", "expected_names", "expected_row_count"),
    [
        ("T,2,8\nI,5,12\nF,4,11\n", ["column_1", "column_2", "column_3"], 3),
        ("1,,\n4,5,6\n7,8,9\n", ["column_1", "column_2", "column_3"], 3),
        ("0,1,2\n3,4,5\n", ["column_1", "column_2", "column_3"], 2),
        ("red,big\nblue,big\nred,small\n", ["column_1", "column_2"], 3),
        ("colour,size\nblue,big\nred,small\n", ["colour", "size"], 2),
        ("store,2025,2026\nA,5,6\nB,7,8\n", ["store", "2025", "2026"], 2),
        ("0,1\n0.5,1.5\n2.5,3.5\n", ["0", "1"], 2),
        (",a, a ,a\n0,1,2,3\n", ["column_1", "a", "a_2", "a_3"], 1),
        ("a,b\nNA,NA\n1,2\n3,4\n", ["a", "b"], 3),
        ("kind,n\nTotal,1\nPart,2\nTotal,3\n", ["kind", "n"], 3),
        ("*,^a.*$,a\nx,1,2026-01-31\n", ["*", "^a.*$", "a"], 1),
        ("text,label\n" + "my box is very late,1\n" * 30, ["text", "label"], 30),
        ("price\n1.5\n2.5\n", ["price"], 2),
    ],
)
def test_header_is_distinguished_from_data(text, expected_names, expected_row_count):
    table = read_content(text)
    assert (list(table.columns), len(table)) == (expected_names, expected_row_count)
    is_headerless = expected_names[-1].startswith("column")
    assert ("no_header" in get_warning_codes(table.warnings)) == is_headerless


@pytest.mark.parametrize(
    "lines_above_data",
    ["Orders,on Friday, 8 May\nw,cost", "w,cost\n-,-", "w,cost\n,-", "w,cost\n---,-------"],
)
def test_title_and_underline_are_skipped(lines_above_data):
    table = read_content(f"{lines_above_data}\n0.5,5\n1.5,7\n")
    assert get_cells(table) == {"w": [0.5, 1.5], "cost": [5, 7]}


def test_options_override_detection():
    table = read_content("a:b\nc:d\n1:2\n3:4\n", separator=":", skip_rows=2, header=True)
    assert get_contents(table) == {"1": ("number", [3]), "2": ("number", [4])}
    assert len(read_content("a,b\n1,2\n", header=False)) == 2


def test_header_is_detected_when_repeated_below_placeholders():
    header = "order,date,total\n"
    rows = "A,2026-01-20,4.2\nB,2026-01-22,7.5\nC,2026-02-15,1\nD,pending,\nE,pending,\n"
    table = read_content(header + rows + header)
    assert (list(table.columns), len(table)) == (["order", "date", "total"], 5)


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c,\nx,y,z,\nu,v,w,\n,,,\nRefunds,,,\nd,e,f,g\np,1,2,3\nq,4,5,6\n",
        "a,b\n" + "1,2\n" * 200 + "\nc,d\n3,4\n",
        "Orders export,made on Friday\nweight,cost\n1,2\n3,4\n",
        "kg\n1,5\n2,5\n",
    ],
    ids=["wider second table", "late second table", "title", "decimal comma"],
)
def test_ambiguous_layout_is_rejected(text):
    assert capture_error(read_content, text).code == "ambiguous_layout"


@pytest.mark.slow
def test_random_layout_is_read_correctly_or_error_names_option():
    rng = random.Random(0)
    generators = [
        lambda: rng.randrange(100, 900) + 0.5,
        lambda: rng.choice(["red, wool", "it's; ok", '5" nail', "Home Office"]),
        lambda: rng.choice(["a|b|c", "d|e|f"]),
    ]
    read_count = 0
    for _ in range(60):
        column_generators = [generators[0], *rng.choices(generators, k=rng.randint(1, 3))]
        rng.shuffle(column_generators)
        header = ["weight", "amount", "remark", "origin"][: len(column_generators)]
        rows = [[generate() for generate in column_generators] for _ in range(rng.choice([3, 30]))]
        title = rng.choice(["", "Report\n", "Report\n\n", "Orders export, made in May, 2026\n"])
        footer = rng.choice(["", "\n", "\n(3 rows)\n"])
        text = title + write_csv([header, *rows], delimiter=rng.choice(",;\t|")) + footer
        try:
            table = read_content(text)
        except TalwegError as error:
            assert "`separator`" in error.detail or "`skip_rows`" in error.detail, text
        else:
            assert (list(table.columns), get_rows(table)) == (header, rows), text
            read_count += 1
    assert read_count >= 45
