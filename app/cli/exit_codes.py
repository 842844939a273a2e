"""Exit codes of the client commands. Scripts depend on their values."""

from enum import IntEnum
from typing import NoReturn

import typer

from app.cli.output import print_stderr


class ExitCode(IntEnum):
    SUCCESS = 0
    JOB_FAILED = 1
    INVALID_REQUEST = 2
    SERVER_UNAVAILABLE = 3
    ACCESS_DENIED = 4
    JOB_CANCELLED = 5
    NOT_BETTER = 6
    INCOMPATIBLE_MODEL = 7
    ALIAS_MOVED = 8
    ALERTING = 9
    INTERRUPTED = 130


def exit_with_error(exit_code: ExitCode, message: str) -> NoReturn:
    print_stderr(message, style="red")
    raise typer.Exit(exit_code)
