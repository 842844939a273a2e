"""Terminal output: results on stdout, progress and warnings on stderr.

Rich markup is disabled and control characters are replaced, because values come from users' files.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

# A decoded request or response body. Importing the API's schemas would load NumPy and numba.
type JsonObject = dict[str, Any]

stdout_console = Console(markup=False, highlight=False, emoji=False)
stderr_console = Console(markup=False, highlight=False, emoji=False, stderr=True)

_CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_MAX_LIST_ITEMS = 8
_PIPED_TABLE_WIDTH = 1000  # Keeps each row on one line for the next program in a pipeline.


def format_value(value: object) -> str:
    """Format `value` for display, without the escape sequences that a terminal would execute."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, list):
        items = [format_value(item) for item in value[:_MAX_LIST_ITEMS]]
        if len(value) > _MAX_LIST_ITEMS:
            items.append("...")
        return f"[{', '.join(items)}]"
    return _CONTROL_CHARACTER.sub("?", str(value))


def print_stdout(text: str, style: str | None = None) -> None:
    stdout_console.print(format_value(text), style=style, soft_wrap=not stdout_console.is_terminal)


def print_stderr(text: str, style: str | None = None) -> None:
    stderr_console.print(format_value(text), style=style, soft_wrap=not stderr_console.is_terminal)


def print_warnings(warnings: Iterable[JsonObject]) -> None:
    for warning in warnings:
        print_stderr(f"Warning: {warning['detail']}", style="yellow")


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2 if stdout_console.is_terminal else None))


def print_fields(fields: Mapping[str, object]) -> None:
    """Print one name and value per line, in two aligned columns."""
    name_width = max(map(len, fields), default=0)
    for name, value in fields.items():
        print_stdout(f"  {name:<{name_width}}  {format_value(value)}")


def print_table(rows: Sequence[Mapping[str, object]]) -> None:
    """Print `rows`, which must all have the same keys, with those keys as the header."""
    if not rows:
        print_stderr("No results.")
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in rows[0]:
        table.add_column(format_value(name), overflow="fold", no_wrap=name in ("id", "job"))
    for row in rows:
        table.add_row(*map(format_value, row.values()))
    width = None if stdout_console.is_terminal else _PIPED_TABLE_WIDTH
    Console(markup=False, emoji=False, width=width).print(table)
