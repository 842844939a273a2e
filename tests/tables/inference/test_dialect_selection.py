"""Selection of the decimal mark and the date order, without a reference format."""

import pytest

from tests.support.tables import capture_error, read_content, read_csv_cells


@pytest.mark.parametrize(
    ("cells", "option_name", "expected_by_option"),
    [
        (["1.234", "12"], "decimal", {".": [1.234, 12], ",": [1234, 12]}),
        (["1,234", "12"], "decimal", {".": [1234, 12], ",": [1.234, 12]}),
        (["03/04/2026"], "date_order", {"dmy": ["2026-04-03"], "mdy": ["2026-03-04"]}),
        (["03/04/05"], "date_order", {"ymd": ["2003-04-05"]}),
    ],
)
def test_ambiguous_column_requires_option(cells, option_name, expected_by_option):
    detail = capture_error(read_csv_cells, cells, name="paid").detail
    assert "'paid'" in detail
    assert f"`{option_name}`" in detail
    assert cells[0] in detail
    for option, expected in expected_by_option.items():
        table = read_csv_cells(cells, name="paid", **{option_name: option})
        assert table.columns["paid"].to_list() == expected


def test_other_column_resolves_ambiguity():
    table = read_content("a;b;c;d\n1.234;2,5;03/04/2026;31/01/2026\n")
    assert table.columns["a"].to_list() == [1234]
    assert table.columns["c"].to_list() == ["2026-04-03"]


def test_comma_separator_resolves_ambiguous_point_but_not_ambiguous_comma():
    assert read_content("a,b\n1.234,x\n").columns["a"].to_list() == [1.234]
    assert capture_error(read_content, 'a,b\n"1,234",x\n').code == "ambiguous_number"
