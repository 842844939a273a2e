"""Options that several commands use, and the conversion of option text to JSON values."""

import json
import re
from collections.abc import Iterable
from typing import Annotated, Any

import typer
from typer import Option

from app.cli.output import JsonObject

UrlOption = Annotated[
    str | None,
    Option(
        "--url",
        envvar="TALWEG_URL",
        help="Base URL of the server.",
        show_default="http://127.0.0.1:8000",
    ),
]
JsonOption = Annotated[bool, Option("--json", help="Print the API response as JSON.")]
ReadOption = Annotated[
    list[str] | None,
    Option("--read", metavar="NAME=VALUE", help="A file parsing option, such as date_order=dmy."),
]
ClusterByOption = Annotated[
    str | None,
    Option(
        "--cluster-by",
        metavar="COLUMN",
        help="A column whose rows have correlated errors, such as a day or a customer.",
    ),
]
AssumeUnseenOption = Annotated[
    bool,
    Option("--assume-unseen", help="Compare on all rows, even if they equal training rows."),
]

_LEADING_DECIMAL_POINT = re.compile(r"^(\s*-?)\.(?=\d)")


def split_assignments(assignments: Iterable[str] | None) -> list[tuple[str, str]]:
    """Split each `NAME=VALUE` at its first `=`."""
    pairs = []
    for assignment in assignments or ():
        name, separator, value = assignment.partition("=")
        if not separator:
            raise typer.BadParameter(f"Expected NAME=VALUE, got {assignment!r}.")
        pairs.append((name, value))
    return pairs


def parse_value(text: str) -> Any:
    """Parse `text` as JSON, accepting `.5` for `0.5`. Return it unchanged if it is not JSON."""
    try:
        value = json.loads(_LEADING_DECIMAL_POINT.sub(r"\g<1>0.", text))
        json.dumps(value, allow_nan=False)  # `json.loads` accepts NaN and Infinity; JSON does not.
    except ValueError:
        return text
    return value


def parse_value_list(text: str) -> list[Any]:
    """Parse comma-separated values, such as `sgd,adam`, `32,full` or `[8],[16,8]`."""
    values = parse_value(f"[{text}]")
    if isinstance(values, list):
        return values
    return [parse_value(item) for item in text.split(",")]


def apply_assignments(request: JsonObject, assignments: Iterable[str] | None) -> None:
    """Set the field of `request` that each `dotted.path=VALUE` names."""
    for field_path, text in split_assignments(assignments):
        _set_nested_field(request, field_path, parse_value(text))


def _set_nested_field(request: JsonObject, field_path: str, value: Any) -> None:
    *parent_names, field_name = field_path.split(".")
    parent = request
    for name in parent_names:
        child = parent.get(name)
        if child is None:
            parent[name] = {}
        elif not isinstance(child, dict):
            parent[name] = {"name": child}  # "adam" is shorthand for {"name": "adam"}.
        parent = parent[name]
    parent[field_name] = value
