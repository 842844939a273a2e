"""JSON serialization of responses."""

import asyncio
import json
from datetime import UTC, datetime

import numpy as np
import pytest

from app.api.responses import create_json_response, encode_json
from app.schemas import Note


def test_encode_json_serializes_arrays_models_and_datetimes():
    document = {
        "array": np.array([[0.5, np.nan]]),
        "warnings": [Note(code="code", detail="detail")],
        "time": datetime(2020, 1, 2, tzinfo=UTC),
    }
    assert json.loads(encode_json(document)) == {
        "array": [[0.5, None]],
        "warnings": [{"code": "code", "detail": "detail"}],
        "time": "2020-01-02T00:00:00Z",
    }


@pytest.mark.parametrize("small_fields", [{}, {"value": 1.5}])
def test_large_arrays_are_streamed_in_bounded_chunks(small_fields):
    async def read_chunks(response):
        return [chunk async for chunk in response.body_iterator]

    arrays = {"vector": np.arange(100_000), "matrix": np.arange(90_000).reshape(-1, 3)}
    chunks = asyncio.run(read_chunks(create_json_response(small_fields | arrays)))

    body = b"".join(chunks)
    assert json.loads(body) == small_fields | {
        name: array.tolist() for name, array in arrays.items()
    }
    assert max(map(len, chunks)) < len(body) / 4
