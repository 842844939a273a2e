"""Receiving JSON bodies and forms."""

import codecs
import json

from benchmarks.harness.client import assert_problem, assert_success
from benchmarks.harness.samples import JOB_REQUEST, LOSS_REQUEST


def test_json_routes_accept_byte_order_mark_and_cache_buster(api_client):
    def post_json(path, document, query="_=1"):
        content = codecs.BOM_UTF8 + json.dumps(document).encode()
        return api_client.post(f"{path}?{query}", content=content)

    assert assert_success(post_json("/v1/losses/mse", LOSS_REQUEST))["value"] == 2
    job = api_client.wait_for_job(assert_success(post_json("/v1/jobs", JOB_REQUEST))["id"])
    path = f"/v1/models/{job['result']['model_id']}/predict"
    assert assert_success(post_json(path, {"x": [[1]]})) == assert_success(
        api_client.post(path, json={"x": [[1]]})
    )
    assert assert_problem(post_json(path, {"x": [[1]]}, "fromat=csv"))["code"] == "unknown_field"


def test_form_size_limit_applies_to_sum_of_text_fields(api_client):
    def upload_with_names(count):
        data = {"name": ["n" * 400_000] * count}
        return api_client.post("/v1/datasets", data=data, files={"file": "a,b\n1,2\n3,4\n"})

    assert [upload_with_names(count).status_code for count in (2, 3)] == [201, 400]


def test_empty_body_with_file_media_type_is_an_empty_file(api_client):
    def get_error_code(path):
        response = api_client.post(path, content=b"", headers={"content-type": "text/csv"})
        return assert_problem(response)["code"]

    assert get_error_code("/v1/losses/mae") == get_error_code("/v1/datasets") != "invalid_json"


def test_json_lines_sent_as_json_are_rejected_with_their_media_type(api_client):
    content = '{"y_true": 1, "y_pred": 2}\n{"y_true": 1, "y_pred": 4}\n'
    problem = assert_problem(api_client.post("/v1/losses/mae", content=content))
    assert "application/jsonl" in problem["detail"]
    headers = {"content-type": "application/jsonl"}
    response = api_client.post("/v1/losses/mae", content=content, headers=headers)
    assert assert_success(response)["value"] == 2
