"""Structured logging to stderr: JSON Lines, or text on a terminal. Secrets are masked."""

import logging
import os
import re
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from types import TracebackType

import orjson

from app.config import get_settings

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_STDERR_DESCRIPTOR = 2
_IS_TERMINAL = os.isatty(_STDERR_DESCRIPTOR)
# Attributes of a LogRecord that are not fields. uvicorn sets `color_message`, and Celery `data`.
_RESERVED_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "color_message", "data"}
_URL_SECRET = re.compile(r"(://[^\s:/@]*:)[^\s/]*(?=@)|([?&](?:password|token)=)[^\s&\"']+")


def mask_secrets(text: str) -> str:
    """Mask the API key and any password or token in a URL, and replace lone surrogates."""
    if api_key := os.environ.get("TALWEG_API_KEY", "").strip():
        text = text.replace(api_key, "***")
    return _URL_SECRET.sub(r"\1\2***", text).encode(errors="replace").decode()


def write_log_line(
    level: str, logger_name: str, message: str, fields: Mapping[str, object]
) -> None:
    """Write one line without `logging`. The caller must mask secrets in `message` and `fields`."""
    if _IS_TERMINAL:
        pairs = "".join(f" {name}={value}" for name, value in fields.items())
        line = f"{datetime.now():%H:%M:%S} {level:<7} {message}{pairs}\n"
    else:
        entry = {
            "time": datetime.now(UTC),
            "level": level,
            "logger": logger_name,
            "message": message,
            **fields,
        }
        line = orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE).decode()
    with suppress(OSError):  # A full disk or a closed terminal must not fail the caller.
        os.write(_STDERR_DESCRIPTOR, line.encode())


class Handler(logging.Handler):
    """Writes each item of a logging call's `extra` as a field, with the current request id."""

    def emit(self, record: logging.LogRecord) -> None:
        fields = {
            name: value if isinstance(value, int | float | None) else mask_secrets(str(value))
            for name, value in vars(record).items()
            if name not in _RESERVED_ATTRIBUTES
        }
        if current_request_id := request_id.get():
            fields["request_id"] = current_request_id
        if record.exc_info and (error := record.exc_info[1]):
            fields["exception"] = mask_secrets("".join(traceback.format_exception(error)))
        message = mask_secrets(record.getMessage())
        write_log_line(record.levelname.lower(), record.name, message, fields)


def configure_logging() -> None:
    """Route this process's log records, warnings and uncaught exceptions through `Handler`."""
    logging.basicConfig(handlers=[Handler()], level="WARNING", force=True)
    logging.captureWarnings(True)
    sys.excepthook = _log_uncaught_exception
    for package_name in ("app", "worker"):
        logging.getLogger(package_name).setLevel(get_settings().log_level.upper())


def _log_uncaught_exception(
    _type: type[BaseException], error: BaseException, _traceback: TracebackType | None
) -> None:
    logging.critical("uncaught exception", exc_info=error)
