"""Headers and query parameters that all routes handle alike."""

import pytest

from benchmarks.harness.client import assert_success
from benchmarks.harness.samples import JOB_REQUEST
from tests.support.problems import assert_error


def test_quoted_and_bare_idempotency_keys_are_equal(api_client):
    def submit_with_key(key):
        response = api_client.post("/v1/jobs", json=JOB_REQUEST, headers={"Idempotency-Key": key})
        return assert_success(response)["id"]

    assert (
        submit_with_key('"order-7"') == submit_with_key("order-7") != submit_with_key('"order-8"')
    )


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/v1/models/absent/download?format=onnx"),
        ("DELETE", "/v1/models/absent?dry_run=true"),
        ("POST", "/v1/jobs?epochs=3"),
    ],
)
def test_route_without_query_parameters_rejects_any(api_client, method, path):
    assert_error(api_client.request(method, path), "unknown_field")


def test_health_check_ignores_query_parameters(api_client):
    assert_success(api_client.get("/healthz?source=load-balancer"))
