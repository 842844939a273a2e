"""Access control: hosts, origins, the API key and stream tokens."""

import re
import socket
import time

import pytest
from pydantic import SecretStr

from app.api.auth import StreamTokenSigner, check_bind_address
from app.config import Settings
from app.exceptions import InvalidInputError
from benchmarks.harness.client import Client, assert_problem, assert_success
from benchmarks.harness.deployment import Deployment
from benchmarks.harness.processes import wait_until
from benchmarks.harness.samples import JOB_REQUEST, LOSS_REQUEST
from tests.support.fitting import SMALL_JOB, build_orders_request, train_job

API_KEY = "correct-horse-battery"
BROKER_PASSWORD = "hunter2"
CORS_ORIGIN = "https://shop.example"


@pytest.fixture(scope="module")
def secured_api():
    """An API process with an API key, no worker, and a broker that refuses connections."""
    cors_origins = f"{CORS_ORIGIN}/, http://localhost:3000"
    with (
        socket.socket() as broker_socket,
        Deployment(api_key=API_KEY, cors_origins=cors_origins) as deployment,
    ):
        broker_socket.bind(("127.0.0.1", 0))  # Reserves the port without listening.
        broker_port = broker_socket.getsockname()[1]
        yield deployment.start_api(broker_url=f"redis://:{BROKER_PASSWORD}@127.0.0.1:{broker_port}")


@pytest.fixture
def anonymous_client(secured_api):
    with Client(secured_api.url) as client:
        yield client


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "shop.example"])
def test_non_loopback_bind_address_requires_api_key_or_disabled_auth(host):
    with pytest.raises(InvalidInputError, match="TALWEG_API_KEY") as raised:
        check_bind_address(Settings(host=host, api_key=None, auth="on"))
    assert raised.value.code == "open_address"
    check_bind_address(Settings(host=host, api_key=API_KEY))
    check_bind_address(Settings(host=host, auth="off"))


def test_api_key_setting_strips_trailing_newline():
    assert Settings(api_key=f"{API_KEY}\n").api_key.get_secret_value() == API_KEY


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:8000"])
def test_loopback_host_is_allowed(api_client, host):
    assert_success(api_client.get("/v1/jobs", headers={"Host": host}))


@pytest.mark.parametrize("host", ["shop.example", "localhost.shop.example:8000", "api"])
@pytest.mark.parametrize("path", ["/v1/jobs", "/healthz", "/"])
def test_unlisted_host_is_rejected_without_api_key(api_client, host, path):
    problem = assert_problem(api_client.get(path, headers={"Host": host}), 403)
    assert problem["code"] == "host_not_allowed"
    assert "TALWEG_ALLOWED_HOSTS" in problem["detail"]


@pytest.mark.parametrize("origin", [CORS_ORIGIN, "null", "http://127.0.0.1:1", "http://localhost"])
@pytest.mark.parametrize("method", ["POST", "OPTIONS"])
def test_unlisted_origin_is_rejected(api_client, method, origin):
    headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
    response = api_client.request(method, "/v1/jobs", json=JOB_REQUEST, headers=headers)
    assert assert_problem(response, 403)["code"] == "origin_not_allowed"
    assert "access-control-allow-origin" not in response.headers


def test_same_origin_is_allowed(server, api_client):
    headers = {"Origin": server.url}
    assert_success(api_client.post("/v1/losses/mse", json=LOSS_REQUEST, headers=headers))


@pytest.mark.integration
class TestWithApiKey:
    def test_only_health_operations_are_public(self, anonymous_client):
        paths = assert_success(anonymous_client.get("/openapi.json"))["paths"]
        public_paths = set()
        for path, operations in paths.items():
            url = re.sub(r"\{.*?\}", "x", path)
            for method in operations:
                if anonymous_client.request(method, url).status_code != 401:
                    public_paths.add(path)
        assert len(paths) > 20
        assert public_paths == {"/healthz", "/readyz"}

    @pytest.mark.parametrize("path", ["/", "/docs", "/docs/start.js"])
    def test_static_pages_are_public(self, anonymous_client, path):
        assert anonymous_client.get(path).status_code == 200

    @pytest.mark.parametrize(
        ("authorization", "expected_code"),
        [
            (f"Bearer {API_KEY}x", "invalid_key"),
            ("Bearer clé".encode(), "invalid_key"),
            ("Bearer", "invalid_key"),
            (API_KEY, "missing_key"),
        ],
    )
    def test_invalid_credentials_are_rejected(self, anonymous_client, authorization, expected_code):
        response = anonymous_client.get("/v1/jobs", headers={"Authorization": authorization})
        assert assert_problem(response, 401)["code"] == expected_code
        assert response.headers["www-authenticate"] == "Bearer"

    def test_api_key_allows_any_host_but_not_any_origin(self, secured_api):
        client = secured_api.client
        assert_success(client.get("/v1/jobs", headers={"Host": "talweg.shop.example"}))
        assert_problem(client.get("/v1/jobs", headers={"Origin": "https://other.example"}), 403)

    def test_listed_origin_passes_preflight_and_can_read_errors(self, anonymous_client):
        preflight_headers = {
            "Origin": CORS_ORIGIN,
            "Access-Control-Request-Method": "DELETE",
            "Access-Control-Request-Headers": "authorization,idempotency-key",
        }
        preflight = anonymous_client.options("/v1/jobs/x", headers=preflight_headers)
        assert preflight.status_code == 200
        assert "authorization" in preflight.headers["access-control-allow-headers"]

        response = anonymous_client.get("/v1/jobs", headers={"Origin": CORS_ORIGIN})
        assert_problem(response, 401)
        assert response.headers["access-control-allow-origin"] == CORS_ORIGIN

    def test_stream_token_authorizes_only_its_stream(self, secured_api, anonymous_client):
        client = secured_api.client
        job_path = f"/v1/jobs/{client.submit_job(JOB_REQUEST)['id']}"
        other_job_path = f"/v1/jobs/{client.submit_job(JOB_REQUEST)['id']}"
        stream_token = assert_success(client.post(f"{job_path}/events/token"))
        assert next(anonymous_client.stream_events(stream_token["url"])).name == "status"

        token = stream_token["token"]
        for method, path, sent_token in [
            ("GET", f"{other_job_path}/events", token),
            ("GET", job_path, token),
            ("POST", f"{job_path}/cancel", token),
            ("POST", f"{job_path}/events/token", token),
            ("GET", f"{job_path}/events", f"9{token}"),
            ("GET", f"{job_path}/events", "é"),
            ("GET", f"{job_path}/events", API_KEY),
        ]:
            response = anonymous_client.request(method, path, params={"token": sent_token})
            assert assert_problem(response, 401)["code"] == "invalid_token"
        assert token not in secured_api.log

    def test_stream_token_from_another_process_is_valid_until_expiry(
        self, secured_api, anonymous_client, monkeypatch
    ):
        path = f"/v1/jobs/{secured_api.client.submit_job(JOB_REQUEST)['id']}/events"
        signer = StreamTokenSigner(SecretStr(API_KEY), lifetime_seconds=300)
        valid_token = signer.issue_token(path)
        assert next(anonymous_client.stream_events(path, params={"token": valid_token}))

        other_key_token = StreamTokenSigner(SecretStr("other"), 300).issue_token(path)
        issue_time = time.time() - signer.lifetime_seconds - 2
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: issue_time)
            expired_token = signer.issue_token(path)
        for token in (other_key_token, expired_token):
            assert_problem(anonymous_client.get(path, params={"token": token}), 401)

    def test_api_key_in_url_is_not_logged(self, secured_api):
        response = secured_api.client.get(f"/v1/jobs/{API_KEY}", params={"key": API_KEY})
        wait_until(lambda: response.headers["x-request-id"] in secured_api.log)
        assert API_KEY not in secured_api.log

    def test_alias_change_records_name_of_api_key(self, secured_api):
        client = secured_api.client
        model = train_job(build_orders_request("days", **SMALL_JOB)).model
        model_id = assert_success(client.post("/v1/models", content=model.to_bytes()))["id"]
        response = client.put("/v1/aliases/audited", json={"model": model_id})
        assert [change["key"] for change in response.json()["changes"]] == ["TALWEG_API_KEY"]
        assert API_KEY not in response.text

    def test_broker_password_is_absent_from_log_and_responses(self, secured_api):
        job = secured_api.client.submit_job(JOB_REQUEST)
        wait_until(lambda: "app.queue.publisher" in secured_api.log, "the publisher's warning")
        for path in ("/readyz", f"/v1/jobs/{job['id']}"):
            assert BROKER_PASSWORD not in secured_api.client.get(path).text
        assert BROKER_PASSWORD not in secured_api.log

    def test_api_without_worker_is_live_but_not_ready(self, anonymous_client):
        assert_success(anonymous_client.get("/healthz"))
        assert assert_problem(anonymous_client.get("/readyz"), 503)["code"] == "no_worker"
