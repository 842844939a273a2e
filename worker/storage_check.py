"""Stops a worker whose storage differs from the API's, because all its jobs would fail."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing

from app.config import Settings
from app.exceptions import ConflictError, ServiceUnavailableError
from app.store.blobs import BlobStore
from app.store.database import Database
from app.store.storage_marker import RETRY_INTERVAL_SECONDS, verify_storage

logger = logging.getLogger(__name__)


def check_storage(settings: Settings, on_mismatch: Callable[[Exception], None]) -> None:
    """Call `on_mismatch` if the API uses another storage.

    Blocks while the database or the storage is unavailable. If no API has started yet, the check
    continues on a background thread until one has.
    """
    can_start = threading.Event()

    def poll_marker() -> None:
        try:
            while not _verify_storage_when_available(settings):
                can_start.set()
                time.sleep(RETRY_INTERVAL_SECONDS)
        except ConflictError as error:
            on_mismatch(error)
        finally:
            can_start.set()

    threading.Thread(target=poll_marker, name="storage check", daemon=True).start()
    can_start.wait()


def _verify_storage_when_available(settings: Settings) -> bool:
    while True:
        try:
            with closing(Database(settings)) as database:
                return verify_storage(database, BlobStore(settings, database))
        except ServiceUnavailableError as error:
            logger.warning(error.detail)
            time.sleep(RETRY_INTERVAL_SECONDS)
