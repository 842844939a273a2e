"""The blob store: tables, checkpoints and model files, in a directory or in S3.

A blob is written completely before a row refers to it. While no row does, its key is in the
`loose_blobs` table, so `sweep_loose_blobs` finds every blob that a crash leaves unreferenced.
"""

import errno
import logging
import math
import os
import shutil
from collections.abc import Buffer, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store
from sqlalchemy import Connection, delete, insert, select, update

from app.config import Settings
from app.exceptions import NotFoundError, ServiceUnavailableError, create_disk_full_error
from app.store.database import DISK_RESERVE_BYTES, Database
from app.store.tables import NOW, loose_blobs

WRITE_TIMEOUT_SECONDS = 3600
"""After this time an unfinished write can no longer commit, and the sweep deletes its blob."""
MAX_SWEPT_BLOBS = 500
MULTIPART_THRESHOLD_BYTES = 8 * 2**20
PART_BYTES = 5 * 2**20
MAX_CONCURRENT_PARTS = 4
STALL_TIMEOUT_SECONDS = 30.0
UPLOAD_BYTES_PER_TIMEOUT = 2 * 2**20
"""obstore cannot observe an upload's progress, so a request gets one STALL_TIMEOUT_SECONDS for
each multiple of this size that is in flight: a minimum rate of 70 kB/s."""

_SELECT_EXPIRED_KEYS = (
    select(loose_blobs.c.key).where(loose_blobs.c.delete_at < NOW).limit(MAX_SWEPT_BLOBS)
)

logger = logging.getLogger(__name__)


class BlobStore:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        if settings.storage_url:
            self._url = settings.storage_url.get_secret_value()
        else:
            self._url = (settings.data_dir.absolute() / "blobs").as_uri()
        self._directory: Path | None = None
        self._client: LocalStore | S3Store
        if self._url.startswith("file:"):
            self._client = LocalStore.from_url(self._url, mkdir=True)
            self._directory = self._client.prefix
        else:
            self._client = _create_s3_client(self._url, timeout_multiplier=1)
        self._clients_by_timeout_multiplier = {1: self._client}

    @contextmanager
    def write_blob(self, key: str, buffers: Sequence[Buffer]) -> Iterator[Connection]:
        """Write the concatenation of `buffers`, then yield the transaction that refers to `key`.

        The blob is deleted unless that transaction commits.
        """
        has_key = loose_blobs.c.key == key
        with self._database.begin_write() as connection:
            connection.execute(
                insert(loose_blobs).values(key=key, delete_at=NOW + WRITE_TIMEOUT_SECONDS)
            )
        try:
            self._upload_blob(key, [memoryview(buffer).cast("B") for buffer in buffers])
            with self._database.begin_write() as connection:
                statement = delete(loose_blobs).where(has_key, loose_blobs.c.delete_at > NOW)
                if connection.execute(statement).rowcount == 0:
                    raise ServiceUnavailableError(
                        "storage_unavailable", "A write to the storage timed out. Try again."
                    )
                yield connection
        except Exception:
            with suppress(ServiceUnavailableError), self._database.begin_write() as connection:
                connection.execute(update(loose_blobs).where(has_key).values(delete_at=0))
            raise

    def read_blob(self, key: str) -> memoryview:
        with _translate_errors(), suppress(FileNotFoundError):
            return memoryview(self._client.get(key).bytes())
        raise NotFoundError("blob_missing", f"The blob '{key}' is missing from the storage.")

    def get_size(self, key: str) -> int:
        """Return the blob's size in bytes, or 0 if it is missing, which `read_blob` reports."""
        with _translate_errors(), suppress(FileNotFoundError):
            return int(self._client.head(key)["size"])
        return 0

    def discard_blob(self, connection: Connection, key: str) -> None:
        """Schedule the blob for deletion if the transaction of `connection` commits."""
        connection.execute(insert(loose_blobs).values(key=key, delete_at=0))

    def sweep_loose_blobs(self) -> None:
        """Delete discarded and abandoned blobs. After a failure, the next sweep retries."""
        with suppress(ServiceUnavailableError):
            keys = [row.key for row in self._database.fetch_rows(_SELECT_EXPIRED_KEYS)]
            if not keys:
                return
            for key in keys:
                self._delete_blob(key)
            with self._database.begin_write() as connection:
                connection.execute(delete(loose_blobs).where(loose_blobs.c.key.in_(keys)))

    def check_connection(self) -> None:
        """Raise ServiceUnavailableError if the storage cannot be listed."""
        with _translate_errors():
            self._client.list_with_delimiter("probe")

    def _upload_blob(self, key: str, buffers: list[memoryview]) -> None:
        size_bytes = sum(len(buffer) for buffer in buffers)
        is_multipart = size_bytes > MULTIPART_THRESHOLD_BYTES
        with _translate_errors():
            if self._directory is not None:
                _check_free_space(self._directory, size_bytes)
            self._get_upload_client(size_bytes).put(
                key,
                _split_buffers(buffers) if is_multipart else b"".join(buffers),
                use_multipart=is_multipart,
                chunk_size=PART_BYTES,
                max_concurrency=MAX_CONCURRENT_PARTS,
            )
            if self._directory is not None:
                # obstore does not call fsync, and a blob must be durable before its row is.
                _sync_path(self._directory / key)
                _sync_path(self._directory)

    def _get_upload_client(self, size_bytes: int) -> LocalStore | S3Store:
        """Return a client whose timeout suits an upload of `size_bytes`."""
        if self._directory is not None:
            return self._client
        bytes_in_flight = min(size_bytes, MAX_CONCURRENT_PARTS * PART_BYTES)
        multiplier = max(math.ceil(bytes_in_flight / UPLOAD_BYTES_PER_TIMEOUT), 1)
        clients = self._clients_by_timeout_multiplier
        if multiplier not in clients:
            clients[multiplier] = _create_s3_client(self._url, multiplier)
        return clients[multiplier]

    def _delete_blob(self, key: str) -> None:
        with _translate_errors(), suppress(FileNotFoundError):
            if self._directory is not None:
                # obstore's temporary file, which remains if the writer was killed.
                (self._directory / f"{key}#1").unlink(missing_ok=True)
            self._client.delete(key)


def _create_s3_client(url: str, timeout_multiplier: int) -> S3Store:
    """Return a client that times out on a stalled connection, but not on a long download."""
    return S3Store.from_url(
        url,
        # A server without DeleteObjects may respond with 404, which means "already deleted".
        disable_bulk_delete=True,
        client_options={
            "allow_http": True,
            "timeout": timedelta(days=1),  # Covers the whole body, and cannot be disabled.
            # Restarts with each chunk of the response; the first includes sending the request.
            "read_timeout": timedelta(seconds=timeout_multiplier * STALL_TIMEOUT_SECONDS),
        },
        retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=5)},
    )


def _split_buffers(buffers: list[memoryview]) -> Iterator[memoryview]:
    """Yield slices of at most PART_BYTES, so that obstore never handles a whole large buffer."""
    for buffer in buffers:
        for start in range(0, len(buffer), PART_BYTES):
            yield buffer[start : start + PART_BYTES]


def _check_free_space(directory: Path, size_bytes: int) -> None:
    """Raise if writing `size_bytes` would leave SQLite less than DISK_RESERVE_BYTES."""
    if shutil.disk_usage(directory).free < size_bytes + DISK_RESERVE_BYTES:
        raise create_disk_full_error()


def _sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        # obstore's exceptions have no errno, only its message.
        if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
            raise create_disk_full_error() from error
        logger.warning("storage request failed", extra={"cause": str(error).partition("\n")[0]})
        raise ServiceUnavailableError(
            "storage_unavailable", "The storage is unavailable; the log has the cause. Try again."
        ) from error
