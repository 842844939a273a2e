"""The Celery app: the worker's main process, and the hooks that run in each child of its pool.

The main process only dispatches messages. The children import the store and the engine lazily, so
that it never loads them.
"""

import gc
import os
import signal
import sys
import threading
import time
import warnings
from functools import partial
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, NoReturn

import billiard
from celery import current_app, shared_task, signals
from celery.exceptions import SecurityWarning
from celery.loaders.app import AppLoader

from app import logs
from app.config import Settings
from app.queue.celery_config import TASK_NAME, create_celery_app

if TYPE_CHECKING:
    from worker.process import WorkerProcess

STARTUP_TIMEOUT_SECONDS = 900
"""Long enough for a child to compile the engine."""

_worker_process: WorkerProcess | None = None
"""Set in a child once it has started."""


class _Loader(AppLoader):  # type: ignore[misc]
    """Unlike Celery's loader, ignores the working directory, which may have its own `worker`."""

    import_from_cwd = AppLoader.import_module


def run_worker() -> NoReturn:
    # This warning, shown to root, recommends a command-line option that Talweg does not have.
    warnings.simplefilter("ignore", SecurityWarning)
    settings = Settings()
    celery = create_celery_app(settings, loader=_Loader)
    # Celery does not notify a running task of a shutdown. The children see EOF on this pipe.
    shutdown_reader, shutdown_writer = billiard.Pipe(duplex=False)
    signals.worker_shutting_down.connect(lambda **_: shutdown_writer.close(), weak=False)
    # Celery only logs a child's startup error. A child sends it through this pipe instead.
    error_reader, error_writer = billiard.Pipe(duplex=False)
    threading.Thread(target=_terminate_on_startup_error, args=[error_reader], daemon=True).start()
    celery.conf.update(
        imports=[__name__],
        talweg_shutdown_reader=shutdown_reader,
        talweg_error_writer=error_writer,
        # A forked child deadlocks if polars has run in its parent.
        worker_pool_start_method="spawn",
        worker_proc_alive_timeout=STARTUP_TIMEOUT_SECONDS,
        worker_lost_wait=0.5,
        worker_redirect_stdouts=False,
    )
    worker = celery.Worker(
        concurrency=settings.workers,
        quiet=True,
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
    )
    worker.start()
    sys.exit(error_reader.recv() if error_reader.poll() else worker.exitcode)


def _terminate_on_startup_error(error_reader: Connection) -> None:
    error_reader.poll(None)
    os.kill(os.getpid(), signal.SIGTERM)


# The functions below run in a child of the pool.


def _get_worker_process() -> WorkerProcess:
    """Return this child's WorkerProcess, and create it on the first call."""
    global _worker_process
    if _worker_process is None:
        _worker_process = _create_worker_process()
    return _worker_process


def _create_worker_process() -> WorkerProcess:
    shutdown_reader = current_app.conf.talweg_shutdown_reader
    threading.Thread(target=_exit_on_early_shutdown, args=[shutdown_reader], daemon=True).start()
    abort_startup = partial(_abort_startup, current_app.conf.talweg_error_writer)
    # Imported objects are never freed, so the garbage collector need not traverse them.
    gc.disable()
    try:
        from worker.process import WorkerProcess
        from worker.storage_check import check_storage

        settings = Settings()
        check_storage(settings, on_mismatch=abort_startup)
        process = WorkerProcess(settings, is_shutting_down=shutdown_reader.poll)
    except OSError as error:  # For example, the compile cache is not writable.
        abort_startup(error)
    gc.freeze()
    gc.enable()
    return process


def _abort_startup(error_writer: Connection, error: Exception) -> NoReturn:
    """Make the main process stop all children and exit with the message of `error`."""
    error_writer.send(f"Talweg cannot start. {logs.mask_secrets(str(error))}")
    while True:  # Celery would replace a child that exits.
        time.sleep(1)


def _exit_on_early_shutdown(shutdown_reader: Connection) -> None:
    """Exit on a shutdown during startup, because nothing else interrupts the compiler."""
    shutdown_reader.poll(None)
    if _worker_process is None:
        os._exit(0)


def _handle_job_message(job_id: str, attempt_count: int) -> None:
    _get_worker_process().handle_job_message(job_id, attempt_count)


def _handle_process_init(**_: object) -> None:
    _get_worker_process()


def _handle_process_shutdown(**_: object) -> None:
    if _worker_process is not None:
        _worker_process.close()


shared_task(name=TASK_NAME)(_handle_job_message)
signals.setup_logging.connect(lambda **_: logs.configure_logging(), weak=False)
signals.worker_process_init.connect(_handle_process_init)
signals.worker_process_shutdown.connect(_handle_process_shutdown)
