"""Parses serialized JSON rows into columns, a block at a time.

`split_rows` defines the result. polars parses a block only where it provably gives the same.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
import polars as pl

from app.exceptions import InvalidInputError
from app.formatting import format_values
from app.json_depth import check_json_depth, remove_escapes
from app.request_context import reserve_memory
from app.tables.readers.mixed_columns import (
    PART_DTYPES,
    NamedParts,
    PartsBuffer,
    check_cell_count,
    merge_parts,
    split_columns,
    transpose_rows,
)
from app.tables.readers.typed_columns import NamedColumn, has_inexact_integers
from app.tables.size_limits import check_column_count, check_unpacked_size

MAX_EXPANSION = 64
"""Bytes of Python objects per byte of JSON in the worst case, which is a list of empty lists."""

_BYTES_PER_ELEMENT = 48
_BYTES_PER_CONTAINER = 128
_BLOCK_BYTES = 2**22
_SAMPLE_BYTES = 2**13
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|NaN')
_ROW_BOUNDARY = re.compile(rb"\}\s*,\s*\{")
# In the order of the fields of _TokenCounts. Outside a string, `n` occurs only in `null`.
_TOKENS = b'"{[:n\n'
_NON_TOKENS = bytes(set(range(256)) - set(_TOKENS))
_PART_TYPES: dict[type, type] = {int: float, float: float, bool: bool}


class _Batch(NamedTuple):
    columns: Iterable[NamedParts]
    row_count: int


class _TokenCounts(NamedTuple):
    string_count: int
    object_count: int
    list_count: int
    key_count: int
    null_count: int
    newline_count: int


def parse_lines(blocks: Iterable[bytes], source_bytes: int = 0) -> Iterator[NamedColumn]:
    """Parse all `blocks` of JSON Lines eagerly, and return a lazy iterator over the columns.

    `source_bytes` is the memory that the source of the blocks occupies in the meantime.
    """
    buffer = PartsBuffer(source_bytes)
    line_number = 1
    for block in blocks:
        if block and not block.isspace():
            batch = _parse_with_polars(block) or _parse_with_orjson(block, line_number)
            buffer.append_batch(batch.columns, batch.row_count)
        line_number += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
    return merge_columns(buffer.pop_columns(), buffer.row_count)


def parse_array(document: bytes) -> Iterator[NamedColumn]:
    """Parse an array of objects as lines if it can be split, and otherwise in one piece."""
    start = document.find(b"{")
    end = document.rfind(b"}") + 1
    if document[:start].strip() == b"[" and document[end:].strip() == b"]":
        blocks = convert_array_to_lines(document, start, end)
        try:
            return parse_lines(map(replace_nan, blocks), len(document))
        except InvalidInputError as error:
            if error.code != "invalid_json":
                raise
    _check_parse_cost(document)
    rows = _parse_value(replace_nan(document), line_number=1)
    return merge_columns(split_rows(rows), len(rows))


def convert_array_to_lines(document: bytes, start: int, end: int) -> Iterator[bytes]:
    """Yield the comma-separated objects in `document[start:end]` as blocks of JSON Lines.

    A `},{` inside a value gives invalid lines, and the caller must then parse the whole document.
    """
    while start < end:
        boundary = _ROW_BOUNDARY.search(document, start + _BLOCK_BYTES, end)
        block = document[start : boundary.start() + 1 if boundary else end]
        yield _ROW_BOUNDARY.sub(b"}\n{", block.replace(b"\n", b"\t"))
        start = boundary.end() - 1 if boundary else end


def replace_nan(block: bytes) -> bytes:
    """Replace `NaN`, which is not JSON but which Python writes for a missing value, by null."""
    if b"NaN" not in block:
        return block
    return _STRING_OR_NAN.sub(lambda match: match[1] or b"null", block)


def check_rows(rows: Sequence[Any]) -> None:
    if set(map(type, rows)) - {dict}:
        index = next(index for index, row in enumerate(rows) if type(row) is not dict)
        raise InvalidInputError(
            "invalid_row",
            f"`rows[{index}]` must be an object of columns, got {format_values([rows[index]])}.",
        )


def split_rows(rows: Sequence[Any]) -> Iterator[NamedParts]:
    check_rows(rows)
    return split_columns(transpose_rows(rows))


def merge_columns(columns: Iterable[NamedParts], row_count: int) -> Iterator[NamedColumn]:
    return ((name, merge_parts(name, parts, row_count)) for name, parts in columns)


def _parse_with_orjson(block: bytes, start_line: int) -> _Batch:
    _check_parse_cost(block)
    rows = []
    for line_number, line in enumerate(block.split(b"\n"), start_line):
        if not line or line.isspace():
            continue
        row = _parse_value(line, line_number)
        if not isinstance(row, dict):
            raise InvalidInputError(
                "invalid_json",
                f"Line {line_number:,} must be an object, got {format_values([line.decode()])}.",
            )
        rows.append(row)
    return _Batch(split_rows(rows), len(rows))


def _parse_with_polars(block: bytes) -> _Batch | None:
    """Return None unless the rows are flat and each key keeps the type of its first value.

    polars rejects a value of another type in a number or boolean column. But it silently converts
    values to text and skips unknown keys, which the token counts reveal.
    """
    if len(block) > 4 * _BLOCK_BYTES:
        return None
    tokens = _count_tokens(block)
    row_count = tokens.object_count
    if tokens.list_count or row_count > tokens.newline_count + 1:
        return None
    try:
        part_types = _sample_part_types(block)
        if not part_types:
            return None
        check_column_count(len(part_types))
        cell_count = len(part_types) * row_count
        check_cell_count(cell_count, tokens.key_count)
        schema = {name: PART_DTYPES[part_type] for name, part_type in part_types.items()}
        frame = pl.read_ndjson(block, schema=schema)
    except orjson.JSONDecodeError, pl.exceptions.PolarsError:
        return None
    value_count = sum(column.count() for column in frame)
    text_count = sum(column.count() for column in frame if column.dtype == pl.String)
    is_exact = (
        len(frame) == row_count
        and value_count + tokens.null_count == tokens.key_count
        and (tokens.null_count == 0 or tokens.key_count == cell_count)
        and text_count + tokens.key_count == tokens.string_count
        and not any(has_inexact_integers(column) for column in frame if column.dtype == pl.Float64)
    )
    if not is_exact:
        return None
    columns = [(column.name, {part_types[column.name]: column.alias("")}) for column in frame]
    return _Batch(columns, row_count)


def _count_tokens(block: bytes) -> _TokenCounts:
    """Count each of `_TOKENS` outside strings. A string's closing quote is outside it."""
    tokens = np.frombuffer(remove_escapes(block).translate(None, _NON_TOKENS), np.uint8)
    is_outside_string = ~np.logical_xor.accumulate(tokens == ord('"'))
    counts = (int(np.count_nonzero((tokens == token) & is_outside_string)) for token in _TOKENS)
    return _TokenCounts(*counts)


def _sample_part_types(block: bytes) -> dict[str, type]:
    """Return the part type of each key's first non-null value in the first lines of `block`."""
    sample_end = block.find(b"\n", _SAMPLE_BYTES)
    sample = block[:sample_end] if sample_end > 0 else block
    first_values: dict[str, Any] = {}
    for line in filter(bytes.strip, sample.split(b"\n")):
        row = orjson.loads(line)
        if isinstance(row, dict):
            first_values |= {key: row[key] for key in row if first_values.get(key) is None}
    return {key: _PART_TYPES.get(type(value), str) for key, value in first_values.items()}


def _check_parse_cost(document: bytes) -> None:
    """Check the depth of `document`, and the size of the Python objects that it parses to.

    It is counted in blocks, which rejects it early and keeps each hold of the GIL short.
    """
    check_json_depth(document[:_BLOCK_BYTES])
    size_bytes = 2 * len(document)
    for start in range(0, len(document), _BLOCK_BYTES):
        block = document[start : start + _BLOCK_BYTES]
        size_bytes += _BYTES_PER_ELEMENT * block.count(b",")
        size_bytes += _BYTES_PER_CONTAINER * (block.count(b"{") + block.count(b"["))
        remedy = "Send fewer rows or shorter lists, as JSON Lines"
        check_unpacked_size(size_bytes, remedy, peak_bytes=len(document))
    reserve_memory(size_bytes)
    if len(document) > _BLOCK_BYTES:
        check_json_depth(document)


def _parse_value(text: bytes, line_number: int) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        excerpt = error.doc[error.pos : error.pos + 20]
        raise InvalidInputError(
            "invalid_json",
            f"Line {line_number + error.lineno - 1:,} is not valid JSON near "
            f"{format_values([excerpt])}: {error.msg}. Write each row as one object on one line.",
        ) from None
