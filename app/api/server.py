"""Runs the API with uvicorn."""

import gc
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing

import uvicorn

from app.api.app import create_app, warm_up_routes
from app.api.uvicorn_internals import HttpProtocol, StreamAbortingServer
from app.config import Settings
from app.services.container import ServiceContainer

_KEEP_ALIVE_SECONDS = 65  # Longer than the typical 60 s idle timeout of a load balancer.
_SHUTDOWN_TIMEOUT_SECONDS = 4
_READINESS_POLL_INTERVAL_SECONDS = 0.1
# A small request reacquires the GIL dozens of times, and may wait this long each time.
_GIL_SWITCH_INTERVAL_SECONDS = 0.0005


def run_server(
    listener: socket.socket, settings: Settings, wait_for_worker: bool, on_ready: Callable[[], None]
) -> None:
    """Serve on the bound socket `listener` until SIGINT or SIGTERM.

    Calls `on_ready` in a background thread once requests are accepted and, if `wait_for_worker`,
    the readiness check passes.
    """
    services = ServiceContainer(settings)
    services.start_background_tasks()
    # A Python signal handler would not run until the compiler returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_SECONDS)
    warm_up_routes()
    server = _create_server(services)

    def notify_when_ready() -> None:
        while not server.started or (wait_for_worker and not services.health.is_ready()):
            time.sleep(_READINESS_POLL_INTERVAL_SECONDS)
        on_ready()

    threading.Thread(target=notify_when_ready, daemon=True).start()
    gc.freeze()  # Otherwise each full collection scans every imported object, and stalls a request.
    # uvicorn handles these signals while it serves, and raises them again after it has stopped.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: sys.exit(0))
    with closing(services):
        server.run([listener])


def _create_server(services: ServiceContainer) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(services),
        log_config=None,
        access_log=False,
        server_header=False,
        http=HttpProtocol,
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    return StreamAbortingServer(config)
