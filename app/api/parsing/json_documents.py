"""Parses JSON into Python objects. A large document is parsed in chunks, which bounds how long
one call holds the GIL and lets its memory be reserved before it is allocated."""

import codecs
import re
from typing import Any

import numpy as np
import orjson

from app.api.parsing.json_scanner import scan_items
from app.config import get_settings
from app.exceptions import InvalidInputError, LimitExceededError
from app.json_depth import check_json_depth, check_measured_depth
from app.request_context import reserve_memory

_CHUNK_BYTES = 2**16
_WHITESPACE_PATTERN = re.compile(rb"[ \t\r\n]*+")
_KEY_PATTERN = re.compile(rb'([ \t\r\n]*+"(?:[^"\\]++|\\.)*+"[ \t\r\n]*+):', re.S)
_JSON_LINES_PATTERN = re.compile(rb"\{[^\n]*+(?<=[}\r])\n\{")
_CLOSING_BRACKETS = {b"[": b"]", b"{": b"}"}
# Bytes of Python objects per delimiter, including the copies that building a table makes.
_BYTES_PER_DELIMITER = {b",": 56, b":": 48, b"[": 96, b"{": 192}
# Peak memory of parsing a string, per byte of its JSON text.
_STRING_SIZE_FACTOR = 6


def check_json_size(size_bytes: int) -> None:
    max_bytes = get_settings().max_json_bytes
    if size_bytes > max_bytes:
        raise LimitExceededError(
            "json_too_large",
            f"The JSON has at least {size_bytes:,} bytes, and the limit is {max_bytes:,} "
            "(TALWEG_MAX_JSON_BYTES). Upload the rows as a file.",
        )


def parse_json(body: bytes) -> Any:
    """Parse UTF-8 JSON, with or without a byte order mark."""
    check_json_size(len(body))
    body = body.removeprefix(codecs.BOM_UTF8)
    if len(body) > 2 * _CHUNK_BYTES:
        return _ChunkedParser(body).parse_document()
    check_json_depth(body)
    return _parse_range(body, 0, len(body))


def _parse_range(
    body: bytes, start: int, end: int, prefix: bytes = b"", suffix: bytes = b""
) -> Any:
    """Parse `prefix + body[start:end] + suffix`. Errors report their position in `body`."""
    try:
        return orjson.loads(prefix + body[start:end] + suffix)
    except orjson.JSONDecodeError as error:
        offset = max(0, len(error.doc[: error.pos].encode()) - len(prefix))
        raise _create_syntax_error(body, start + offset, error.msg) from None


def _create_syntax_error(body: bytes, position: int, cause: str) -> InvalidInputError:
    line = body.count(b"\n", 0, position) + 1
    line_start = body.rfind(b"\n", 0, position) + 1
    column = len(body[line_start:position].decode(errors="replace")) + 1
    excerpt = body[position : position + 20].decode(errors="replace")
    remedy = "Send UTF-8 JSON, with double quotes and finite numbers."
    if _JSON_LINES_PATTERN.match(body):
        remedy = "Where a file is accepted, send JSON Lines with Content-Type: application/jsonl."
    return InvalidInputError(
        "invalid_json",
        f"The body is not valid JSON at line {line}, column {column}, near {excerpt!r}: {cause}. "
        f"{remedy}",
    )


class _ChunkedParser:
    """Splits containers into chunks of whole items, and recurses into items that are too large."""

    def __init__(self, body: bytes) -> None:
        self._body = body
        self._text = np.frombuffer(body, np.uint8)
        self._allocated_bytes = 0

    def parse_document(self) -> Any:
        check_measured_depth(scan_items(self._text, 0, len(self._text)).max_depth)
        return self._parse_value(0, len(self._body))

    def _parse_value(self, start: int, end: int) -> Any:
        start = self._skip_whitespace(start)
        opening = self._body[start : start + 1]
        if opening not in _CLOSING_BRACKETS:
            # orjson stops at the first byte after a scalar, so only a string allocates.
            self._reserve_bytes(_STRING_SIZE_FACTOR * (end - start))
            return _parse_range(self._body, start, end)
        container, closing_position = self._parse_container(start, opening)
        next_position = self._skip_whitespace(closing_position + 1)
        if next_position != end:
            raise _create_syntax_error(
                self._body, next_position, "unexpected content after a value"
            )
        return container

    def _parse_container(self, position: int, opening: bytes) -> tuple[Any, int]:
        """Return the array or object at `position`, and the position of its closing bracket."""
        body, closing = self._body, _CLOSING_BRACKETS[opening]
        container: Any = [] if opening == b"[" else {}
        add_items = container.extend if opening == b"[" else container.update
        # Items that start before this position are scanned one at a time.
        single_items_until = 0
        while True:
            start = position + 1
            min_end = 0 if start < single_items_until else start + _CHUNK_BYTES
            position = scan_items(self._text, start, min_end).end
            delimiter = body[position : position + 1]
            is_blank = self._skip_whitespace(start) == position
            if is_blank:
                if container or delimiter == b",":
                    raise _create_syntax_error(body, position, "expected a value")
            elif position - start <= 2 * _CHUNK_BYTES:
                add_items(self._parse_items(start, position, opening))
            elif min_end:  # The last item is large: find its start, one item at a time.
                single_items_until, position = position, start - 1
                continue
            elif opening == b"[":
                container.append(self._parse_value(start, position))
            elif key := _KEY_PATTERN.match(body, start, position):
                name = _parse_range(body, *key.span(1))
                container[name] = self._parse_value(key.end(), position)
            else:
                raise _create_syntax_error(body, start, "expected a key and a colon")
            if delimiter == closing:
                return container, position
            if delimiter != b",":
                raise _create_syntax_error(body, position, f"expected ',' or '{closing.decode()}'")

    def _parse_items(self, start: int, end: int, opening: bytes) -> Any:
        overhead_bytes = sum(
            size * self._body.count(delimiter, start, end + 1)
            for delimiter, size in _BYTES_PER_DELIMITER.items()
        )
        self._reserve_bytes(end - start + overhead_bytes)
        return _parse_range(self._body, start, end, opening, _CLOSING_BRACKETS[opening])

    def _reserve_bytes(self, byte_count: int) -> None:
        self._allocated_bytes += byte_count
        reserve_memory(self._allocated_bytes)

    def _skip_whitespace(self, position: int) -> int:
        match = _WHITESPACE_PATTERN.match(self._body, position)
        assert match
        return match.end()
