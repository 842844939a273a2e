"""Background threads that run a task at a fixed interval."""

import logging
import threading
from collections.abc import Callable

from app.exceptions import ServiceUnavailableError

logger = logging.getLogger(__name__)


def start_periodic_thread(
    task: Callable[[], None], interval_seconds: float, stop_event: threading.Event
) -> threading.Thread:
    """Call `task` now and `interval_seconds` after each call ends, until `stop_event` is set.

    No exception from `task` ends the thread.
    """

    def repeat_task() -> None:
        while not stop_event.is_set():
            try:
                task()
            except ServiceUnavailableError:
                pass  # Expected during an outage. The next call is the retry.
            except Exception:
                logger.exception("background task failed", extra={"task": task.__name__})
            stop_event.wait(interval_seconds)

    thread = threading.Thread(target=repeat_task, daemon=True)
    thread.start()
    return thread
