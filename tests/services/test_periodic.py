import threading

from app.exceptions import ServiceUnavailableError
from app.services.periodic import start_periodic_thread


def test_task_repeats_after_exceptions_and_only_unexpected_ones_are_logged(caplog):
    stop_event = threading.Event()
    errors = [ServiceUnavailableError("database_unavailable", ""), RuntimeError()]

    def raise_next_error():
        if errors:
            raise errors.pop()
        stop_event.set()

    start_periodic_thread(raise_next_error, 0, stop_event).join()
    assert stop_event.is_set()
    assert [record.exc_info[0] for record in caplog.records] == [RuntimeError]
