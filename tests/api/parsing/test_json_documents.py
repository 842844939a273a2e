"""Chunked JSON parsing."""

import json
import random

import pytest

from app.api.parsing import json_documents
from app.api.parsing.json_documents import parse_json
from app.exceptions import InvalidInputError
from tests.support.json_values import generate_json_value


@pytest.mark.parametrize("chunk_bytes", [1, 7, 50])
def test_chunked_parser_matches_standard_library(monkeypatch, chunk_bytes):
    monkeypatch.setattr(json_documents, "_CHUNK_BYTES", chunk_bytes)
    rng = random.Random(chunk_bytes)
    for _ in range(80):
        value = generate_json_value(rng)
        text = json.dumps(value, ensure_ascii=False, indent=rng.choice([None, 1]))
        assert parse_json(text.encode()) == value
        index = rng.randrange(len(text))
        mutated = text[:index] + rng.choice(["", *',:[]{}" 1']) + text[index + 1 :]
        try:
            expected = json.loads(mutated)
        except ValueError:
            with pytest.raises(InvalidInputError):
                parse_json(mutated.encode())
        else:
            assert parse_json(mutated.encode()) == expected


def test_syntax_error_in_late_chunk_reports_position_in_body():
    with pytest.raises(InvalidInputError, match="line 100002, column 3"):
        parse_json(b"[\n" + b"1,\n" * 100_000 + b"2,x]")
