"""Parses a large `rows` or `x` field without converting its values to Python objects."""

import re
from typing import Any, NamedTuple

from app.api.parsing.json_arrays import parse_with_arrays
from app.api.parsing.json_documents import parse_json
from app.exceptions import InvalidInputError
from app.services.table_sources import JsonArrays, JsonRows
from app.tables.readers.json_rows.reader import parse_json_rows

_MIN_BULK_BYTES = 2**18
# `rows` must start and end within this distance of the ends of the body.
_SEARCH_BYTES = 2**14
_ROWS_START_PATTERN = re.compile(rb'"rows"\s*:\s*\[\s*(?=\{)')
_ROWS_END_PATTERN = re.compile(rb".*(\})\s*\]", re.DOTALL)


class BulkBody(NamedTuple):
    source: JsonRows | JsonArrays
    other_fields: dict[str, Any]


def parse_bulk_body(body: bytes) -> BulkBody | None:
    """Return None if `body` is small or invalid, or if its rows cannot be located or split.

    The caller then uses `parse_json`, which accepts any valid JSON and locates errors exactly.
    """
    if len(body) < _MIN_BULK_BYTES:
        return None
    try:
        if rows_start := _ROWS_START_PATTERN.search(body, 0, _SEARCH_BYTES):
            return _parse_rows(body, rows_start.end())
        return _parse_arrays(body)
    except InvalidInputError:
        return None


def _parse_arrays(body: bytes) -> BulkBody | None:
    document, arrays = parse_with_arrays(body, number_paths=["x"])
    x: Any = arrays.get("x")
    if x is None or not isinstance(document.get("y", []), list):
        return None
    del document["x"]
    return BulkBody(JsonArrays(x, document.pop("y", None)), document)


def _parse_rows(body: bytes, start: int) -> BulkBody | None:
    rows_end = _ROWS_END_PATTERN.match(body, max(start, len(body) - _SEARCH_BYTES))
    if not rows_end:
        return None
    end = rows_end.end(1)
    document = parse_json(body[:start] + body[end:])
    if not isinstance(document, dict) or document.pop("rows", None) != []:
        return None
    return BulkBody(JsonRows(parse_json_rows(body, start, end)), document)
