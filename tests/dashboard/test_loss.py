"""The loss calculator view."""

import json

from playwright.sync_api import expect

from tests.support.dashboard import drop_file, get_button, read_table_cells, run_curl_snippet


def test_pasted_rows_are_scored_against_baseline_and_persist_after_reload(page):
    page.goto("/#/loss")
    expect(page.get_by_text("Nothing to score yet")).to_be_visible()
    page.locator("[name=loss]").select_option("binary_crossentropy")
    page.get_by_label("Paste rows").fill("1\t0.9\n0\t0.2\n1\t0.3\n0\t0.95")
    get_button(page, "Compute the loss").click()
    for _ in range(2):
        expect(page.get_by_role("heading", name="binary_crossentropy is 1.132")).to_be_visible()
        expect(page.locator(".versus")).to_contain_text("63.3% more loss than the baseline")
        expect(page.locator(".versus b")).to_have_text(["1.132", "0.6931"])
        expect(page.locator(".notice.warning")).to_be_visible()
        assert read_table_cells(page, "The worst rows")[0] == ["4", "0", "0.95", "2.996", "66.2%"]
        page.reload()
    assert round(json.loads(run_curl_snippet(page, "Compute this loss"))["value"], 7) == 1.1320523


def test_dropped_file_is_scored_by_selected_columns_and_groups(page):
    page.goto("/#/loss?loss=huber")
    drop_file(page, "weeks.csv", "shop;sold;forecast\nA;10;11\nB;20;30\nA;30;30\n")
    expect(page.get_by_role("alert")).to_contain_text("y_true")
    page.get_by_label("Column of actual values").fill("sold")
    page.get_by_text("More options").click()
    page.get_by_label("delta").fill("2")
    page.get_by_label("Group by").fill("shop")
    get_button(page, "Compute the loss").click()
    expect(page.get_by_role("heading", name="huber is 6.167")).to_be_visible()  # (0.5 + 18) / 3
    assert [row[:3] for row in read_table_cells(page, "Groups")] == [
        ["B", "1", "18"],
        ["A", "2", "0.25"],
    ]


def test_hard_labels_are_scored_with_zero_one_loss(page):
    page.goto("/#/loss")
    page.locator("[name=loss]").select_option("zero_one")
    page.get_by_label("Paste rows").fill("actual,predicted\ncat,cat\ndog,cat\nfox,fox\ncat,cat")
    get_button(page, "Compute the loss").click()
    expect(page.get_by_role("heading", name="zero_one is 0.25")).to_be_visible()
    assert read_table_cells(page, "The worst rows")[0] == ["2", "dog", "cat", "1", "100.0%"]


def test_date_buckets_are_listed_by_share_of_loss(page):
    page.goto("/#/loss?group_by=day:month")
    drop_file(page, "days.csv", "day,y_true,y_pred\n2027-01-04,10,11\n2027-02-04,20,30\n")
    assert [row[0] for row in read_table_cells(page, "Groups")] == ["2027-02-01", "2027-01-01"]
