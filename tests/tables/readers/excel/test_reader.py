"""The right worksheet is chosen, and its cells keep their stored values."""

import datetime as dt

import pytest

from tests.support.tables import capture_error, get_contents, read_content
from tests.tables.readers.samples import TITLED_SHEET, write_xlsx


def test_sheet_option_selects_sheet():
    content = write_xlsx(first=[["a", "b"], [1, 2]], second=TITLED_SHEET)
    assert len(read_content(content)) == 1
    assert len(read_content(content, sheet="second")) == 4
    error = capture_error(read_content, content, sheet="secnd")
    assert error.code == "unknown_sheet"
    assert "'second'" in error.detail


def test_hidden_sheet_is_read_only_when_specified():
    def hide_first_sheet(workbook):
        first_sheet, second_sheet = workbook.worksheets()
        second_sheet.activate()
        first_sheet.hide()

    content = write_xlsx(
        hide_first_sheet,
        codes=[["code", "name"], [1, "a"], [1, "a"]],
        sales=[["units", "price"], [3, 2.5]],
    )
    assert list(read_content(content).columns) == ["units", "price"]
    assert list(read_content(content, sheet="codes").columns) == ["code", "name"]


def test_cover_page_before_longer_table_is_ambiguous():
    content = write_xlsx(
        cover=[["Source", "An office"], ["Updated", "in May"]], sales=[["units"], [3], [8], [5]]
    )
    assert capture_error(read_content, content).code == "ambiguous_sheet"
    assert get_contents(read_content(content, sheet="sales")) == {"units": ("number", [3, 8, 5])}


def test_merged_cell_applies_to_all_of_its_rows():
    def add_sheet(workbook):
        sheet = workbook.add_worksheet()
        sheet.write_row("C1", ["region", "units"])
        sheet.write_column("D2", [7, 3, 9, 4, 8, 2])
        sheet.merge_range("C2:C4", "north")
        sheet.merge_range("C6:C7", "south")

    regions = read_content(write_xlsx(add_sheet)).columns["region"]
    assert regions.to_list() == ["north"] * 3 + [None] + ["south"] * 2


@pytest.mark.parametrize("skip_rows", [None, 3])
def test_merged_cells_and_skip_rows_count_from_row_1(skip_rows):
    def add_sheet(workbook):
        sheet = workbook.add_worksheet()
        sheet.write_row("B4", ["region", "units"])
        sheet.merge_range("B5:B6", "north")
        sheet.write_column("C5", [7, 3])
        sheet.write_formula("C7", "=NA()", value="#N/A")
        sheet.write("B7", "south")

    assert get_contents(read_content(write_xlsx(add_sheet), skip_rows=skip_rows)) == {
        "region": ("category", ["north", "north", "south"]),
        "units": ("number", [7, 3, None]),
    }


def test_times_mixed_with_durations_become_seconds():
    durations = [dt.time(2, 30), dt.time(7), dt.timedelta(hours=25.5)]
    content = write_xlsx(data=[["handling", "cost"], *([value, 3.5] for value in durations)])
    assert get_contents(read_content(content))["handling"] == ("number", [9000, 25200, 91800])


def test_oversized_bounding_box_is_rejected_with_its_extent():
    def add_distant_cell(workbook):
        workbook.worksheets()[0].write(1_000_000, 16_000, 1)

    error = capture_error(read_content, write_xlsx(add_distant_cell, data=[["a"]]))
    assert error.code == "too_large_unpacked"
    assert "1,000,001" in error.detail
    assert "16,001" in error.detail
