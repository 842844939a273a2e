"""Every error is a problem response that names the invalid input."""

import asyncio
import errno
import json
from contextlib import closing

import httpx
import pytest

from app.api.app import create_app
from app.config import Settings
from app.services.container import ServiceContainer
from benchmarks.harness.client import assert_problem, assert_success
from benchmarks.harness.samples import JOB_REQUEST


def assert_detail_contains(problem, *fragments):
    for fragment in fragments:
        assert fragment in problem["detail"]


@pytest.mark.parametrize(
    ("fields", "expected_code", "expected_fragments"),
    [
        ({"epoch": 3}, "unknown_field", ["'epoch'", "'epochs'"]),
        ({"optimizer": {"nam": "sgd"}}, "unknown_field", ["optimizer:", "'nam'"]),
        ({"optimizer": {"lr": 1}}, "unknown_field", ["'lr'", "'learning_rate'"]),
        ({"loss": {}}, "missing_field", ["loss.name "]),
        ({"model": {"hidden": [8, "a"]}}, "invalid_request", ["model.hidden[1] ", "'a'"]),
        ({"batch_size": 0}, "invalid_request", ["batch_size ", "at least 1", "'full'", " 0"]),
        ({"model": 3}, "invalid_request", ["model ", "JSON object", " 3"]),
        ({"epochs": "x" * 9999}, "invalid_request", ["epochs ", "xxx...xxx"]),
    ],
)
def test_invalid_field_error_has_path_and_value(
    api_client, fields, expected_code, expected_fragments
):
    problem = assert_problem(api_client.post("/v1/jobs", json=JOB_REQUEST | fields))
    assert problem["code"] == expected_code
    assert_detail_contains(problem, *expected_fragments)


@pytest.mark.parametrize("body", [b'{"epochs": NaN}', b'{"epochs": 1e999}', b"{'a'}", b"\xff\xfe"])
def test_invalid_json_error_has_position(api_client, body):
    problem = assert_problem(api_client.post("/v1/jobs", content=body))
    assert problem["code"] == "invalid_json"
    assert_detail_contains(problem, "line 1", "column")


def test_json_body_with_form_content_type_is_accepted(api_client):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    body = json.dumps(JOB_REQUEST)
    assert_success(api_client.post("/v1/jobs/preview", content=body, headers=headers))


def test_unknown_path_error_suggests_similar_path(api_client):
    problem = assert_problem(api_client.get("/v1/job"), 404)
    assert problem["code"] == "not_found"
    assert_detail_contains(problem, "'/v1/jobs'")


def test_unsupported_method_error_lists_allowed_methods(api_client):
    response = api_client.put("/v1/jobs")
    assert assert_problem(response, 405)["code"] == "method_not_allowed"
    assert response.headers["allow"] == "GET, POST"


def test_invalid_query_parameter_error_has_name_and_value(api_client):
    problem = assert_problem(api_client.get("/v1/jobs?limit=x"))
    assert_detail_contains(problem, "limit", "query", "'x'")


def test_unknown_query_parameter_error_suggests_similar_name(api_client):
    problem = assert_problem(api_client.get("/v1/jobs?state=queued"))
    assert problem["code"] == "unknown_field"
    assert_detail_contains(problem, "'state'", "'status'")


def test_cache_buster_query_parameter_is_ignored(api_client):
    assert_success(api_client.get("/v1/jobs?status=queued&_=1"))


@pytest.mark.parametrize(
    ("error", "expected_status", "expected_code"),
    [
        (RuntimeError("secret"), 500, "internal_error"),
        (OSError(errno.EIO, "secret"), 500, "internal_error"),
        (OSError(errno.ENOSPC, "secret"), 503, "storage_full"),
    ],
)
def test_unhandled_exception_message_is_not_disclosed(
    error, expected_status, expected_code, tmp_path, monkeypatch
):
    def raise_error():
        raise error

    async def request_readiness(app):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            return await client.get("http://localhost/readyz")

    with closing(ServiceContainer(Settings(data_dir=tmp_path))) as services:
        monkeypatch.setattr(services.health, "check_readiness", raise_error)
        response = asyncio.run(request_readiness(create_app(services)))
    problem = assert_problem(response, expected_status)
    assert problem["code"] == expected_code
    assert "secret" not in problem["detail"]
