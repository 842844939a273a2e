"""Detects whether a worker and the API use the same storage, whatever its URL or mount path.

The API writes an empty blob with a random key, the marker, and records that key in the database.
A backup contains both, so a restored copy matches.
"""

import logging
import time

from sqlalchemy import delete, insert, select

from app.exceptions import ConflictError, NotFoundError, ServiceUnavailableError
from app.store.blobs import BlobStore
from app.store.database import Database
from app.store.ids import generate_id
from app.store.tables import storage_markers

RETRY_INTERVAL_SECONDS = 1

logger = logging.getLogger(__name__)


def verify_storage(database: Database, blobs: BlobStore) -> bool:
    """Return True if `blobs` contains the marker, or False if no API has recorded one yet.

    Raises ConflictError if a marker is recorded but is not in `blobs`.
    """
    marker = database.fetch_first_row(select(storage_markers.c.key))
    if marker is None:
        return False
    try:
        blobs.read_blob(marker.key)
    except NotFoundError:
        raise ConflictError(
            "storage_mismatch",
            "This worker's storage differs from the storage that the API uses with this database. "
            "Set TALWEG_STORAGE_URL to the API's storage.",
        ) from None
    return True


def register_storage(database: Database, blobs: BlobStore) -> None:
    """Record `blobs` as the API's storage, retrying while it or `database` is unavailable."""
    while True:
        try:
            _write_marker_if_missing(database, blobs)
            return
        except ServiceUnavailableError:
            time.sleep(RETRY_INTERVAL_SECONDS)


def _write_marker_if_missing(database: Database, blobs: BlobStore) -> None:
    try:
        if verify_storage(database, blobs):
            return
    except ConflictError:
        logger.warning("this database was last used with another storage; check TALWEG_STORAGE_URL")
    key = generate_id("marker")
    with blobs.write_blob(key, []) as connection:
        database.acquire_advisory_lock(connection)
        connection.execute(delete(storage_markers))
        connection.execute(insert(storage_markers).values(key=key))
