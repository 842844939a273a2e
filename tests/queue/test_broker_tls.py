"""Certificate verification for rediss://, against a real Redis."""

import subprocess
from contextlib import closing

import kombu.pools
import pytest

from app.config import Settings
from app.exceptions import ServiceUnavailableError
from app.queue.publisher import JobPublisher
from benchmarks.harness.processes import find_program
from benchmarks.harness.servers import Redis

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def certificate_path(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1, and not for localhost."""
    path = tmp_path_factory.mktemp("tls") / "redis.pem"
    command = [
        *(find_program("openssl"), "req", "-x509", "-nodes", "-keyout", path, "-out", path),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-subj", "/CN=test"),
        *("-addext", "subjectAltName=IP:127.0.0.1"),
    ]
    subprocess.run(command, check=True, capture_output=True)
    return path


@pytest.fixture(scope="module")
def redis_url(certificate_path):
    with Redis(certificate_path.parent, certificate_path) as redis:
        yield redis.url


def count_messages(url):
    kombu.pools.reset()  # kombu shares one pool among URLs that differ only in ssl_* values.
    with closing(JobPublisher(Settings(broker_url=url))) as publisher:
        return publisher.count_messages()


@pytest.mark.parametrize(
    ("host", "query", "expected_cause"),
    [
        ("127.0.0.1", "", "self-signed"),
        ("127.0.0.1", "?ssl_check_hostname=true", "self-signed"),
        ("localhost", "?ssl_ca_certs={path}", "Hostname mismatch"),
    ],
)
def test_untrusted_certificate_is_rejected(
    redis_url, certificate_path, host, query, expected_cause
):
    with pytest.raises(ServiceUnavailableError) as caught:
        count_messages(redis_url.replace("127.0.0.1", host) + query.format(path=certificate_path))
    assert caught.value.code == "broker_unavailable"
    assert expected_cause in caught.value.detail


@pytest.mark.parametrize("query", ["?ssl_ca_certs={path}", "?ssl_cert_reqs=none"])
def test_url_parameters_can_trust_certificate(redis_url, certificate_path, query):
    assert count_messages(redis_url + query.format(path=certificate_path)) == 0


def test_misspelled_verification_mode_is_rejected():
    with pytest.raises(ValueError, match="ssl_cert_reqs"):
        Settings(broker_url="rediss://127.0.0.1/0?ssl_cert_reqs=require")
