"""Blobs on a real S3 server, behind a proxy that injects faults."""

import random
from contextlib import ExitStack

import pytest

from app.config import Settings
from app.exceptions import ServiceUnavailableError
from app.store import blobs as blobs_module
from app.store.blobs import BlobStore
from benchmarks.harness.s3 import S3
from tests.support.proxy import S3Proxy

MIB = 2**20
STALL_TIMEOUT_SECONDS = 3


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")) as s3:
        yield s3.wait_until_ready()


@pytest.fixture
def open_blobs(s3, database, monkeypatch):
    """Return a function that opens the storage, through an `S3Proxy` if given its options."""
    with ExitStack() as proxies:

        def open_blobs(**proxy_options):
            for name, value in s3.environment.items():
                monkeypatch.setenv(name, value)
            if proxy_options:
                proxy = proxies.enter_context(S3Proxy(s3.port, **proxy_options))
                monkeypatch.setenv("AWS_ENDPOINT", proxy.url)
                monkeypatch.setattr(blobs_module, "STALL_TIMEOUT_SECONDS", STALL_TIMEOUT_SECONDS)
            return BlobStore(Settings(storage_url=s3.url), database)

        yield open_blobs


def write_random_blob(blobs, key, size_bytes):
    content = random.Random(size_bytes).randbytes(size_bytes)
    with blobs.write_blob(key, [content]):
        return content


def test_object_is_deleted_on_server_without_delete_objects(s3, open_blobs, database):
    write_random_blob(open_blobs(), "deleted", 10)
    assert "deleted" in s3.list_keys()
    blobs = open_blobs(supports_bulk_delete=False)
    with database.begin_write() as connection:
        blobs.discard_blob(connection, "deleted")
    blobs.sweep_loose_blobs()
    assert "deleted" not in s3.list_keys()


@pytest.mark.parametrize("size_bytes", [8 * MIB, 24 * MIB], ids=["single request", "multipart"])
def test_transfer_may_last_longer_than_stall_timeout(open_blobs, size_bytes):
    # SeaweedFS takes up to 20 s to create its volumes on the first write.
    write_random_blob(open_blobs(), "first", MIB)
    # Longer than the retry window too, within which obstore would resume a download.
    blobs = open_blobs(bytes_per_second=size_bytes / (2.2 * STALL_TIMEOUT_SECONDS))
    content = write_random_blob(blobs, "slow", size_bytes)
    assert blobs.read_blob("slow") == content


def test_stalled_download_times_out(open_blobs):
    write_random_blob(open_blobs(), "stalled", 4 * MIB)
    with pytest.raises(ServiceUnavailableError) as caught:
        open_blobs(stall_after_bytes=MIB // 4).read_blob("stalled")
    assert caught.value.code == "storage_unavailable"


def test_stalled_upload_times_out(open_blobs):
    with pytest.raises(ServiceUnavailableError) as caught:
        write_random_blob(open_blobs(stall_after_bytes=MIB // 4), "stalled", MIB)
    assert caught.value.code == "storage_unavailable"
