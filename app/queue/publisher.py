"""Publishes job messages. Delivery is best effort: the reconciler resends a lost message."""

import logging
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from app.config import Settings
from app.exceptions import ServiceUnavailableError
from app.queue.celery_config import QUEUE_NAME, TASK_NAME, create_celery_app

type JobMessage = tuple[str, int]
"""A job's id and its attempt count. After the claim, duplicates of the message have no effect."""

logger = logging.getLogger(__name__)


class JobPublisher:
    def __init__(self, settings: Settings) -> None:
        self.is_broker_reachable = True
        """Whether the most recent broker operation succeeded."""
        self._celery = create_celery_app(settings)
        self._executor = ThreadPoolExecutor(1, "publisher")
        self._executor.submit(self._warm_up_celery)

    def publish_messages(self, messages: Iterable[JobMessage]) -> None:
        """Publish on a background thread. Messages are dropped while the broker is unreachable."""
        self._executor.submit(self._send_messages, list(messages))

    def count_messages(self) -> int:
        """Return the queue's length. Raises ServiceUnavailableError if the broker is down."""
        with self._acquire_connection() as connection:
            return int(connection.default_channel.queue_declare(QUEUE_NAME).message_count)

    def close(self) -> None:
        """Wait until the pending messages have been sent or dropped."""
        self._executor.shutdown()

    def _warm_up_celery(self) -> None:
        """Trigger Celery's lazy imports, which would otherwise delay the first job."""
        self._celery.AsyncResult("")
        _ = self._celery.amqp.router

    def _send_messages(self, messages: list[JobMessage]) -> None:
        if not self.is_broker_reachable:
            return
        with suppress(ServiceUnavailableError), self._acquire_connection() as connection:
            for message in messages:
                self._celery.send_task(
                    TASK_NAME, tuple(message), connection=connection, ignore_result=True
                )

    @contextmanager
    def _acquire_connection(self) -> Iterator[Any]:
        with self._celery.pool.acquire(block=True) as connection:
            try:
                yield connection
            except Exception as error:
                connection.collect()
                if self.is_broker_reachable:
                    logger.warning("cannot connect to the broker", extra={"cause": repr(error)})
                self.is_broker_reachable = False
                raise ServiceUnavailableError(
                    "broker_unavailable", _describe_failure(error)
                ) from error
        self.is_broker_reachable = True


def _describe_failure(error: Exception) -> str:
    """Return a message that omits the details of `error`, because readiness needs no API key."""
    # kombu and redis-py keep only the text of the ssl.SSLCertVerificationError.
    if match := re.search(r"certificate verify failed: ([^,(]+)", str(error)):
        return (
            f"The TLS certificate of the message broker was rejected: {match[1].strip()}. "
            "It must name the host in TALWEG_BROKER_URL; for a private CA, add "
            "?ssl_ca_certs=/path/to/ca.pem to that URL."
        )
    return "Cannot connect to the message broker (TALWEG_BROKER_URL); the log has the cause."
