"""Schema-driven parsing of query strings and form fields."""

import pytest
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import QueryParams

from app.api.parsing.query import QueryParser
from app.exceptions import InvalidInputError
from app.schemas import Schema


class Bounds(Schema):
    low: int


class Options(Schema):
    count: int = 1
    names: list[str] | None = None
    weights: dict[str, float] = {}
    bounds: Bounds | None = None


def parse_query(query, **parser_options):
    options = QueryParser(Options, **parser_options).parse_fields(QueryParams(query))
    return options.model_dump(exclude_unset=True)


@pytest.mark.parametrize(
    ("query", "parser_options", "expected"),
    [
        ("count=2&count=3", {}, {"count": 3}),
        ("names=a,b", {}, {"names": ["a", "b"]}),
        ("names=a,b&names=c", {}, {"names": ["a,b", "c"]}),
        ("names=a,b", {"unsplit_arrays": ["names"]}, {"names": ["a,b"]}),
        ('weights={"a":2}&bounds={"low":1}', {}, {"weights": {"a": 2}, "bounds": {"low": 1}}),
        (
            "count=2&count=&weights=&names=",
            {"skips_empty_values": True},
            {"count": 2, "names": [""]},
        ),
    ],
)
def test_fields_are_decoded_by_schema_type(query, parser_options, expected):
    assert parse_query(query, **parser_options) == expected


@pytest.mark.parametrize("query", ["count=", "count=x", "weights=[1]", "unknown=1"])
def test_invalid_field_raises_validation_error(query):
    with pytest.raises(RequestValidationError):
        parse_query(query)


@pytest.mark.parametrize(
    ("text", "keeps_json_error_codes", "code"),
    [
        ("{a", False, "invalid_request"),
        ("{a", True, "invalid_json"),
        ("a", True, "invalid_request"),
    ],
)
def test_malformed_object_raises_configured_code(text, keeps_json_error_codes, code):
    with pytest.raises(InvalidInputError) as caught:
        parse_query(f"weights={text}", keeps_json_error_codes=keeps_json_error_codes)
    assert caught.value.code == code
