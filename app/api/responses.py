"""Serializes responses with orjson, which reads NumPy arrays without converting them to lists."""

from collections.abc import Iterator, Mapping

import numpy as np
import orjson
from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

_MEDIA_TYPE = "application/json"
_VALUES_PER_CHUNK = 2**15


def encode_json(value: object) -> bytes:
    """Serialize JSON values, datetimes, pydantic models and C-contiguous arrays."""
    return orjson.dumps(value, _dump_model, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_UTC_Z)


def create_json_response(
    document: Mapping[str, object], status_code: int = 200, location: str | None = None
) -> Response:
    """Serialize a `ResponseDict`.

    Large arrays at its top level are streamed in chunks, which bounds memory and GIL hold time.
    """
    headers = {"Location": location} if location else None
    large_arrays = {
        name: value
        for name, value in document.items()
        if isinstance(value, np.ndarray) and value.size > _VALUES_PER_CHUNK
    }
    other_fields = {name: value for name, value in document.items() if name not in large_arrays}
    encoded_fields = encode_json(other_fields)
    if not large_arrays:
        return Response(encoded_fields, status_code, headers, _MEDIA_TYPE)
    chunks = _append_arrays(encoded_fields, large_arrays)
    return StreamingResponse(chunks, status_code, headers, _MEDIA_TYPE)


def create_schema_response(
    document: BaseModel, status_code: int = 200, location: str | None = None
) -> Response:
    """Serialize `document` in the calling thread. FastAPI would do it on the event loop."""
    headers = {"Location": location} if location else None
    return Response(document.model_dump_json(), status_code, headers, _MEDIA_TYPE)


def _append_arrays(encoded_object: bytes, arrays: Mapping[str, np.ndarray]) -> Iterator[bytes]:
    """Yield the JSON object `encoded_object` with `arrays` as additional fields."""
    yield encoded_object.removesuffix(b"}")
    separator = b"" if encoded_object == b"{}" else b","
    for name, array in arrays.items():
        yield separator + encode_json(name) + b":"
        rows_per_chunk = max(1, _VALUES_PER_CHUNK * len(array) // array.size)
        for start in range(0, len(array), rows_per_chunk):
            rows = encode_json(array[start : start + rows_per_chunk])[1:-1]
            yield (b"," if start else b"[") + rows
        yield b"]"
        separator = b","
    yield b"}"


def _dump_model(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    raise TypeError(f"Cannot serialize {type(value).__name__} as JSON.")
