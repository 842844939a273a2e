"""Validates the settings, configures the process, and starts the API or a worker."""

import ctypes
import gc
import os
import platform
import re
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import NoReturn

from pydantic import ValidationError

from app import logs
from app.api.auth import check_bind_address
from app.cli.banner import format_banner
from app.cli.supervisor import WORKER_COMMAND, WORKER_ENVIRONMENT, WorkerSupervisor
from app.config import Settings, get_settings
from app.exceptions import InvalidInputError, ServiceUnavailableError, TalwegError
from app.system_resources import limit_thread_pools

_SLOW_START_SECONDS = 6

# Parameters of mallopt(3).
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8

_URL_PATTERN = re.compile(
    r"""
    [\w+]+://
    ([^/?\#@\s]*@)?          # user and password
    ([\w.-]*|\[[\w:]+\])     # host name or IP address
    (:\d+)?                  # port
    (/[^@]*|\?.*)?           # path or query
    |\w+:///.*               # or a local path
    """,
    re.VERBOSE,
)


def exec_worker() -> NoReturn:
    """Replace this process with a worker."""
    with _exit_on_startup_error():
        _load_settings()
    os.execve(sys.executable, WORKER_COMMAND, WORKER_ENVIRONMENT)


def start_api(with_worker: bool) -> None:
    """Serve the API until SIGINT or SIGTERM, with a supervised worker if `with_worker`."""
    # An import can swallow KeyboardInterrupt, and polars overrides SIGINT's default action, so
    # exit directly. The worker stops when its stdin pipe closes.
    signal.signal(signal.SIGINT, lambda *_: os._exit(128 + signal.SIGINT))
    limit_thread_pools()
    _configure_malloc()
    with _exit_on_startup_error():
        settings = _load_settings()
        listener = _bind_listener(settings)
        ready = threading.Event()
        threading.Thread(target=_report_slow_start, args=[ready], daemon=True).start()

        def announce_ready() -> None:
            ready.set()
            print(format_banner(listener, settings), flush=True)

        with WorkerSupervisor() if with_worker else nullcontext():
            gc.disable()  # Garbage collection would add 25% to the time of this import.
            from app.api.server import run_server

            gc.freeze()
            gc.enable()
            run_server(listener, settings, with_worker, announce_ready)


@contextmanager
def _exit_on_startup_error() -> Iterator[None]:
    """Exit with status 1 and a one-line message instead of a traceback."""
    try:
        yield
    except (TalwegError, OSError) as error:
        sys.exit(f"Talweg cannot start. {logs.mask_secrets(str(error))}")


def _configure_malloc() -> None:
    """Make glibc use one arena, and reuse large allocations instead of unmapping them.

    By default it retains freed memory per thread, yet unmaps a large request's buffers
    immediately, so that the next request spends half its time on page faults.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)


def _load_settings() -> Settings:
    """Validate the settings and configure logging. Raises InvalidInputError."""
    try:
        logs.configure_logging()
        settings = get_settings()
    except ValidationError as error:
        raise InvalidInputError("invalid_setting", _format_settings_errors(error)) from None
    _check_url_syntax(settings)
    return settings


def _format_settings_errors(error: ValidationError) -> str:
    messages = []
    for details in error.errors():
        variable_name = "_".join(["TALWEG", *map(str, details["loc"])]).upper()
        messages.append(f"{variable_name}: {details['msg']}.")
    return " ".join(messages)


def _check_url_syntax(settings: Settings) -> None:
    """Reject a malformed URL early: a driver's parse error could quote part of its password."""
    for name, value in settings:
        if name.endswith("_url") and value and not _URL_PATTERN.fullmatch(value.get_secret_value()):
            raise InvalidInputError(
                "invalid_setting",
                f"TALWEG_{name.upper()} must have the form scheme://user:password@host:port/path, "
                "with any /, ?, # or @ in the password percent-encoded.",
            )


def _bind_listener(settings: Settings) -> socket.socket:
    """Bind before the slow imports, so that a port conflict is reported immediately."""
    check_bind_address(settings)
    address_family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    listener = socket.socket(address_family, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        raise ServiceUnavailableError(
            "address_unusable",
            f"Cannot bind to {settings.host}, port {settings.port}: {error.strerror}. "
            "Change TALWEG_PORT or TALWEG_HOST.",
        ) from None
    return listener


def _report_slow_start(ready: threading.Event) -> None:
    if not ready.wait(_SLOW_START_SECONDS):
        print("Still starting. The first start compiles the engine: about 30 s.", flush=True)
