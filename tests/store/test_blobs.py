"""Writes and sweeps of blobs in a directory. check_s3.py covers S3."""

import numpy as np
import pytest

from app.config import Settings
from app.exceptions import NotFoundError, ServiceUnavailableError
from app.store.blobs import MULTIPART_THRESHOLD_BYTES, WRITE_TIMEOUT_SECONDS, BlobStore
from tests.support.job_simulator import EPSILON_SECONDS, ManualClock


@pytest.fixture
def blobs(tmp_path, database):
    return BlobStore(Settings(data_dir=tmp_path), database)


def list_blob_files(data_directory):
    return sorted(path.name for path in data_directory.glob("blobs/*"))


@pytest.mark.parametrize("value_count", [0, 10, MULTIPART_THRESHOLD_BYTES // 2])
def test_buffers_are_stored_as_one_blob_until_discarded(blobs, database, value_count):
    values = np.arange(value_count, dtype=np.float32)
    with blobs.write_blob("key", [b"head", values, b""]):
        blobs.sweep_loose_blobs()
    blobs.sweep_loose_blobs()
    assert blobs.read_blob("key") == b"head" + values.tobytes()
    with database.begin_write() as connection:
        blobs.discard_blob(connection, "key")
    blobs.sweep_loose_blobs()
    with pytest.raises(NotFoundError):
        blobs.read_blob("key")


def test_blob_is_swept_after_its_transaction_rolls_back(blobs, tmp_path):
    with pytest.raises(InterruptedError), blobs.write_blob("key", [b"data"]):
        raise InterruptedError
    blobs.sweep_loose_blobs()
    assert list_blob_files(tmp_path) == []


def test_abandoned_blob_is_swept_after_write_timeout(blobs, database, tmp_path):
    clock = ManualClock(database)
    # Like a killed process, SystemExit skips the cleanup in `write_blob`.
    with pytest.raises(SystemExit), blobs.write_blob("key", [b"data"]):
        raise SystemExit
    (tmp_path / "blobs" / "key#1").touch()  # obstore's temporary file
    (tmp_path / "blobs" / "unrelated").touch()
    clock.advance_time(WRITE_TIMEOUT_SECONDS - EPSILON_SECONDS)
    blobs.sweep_loose_blobs()
    assert blobs.read_blob("key") == b"data"
    clock.advance_time(2 * EPSILON_SECONDS)
    blobs.sweep_loose_blobs()
    assert list_blob_files(tmp_path) == ["unrelated"]


def test_write_cannot_commit_after_write_timeout(blobs, database, tmp_path):
    clock = ManualClock(database)

    class SlowBuffer:
        def __buffer__(self, _flags):
            clock.advance_time(WRITE_TIMEOUT_SECONDS + EPSILON_SECONDS)
            return memoryview(b"data")

    with pytest.raises(ServiceUnavailableError) as caught, blobs.write_blob("key", [SlowBuffer()]):
        pytest.fail("the transaction was opened")
    assert caught.value.code == "storage_unavailable"
    blobs.sweep_loose_blobs()
    assert list_blob_files(tmp_path) == []
