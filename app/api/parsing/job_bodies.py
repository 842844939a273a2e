"""Parses job and comparison requests, whose inline data can be hundreds of megabytes."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel

from app.api.parsing.json_arrays import parse_with_arrays
from app.api.parsing.json_documents import parse_json
from app.api.parsing.validation import validate_document
from app.exceptions import InvalidInputError
from app.learning.schemas.comparison import ComparisonRequest
from app.learning.schemas.request import JobRequest
from app.request_context import raise_if_cancelled

_MIN_BULK_BYTES = 2**18
_ITEMS_PER_CHUNK = 256
_DATA_PATHS: dict[type, tuple[str, ...]] = {
    JobRequest: ("data",),
    ComparisonRequest: ("job", "data"),
}


def parse_request[T: BaseModel](body: bytes, schema: type[T]) -> T:
    """Validate `body` against `schema`. Large inline data bypasses pydantic, which would copy it
    in one call that holds the GIL. Building the table validates its cells."""
    data_path = _DATA_PATHS.get(schema)
    if data_path is None or len(body) < _MIN_BULK_BYTES:
        return validate_document(parse_json(body), schema)
    document, inline_lists = _extract_inline_lists(body, data_path)
    request = validate_document(document, schema)
    for name, values in inline_lists.items():
        setattr(reduce(getattr, data_path, request), name, values)
    return request


def _extract_inline_lists(body: bytes, data_path: tuple[str, ...]) -> tuple[Any, dict[str, Any]]:
    """Return the document with `[]` for each list of the inline data, and those lists by name."""
    x_path = ".".join([*data_path, "x"])
    arrays: dict[str, Any] | None = None
    with suppress(InvalidInputError):  # `x` may also hold text and nulls.
        document, arrays = parse_with_arrays(body, number_paths=[x_path])
    if arrays is None:
        document, arrays = parse_json(body), {}

    data = document
    for field in data_path:
        data = data.get(field) if isinstance(data, dict) else None
    inline_lists: dict[str, Any] = {}
    for name in ("x", "y", "rows"):
        if isinstance(data, dict) and isinstance(data.get(name), list):
            inline_lists[name], data[name] = data[name], []
    if x_path in arrays:
        inline_lists["x"] = arrays[x_path]
    return document, inline_lists


def compute_fingerprint(body: bytes) -> str:
    """Return the SHA-256 of the JSON with sorted keys and no whitespace.

    Stored idempotency keys depend on this exact form.
    """
    digest = hashlib.sha256()
    for chunk in serialize_in_chunks(parse_json(body), sort_keys=True):
        digest.update(chunk)
    return digest.hexdigest()


def serialize_in_chunks(value: Any, sort_keys: bool = False) -> Iterator[bytes]:
    """Yield the output of `orjson.dumps(value)` in chunks, between which the GIL is released."""
    option = orjson.OPT_SERIALIZE_NUMPY | (orjson.OPT_SORT_KEYS if sort_keys else 0)
    if isinstance(value, dict) and value:
        for index, key in enumerate(sorted(value) if sort_keys else value):
            yield (b"," if index else b"{") + orjson.dumps(key) + b":"
            yield from serialize_in_chunks(value[key], sort_keys)
        yield b"}"
    elif isinstance(value, list | np.ndarray) and len(value):
        for start in range(0, len(value), _ITEMS_PER_CHUNK):
            raise_if_cancelled()
            items = orjson.dumps(value[start : start + _ITEMS_PER_CHUNK], option=option)
            yield (b"," if start else b"[") + items[1:-1]
        yield b"]"
    else:
        yield orjson.dumps(value)
