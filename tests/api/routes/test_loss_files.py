"""`POST /v1/losses/{name}` with a file, and with ten million rows."""

import gzip
import io
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import polars as pl
import psutil
import pytest

from benchmarks.harness.client import assert_success
from tests.support.problems import assert_error

SPARSE_PATH = "/v1/losses/sparse_categorical_crossentropy"
SALES = {"store": ["a", "b", "a"], "sold": [1.0, 2, 4], "forecast": [1.5, 2, 7], "w": [1.0, 1, 2]}
PROBABILITIES = [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]
CLASS_COLUMNS = {"kind": ["shoes", "hats"], "p_1": [0.7, 0.1], "p_2": [0.2, 0.3], "p_3": [0.1, 0.6]}
LIST_COLUMN = {"kind": ["shoes", "hats"], "p": PROBABILITIES}
ONE_ROW_CSV = "y_true,y_pred\n1,2\n"


def write_file(file_format, **columns):
    file = io.BytesIO()
    if file_format == "npz":
        np.savez(file, **{name: np.asarray(values) for name, values in columns.items()})
    else:
        getattr(pl.DataFrame(columns), f"write_{file_format}")(file)
    return file.getvalue()


@pytest.mark.parametrize("file_format", ["csv", "parquet", "ipc", "ipc_stream", "npz", "ndjson"])
def test_file_gives_same_report_as_json(api_client, file_format):
    path = "/v1/losses/huber"
    names = {"y_true": "sold", "y_pred": "forecast", "sample_weight": "w", "group_by": "store"}
    options = {"params": {"delta": 2}, "metrics": ["mae", "r2"], "include": ["gradient"]}
    body = {field: SALES[name] for field, name in names.items()} | options
    expected = assert_success(api_client.post(path, json=body))

    file, headers = (
        write_file(file_format, **SALES),
        {"content-type": f"application/x-{file_format}"},
    )
    query = names | {"params": '{"delta": 2}', "metrics": "mae,r2", "include": "gradient"}
    response = api_client.post(path, content=file, params=query, headers=headers)
    assert assert_success(response) == expected
    form = names | {"delta": 2, "metrics": ["mae", "r2"], "include": "gradient"}
    assert assert_success(api_client.post(path, files={"file": file}, data=form)) == expected


@pytest.mark.parametrize(
    ("file", "selector"),
    [
        (write_file("csv", **CLASS_COLUMNS), "p_1,p_2,p_3"),
        (gzip.compress(write_file("csv", **CLASS_COLUMNS), mtime=0), ["p_1", "p_2", "p_3"]),
        (write_file("parquet", **LIST_COLUMN), "p"),
        (write_file("npz", **LIST_COLUMN), "p"),
    ],
    ids=["csv", "gzip", "parquet lists", "npz"],
)
def test_text_labels_are_scored_against_class_columns(api_client, file, selector):
    query = {"y_true": "kind", "y_pred": selector, "classes": "shoes,bags,hats"}
    response = api_client.post(SPARSE_PATH, content=file, params=query)
    assert assert_success(response)["value"] == pytest.approx(0.433750, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("y_true,y_pred\n1,0.9\n0,0.1\n", {}),
        ("Y_TRUE,Y Pred,Sample weight\n1,0.9,1\n0,0.1,2\n1,0.1,0\n", {}),
        ("Ventas\n\ny_true;y_pred;día\nSí;0,9;03/04/2026\nNo;0,1;04/04/2026\n", {}),
        ("y_true,y_pred\nYes,0.1\nNo,0.9\n", {"classes": "Yes,No"}),
        ("y_true,y_pred\ntrue,0.1\nfalse,0.9\n", {"classes": "true,false"}),
        ("y_true,y_pred\n2,0.9\n1,0.1\n", {"classes": "1,2"}),
    ],
)
def test_csv_dialects_and_label_formats_give_same_loss(api_client, text, query):
    response = api_client.post("/v1/losses/binary_crossentropy", content=text, params=query)
    assert assert_success(response)["value"] == pytest.approx(-np.log(0.9))


@pytest.mark.parametrize("file_format", ["parquet", "ipc", "ipc_stream", "npz"])
def test_default_column_names_need_no_query(api_client, file_format):
    y_pred = np.array(PROBABILITIES, np.float32)
    file = write_file(
        file_format, y_true=[0, 2], y_pred=y_pred, sample_weight=[1, 0], text=["a", ""]
    )
    response = api_client.post(SPARSE_PATH, content=file)
    assert assert_success(response)["value"] == pytest.approx(-np.log(0.7))


def test_json_with_byte_order_mark_is_not_read_as_file(api_client):
    body = '{"y_true": [1, 2], "y_pred": [1, 3]}'.encode("utf-8-sig")
    assert assert_success(api_client.post("/v1/losses/mse", content=body))["n"] == 2


def test_missing_group_values_form_one_group(api_client):
    text = "y_true,y_pred,week\n0,1,2026-01-05\n0,2,\n"
    groups = assert_success(api_client.post("/v1/losses/mae?group_by=week", content=text))["groups"]
    assert [(group["group"], group["value"]) for group in groups] == [(None, 2), ("2026-01-05", 1)]


@pytest.mark.parametrize(("unit", "expected"), [("$", ["other_unit"]), ("€", [])])
def test_different_units_cause_warning(api_client, unit, expected):
    text = f"y_true,y_pred\n€10,{unit}11\n€40,{unit}44\n€90,{unit}99\n"
    response = api_client.post("/v1/losses/mae", content=text, headers={"content-type": "text/csv"})
    assert [warning["code"] for warning in assert_success(response)["warnings"]] == expected


@pytest.mark.parametrize(
    ("text", "query", "code", "fragments"),
    [
        ("sold,forecast\n1,2\n", "", "unknown_column", ["'y_true'", "y_true=sold&y_pred=forecast"]),
        ("y_true,y_pred\n1,2\n3,\n", "", "invalid_number", ["'y_pred'", "row 2"]),
        ("y_true,y_pred\n1,2\n3,4\n5,6\n7,oops\n", "", "invalid_number", ["oops"]),
        (ONE_ROW_CSV, "metric=mae", "unknown_field", ["'metrics'"]),
        (ONE_ROW_CSV, "params=delta", "invalid_request", ["`params`", "JSON"]),
        (ONE_ROW_CSV, "gamma=2", "unknown_parameter", ["'gamma'"]),
        (ONE_ROW_CSV, "reduction=max", "invalid_request", ["'mean'", "'sum'"]),
        ('{"y_true": [1], "y_pred": [1]}', "reduction=sum", "invalid_request", ["'reduction=sum'"]),
    ],
)
def test_invalid_text_or_query_is_rejected(api_client, text, query, code, fragments):
    assert_error(api_client.post(f"/v1/losses/mse?{query}", content=text), code, fragments)


@pytest.mark.parametrize(
    ("file", "code", "fragments"),
    [
        (
            write_file("npz", y_true=[1, 2], y_pred=[1, np.nan]),
            "invalid_number",
            ["y_pred[1]", "nan"],
        ),
        (write_file("npz", y_true=[1, 2], y_pred=[1]), "shape_mismatch", ["(2, 1)", "(1, 1)"]),
        (write_file("npz", y_true=[[[1]]], y_pred=[1]), "invalid_array", ["(1, 1, 1)"]),
        (write_file("npz", y_true=[None], y_pred=[1]), "invalid_array", ["'y_true.npy'"]),
        (
            write_file("parquet", y_true=[1], y_pred=[np.inf]),
            "invalid_number",
            ["y_pred[0]", "inf"],
        ),
        (write_file("ipc", y_true=[1, 2], y_pred=[1, None]), "invalid_number", ["row 2"]),
        (write_file("parquet", **SALES)[:-20], "unreadable_file", []),
        (gzip.compress(b'{"y_true": [1, 2], "y_pred": [1, 3]}'), "invalid_request", ["JSON"]),
    ],
    ids=["nan", "length", "3-d", "object", "infinity", "null", "truncated", "gzipped request"],
)
def test_invalid_binary_file_is_rejected(api_client, file, code, fragments):
    assert_error(api_client.post("/v1/losses/mse", content=file), code, fragments)


@pytest.mark.parametrize("body_format", ["json", "npz"])
def test_ten_million_rows_use_bounded_memory_without_blocking_small_requests(server, body_format):
    row_count = 10_000_000
    if body_format == "json":
        body = b'{"y_true":[%b1],"y_pred":[%b4]}' % (
            b"1," * (row_count - 1),
            b"2," * (row_count - 1),
        )
    else:
        y_true = np.ones(row_count, np.int8)
        body = write_file("npz", y_true=y_true, y_pred=np.append(y_true[1:] * 2, np.int8(4)))
    process, upload_finished = psutil.Process(server.pid), threading.Event()
    initial_rss = peak_rss = process.memory_info().rss
    small_response_count = 0

    def stream_body():
        yield body
        upload_finished.set()

    with ThreadPoolExecutor() as pool:
        large_request = pool.submit(server.client.post, "/v1/losses/huber", content=stream_body())
        while not wait([large_request], timeout=0.001).done:
            assert_success(
                server.client.post("/v1/losses/mse", json={"y_true": [1], "y_pred": [1]})
            )
            peak_rss = max(peak_rss, process.memory_info().rss)
            if upload_finished.is_set():
                small_response_count += 1
    report = assert_success(large_request.result())
    assert report["value"] == pytest.approx(0.5 + 2 / row_count, rel=1e-12)
    assert report["worst"][0]["index"] == row_count - 1
    assert peak_rss - initial_rss < 2 * len(body) + 48 * 2 * row_count
    assert small_response_count > 5
