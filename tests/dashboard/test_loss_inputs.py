"""The loss view applies what the user entered, and lists the options of each result."""

import json

from playwright.sync_api import expect

from tests.support.dashboard import drop_file, get_button, read_table_cells, run_curl_snippet


def compute_loss(page, text):
    page.get_by_label("Paste rows").fill(text)
    get_button(page, "Compute the loss").press("Enter")


def assert_result(page, heading, applied_options):
    expect(page.get_by_role("heading", name=heading, exact=True)).to_be_visible()
    labels, values = (page.locator(tag).all_inner_texts() for tag in ("dt", "dd"))
    assert applied_options.items() <= dict(zip(labels, values, strict=True)).items()


def test_typed_columns_persist_after_paste_reload_and_drop(page):
    columns = {"Actual values": "b", "Predictions": "a"}
    page.goto("/#/loss?loss=mape")
    page.get_by_label("Column of actual values").fill("b")
    page.get_by_label("Column of predictions").fill("a")
    compute_loss(page, "a,b\n50,100\n100,200")
    assert_result(page, "mape is 50", columns)  # 100 with the columns swapped
    page.reload()
    page.get_by_label("Paste rows").press("Enter")
    assert_result(page, "mape is 50", columns)
    drop_file(page, "rows.csv", "a;b\n75;100\n150;200\n")
    assert_result(page, "mape is 25", columns)
    get_button(page, "Use an example").click()
    get_button(page, "Not now").click()
    expect(page.get_by_label("Column of actual values")).to_have_value("b")
    assert "50,100" in page.get_by_label("Paste rows").input_value()


def test_form_options_apply_to_pasted_json(page):
    request = {"y_true": [10, 20], "y_pred": [11, 30]}
    page.goto("/#/loss?loss=huber")
    page.get_by_text("More options").click()
    page.get_by_label("delta").fill("2")
    for name in ("mae", "huber"):
        page.locator("[name=loss]").select_option(name)
    compute_loss(page, json.dumps(request))
    assert_result(page, "huber is 9.25", {"delta": "2"})  # (0.5 + 18) / 2
    assert json.loads(run_curl_snippet(page, "Compute this loss"))["value"] == 9.25

    compute_loss(page, json.dumps(request | {"params": {"delta": 3}}))
    expect(page.get_by_role("alert")).to_contain_text("delta is 3")
    compute_loss(page, '{"y_true": 10, "y_pred": 11}\n{"y_true": 20, "y_pred": 40}')
    assert_result(page, "huber is 19.25", {"delta": "2"})

    page.locator("[name=loss]").select_option("binary_crossentropy")
    page.get_by_label("The predictions are logits").check()
    page.get_by_label("Column of actual values").fill("sold")
    compute_loss(page, '{"sold": [1, 0], "y_pred": [0, 0]}')
    assert_result(page, "binary_crossentropy is 0.6931", {"Logits": "yes", "Actual values": "sold"})


def test_series_pasted_as_lines_are_transposed(page):
    page.goto("/#/loss?loss=binary_crossentropy")
    page.get_by_text("More options").click()
    for text, classes, actual_name in [
        ("1,0,1,0\n0.9,0.2,0.3,0.95", "", "actual"),
        ("y_pred;0,9;0,2;0,3;0,95\ny_true;1;0;1;0\n", "", "y_true"),
        ("sold,1,0,1,0\nscore,0.9,0.2,0.3,0.95", "", "sold"),
        ("yes, no, yes, no\n0.9, 0.2, 0.3, 0.95", "no, yes", "actual"),
    ]:
        page.locator("[name=classes]").fill(classes)
        compute_loss(page, text)
        assert_result(page, "binary_crossentropy is 1.132", {"Actual values": actual_name})


def test_single_record_is_not_transposed_and_close_values_are_distinct(page):
    page.goto("/#/loss")
    compute_loss(page, "shop,week,actual,forecast\n7,1,1234.56,1234.51")
    assert read_table_cells(page, "The worst rows")[0][1:3] == ["1,234.56", "1,234.51"]
    compute_loss(page, "actual,forecast,sample_weight\n0.50001,0.50003,2")
    assert_result(page, "mae is 2e-5", {"Weights": "sample_weight"})
    assert read_table_cells(page, "The worst rows")[0][1:3] == ["0.50001", "0.50003"]
