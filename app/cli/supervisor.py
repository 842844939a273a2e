"""Runs a worker as a child of `talweg serve`, restarts it, and kills its process group on exit."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

WORKER_COMMAND = [sys.executable, "-m", "worker"]
# PYTHONSAFEPATH prevents an `app` package in the working directory from shadowing Talweg's.
# Unlike `-P`, it also reaches the worker's child processes.
WORKER_ENVIRONMENT = {**os.environ, "PYTHONSAFEPATH": "1"}

_POLL_INTERVAL_SECONDS = 0.25
_SHUTDOWN_TIMEOUT_SECONDS = 15
_MIN_BACKOFF_SECONDS = 0.25
_MAX_BACKOFF_SECONDS = 30.0

logger = logging.getLogger(__name__)


class WorkerSupervisor:
    """A context manager that keeps one worker running, with exponential backoff on crash loops."""

    def __init__(self) -> None:
        self._stop_requested = threading.Event()
        self._thread = threading.Thread(target=self._run_restart_loop, name="supervisor")

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stop_requested.set()
        self._thread.join()

    def _run_restart_loop(self) -> None:
        backoff_seconds = 0.0
        while not self._stop_requested.wait(backoff_seconds):
            start_time = time.monotonic()
            exit_status = self._run_worker()
            if not self._stop_requested.is_set():
                logger.warning("worker exited; restarting it", extra={"exit_status": exit_status})
            uptime_seconds = time.monotonic() - start_time
            if uptime_seconds < _MAX_BACKOFF_SECONDS:
                backoff_seconds = max(2 * backoff_seconds, _MIN_BACKOFF_SECONDS)
                backoff_seconds = min(backoff_seconds, _MAX_BACKOFF_SECONDS)
            else:
                backoff_seconds = 0.0

    def _run_worker(self) -> int:
        """Run a worker until it exits or a stop is requested, and return its exit status."""
        # A new session isolates it from the terminal's SIGINT, which would kill running jobs.
        # It stops on EOF on stdin, which also arrives if this process is killed.
        with subprocess.Popen(
            [*WORKER_COMMAND, "--until-eof"],
            env=WORKER_ENVIRONMENT,
            stdin=subprocess.PIPE,
            start_new_session=True,
        ) as worker:
            while worker.poll() is None:
                if self._stop_requested.wait(_POLL_INTERVAL_SECONDS):
                    break
            worker.terminate()
            with suppress(subprocess.TimeoutExpired):
                worker.wait(_SHUTDOWN_TIMEOUT_SECONDS)
            # macOS reports EPERM, not ESRCH, for a process group that holds only zombies.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(worker.pid, signal.SIGKILL)
        return worker.returncode
