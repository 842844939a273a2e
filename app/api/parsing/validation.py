"""Validates parsed request data, with the exception that FastAPI's own validation raises."""

from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError


def validate_document[T: BaseModel](
    document: Any, schema: type[T], *, strict: bool | None = None
) -> T:
    try:
        return schema.model_validate(document, strict=strict)
    except ValidationError as error:
        errors = [detail | {"loc": ("body", *detail["loc"])} for detail in error.errors()]
        raise RequestValidationError(errors) from None
