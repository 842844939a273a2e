"""Validation messages are built from the `type` and `ctx` of pydantic's errors."""

from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, Field, ValidationError

from app.api.errors.validation import convert_validation_errors
from app.schemas import Schema


def reject_value(value):
    raise ValueError(f"Custom error for {value}.")


class Example(Schema):
    count: Annotated[int, Field(gt=10, lt=20)] = 15
    fraction: Annotated[float, Field(ge=0.25, le=0.75)] = 0.5
    mode: Literal["fast", "exact"] = "fast"
    name: Annotated[str, Field(min_length=2, max_length=5, pattern="^[a-z]+$")] = "name"
    sizes: Annotated[list[int], Field(min_length=2, max_length=3)] = [1, 2]
    flag: bool = False
    custom: Annotated[int, AfterValidator(reject_value)] = 0
    unmapped: Annotated[int, Field(multiple_of=7)] = 0


def collect_errors(document):
    with pytest.raises(ValidationError) as raised:
        Example.model_validate(document)
    return raised.value.errors()


@pytest.mark.parametrize(
    ("field", "value", "expected_fragments"),
    [
        ("count", 3, ["10", "3"]),
        ("count", 33, ["20", "33"]),
        ("count", 12.5, ["integer", "12.5"]),
        ("count", None, ["integer", "null"]),
        ("fraction", 0.125, ["0.25", "0.125"]),
        ("fraction", 4, ["0.75", "4"]),
        ("fraction", "x", ["number", "'x'"]),
        ("mode", True, ["'fast'", "'exact'", "true"]),
        ("name", "a", ["2", "'a'"]),
        ("name", "abcdef", ["5", "'abcdef'"]),
        ("name", "AB", ["^[a-z]+$", "'AB'"]),
        ("sizes", [8], ["2", "[8]"]),
        ("sizes", [8, 8, 8, 8], ["3", "[8, 8, 8, 8]"]),
        ("flag", "x", ["boolean", "'x'"]),
        ("custom", 9, ["Custom error for 9."]),
    ],
)
def test_message_has_field_constraint_and_value_without_pydantic_text(
    field, value, expected_fragments
):
    errors = [{**error, "msg": "LIBRARY TEXT"} for error in collect_errors({field: value})]
    error = convert_validation_errors(errors)
    assert error.code == "invalid_request"
    assert error.detail.startswith(field)
    assert "LIBRARY TEXT" not in error.detail
    for fragment in expected_fragments:
        assert fragment in error.detail


def test_unmapped_error_type_falls_back_to_pydantic_message():
    errors = collect_errors({"unmapped": 9})
    detail = convert_validation_errors(errors).detail
    assert detail.startswith("unmapped")
    assert errors[0]["msg"] in detail


def test_message_reports_at_most_three_fields():
    fields = ["count", "fraction", "mode", "flag"]
    detail = convert_validation_errors(collect_errors(dict.fromkeys(fields, "x"))).detail
    assert [field for field in fields if field in detail] == fields[:3]
