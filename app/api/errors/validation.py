"""Converts pydantic's validation errors to an error code and a short message."""

import json
import re
import reprlib
from collections.abc import Sequence

from pydantic_core import ErrorDetails

from app.exceptions import InvalidInputError

_MAX_EXAMINED_ERRORS = 200
_MAX_REPORTED_FIELDS = 3
_MAX_KEY_LENGTH = 60
_PARAMETER_SOURCES = ("query", "path", "header")

_CODES_BY_ERROR_TYPE = {"unknown_field": "unknown_field", "missing": "missing_field"}
# Each template completes "<field> must be ...", and is formatted with the error's `ctx`.
_EXPECTATIONS_BY_ERROR_TYPE = {
    "bool_parsing": "a boolean",
    "bool_type": "a boolean",
    "dict_type": "a JSON object",
    "enum": "{expected}",
    "finite_number": "a finite number",
    "float_parsing": "a number",
    "float_type": "a number",
    "greater_than": "greater than {gt}",
    "greater_than_equal": "at least {ge}",
    "int_from_float": "an integer",
    "int_parsing": "an integer",
    "int_parsing_size": "an integer with fewer digits",
    "int_type": "an integer",
    "less_than": "less than {lt}",
    "less_than_equal": "at most {le}",
    "list_type": "a list",
    "literal_error": "{expected}",
    "model_attributes_type": "a JSON object",
    "model_type": "a JSON object",
    "none_required": "null",
    "string_pattern_mismatch": "a string that matches '{pattern}'",
    "string_too_long": "a string of length at most {max_length}",
    "string_too_short": "a string of length at least {min_length}",
    "string_type": "a string",
    "string_unicode": "a valid Unicode string",
    "too_long": "of length at most {max_length}",
    "too_short": "of length at least {min_length}",
    "tuple_type": "a list",
}
# Segments of an error's `loc` that name a union member or a dict key, and not a field.
_NON_FIELD_SEGMENT = re.compile(r"int|float|str|bool|constrained-\w+|[a-z-]+\[.*\]|\[key\]")


def convert_validation_errors(errors: Sequence[ErrorDetails]) -> InvalidInputError:
    """Describe the first few invalid fields. The first one determines the error code."""
    errors_by_path: dict[str, list[ErrorDetails]] = {}
    for error in errors[:_MAX_EXAMINED_ERRORS]:
        errors_by_path.setdefault(_format_field_path(error["loc"]), []).append(error)
    # If one member of a union failed at a nested field, the other members' errors are irrelevant.
    paths = [path for path in errors_by_path if not _has_nested_path(path, list(errors_by_path))]

    sentences = [
        _describe_field_errors(path, errors_by_path[path]) for path in paths[:_MAX_REPORTED_FIELDS]
    ]
    if len(paths) > _MAX_REPORTED_FIELDS:
        sentences.append("Further errors are omitted.")
    return InvalidInputError(_choose_error_code(errors_by_path[paths[0]]), " ".join(sentences))


def _has_nested_path(parent_path: str, paths: list[str]) -> bool:
    return any(path.startswith((f"{parent_path}.", f"{parent_path}[")) for path in paths)


def _choose_error_code(errors: list[ErrorDetails]) -> str:
    for error in errors:
        if error["type"] in _CODES_BY_ERROR_TYPE:
            return _CODES_BY_ERROR_TYPE[error["type"]]
    return "invalid_request"


def _format_field_path(location: Sequence[str | int]) -> str:
    """Format `("body", "model", "hidden", 1)` as `model.hidden[1]`."""
    source = location[0] if location else "body"
    segments = location[1:] if source in ("body", *_PARAMETER_SOURCES) else location
    path = ""
    for segment in segments:
        if isinstance(segment, int):
            path += f"[{segment}]"
        elif not _NON_FIELD_SEGMENT.fullmatch(segment):
            path += f".{segment[:_MAX_KEY_LENGTH]}"
    path = path.removeprefix(".")
    if source in _PARAMETER_SOURCES:
        return f"{path} (in the {source})" if path else f"The {source}"
    return path or "The body"


def _describe_field_errors(path: str, errors: list[ErrorDetails]) -> str:
    """Describe one field. It has several errors if it is a union: one for each member."""
    for error in errors:
        match error["type"]:
            case "missing":
                return f"{path} is required."
            case "unknown_field":  # A custom error type, whose message Talweg writes.
                return f"{path}: {error['msg']}"
            case "value_error":
                return f"{path}: {error['ctx']['error']}"
    value = _format_value(errors[0]["input"])
    expectations = [
        _EXPECTATIONS_BY_ERROR_TYPE[error["type"]].format_map(error.get("ctx", {}))
        for error in errors
        if error["type"] in _EXPECTATIONS_BY_ERROR_TYPE
    ]
    if not expectations:
        return f"{path} is invalid ({errors[0]['msg']}), got {value}."
    return f"{path} must be {' or '.join(dict.fromkeys(expectations))}, got {value}."


def _format_value(value: object) -> str:
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    return reprlib.repr(value)
