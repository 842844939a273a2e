"""Base types of the JSON documents that Talweg reads and writes."""

from functools import cache
from typing import Annotated, Any, TypedDict, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    FailFast,
    Field,
    GetPydanticSchema,
    model_validator,
    with_config,
)
from pydantic_core import PydanticCustomError

from app.formatting import suggest_name

_T = TypeVar("_T")

# Collections in untrusted input stop validating at their first invalid item: a million errors take
# about a gigabyte. These are not `type` statements, which would become OpenAPI components.
FailFastList = Annotated[list[_T], FailFast()]
FailFastDict = Annotated[dict[str, _T], FailFast()]


class Schema(BaseModel):
    """A validated document. Rejects unknown fields, NaN and infinities."""

    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, serialize_by_alias=True
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_field(cls, data: Any) -> Any:
        """Report only the first unknown key, with the most similar field name."""
        if isinstance(data, dict):
            accepted_keys = _get_accepted_keys(cls)
            for key in data:
                if key not in accepted_keys:
                    raise PydanticCustomError(
                        "unknown_field",
                        "Unknown field '{name}'. {hint}",
                        {"name": key, "hint": suggest_name(str(key), accepted_keys)},
                    )
        return data


@cache
def _get_accepted_keys(schema: type[BaseModel]) -> dict[str, None]:
    """Return the keys that `schema` accepts, as an ordered set."""
    keys = []
    for name, field in schema.model_fields.items():
        alias = field.validation_alias
        keys.append(alias if isinstance(alias, str) else name)
        if schema.model_config.get("validate_by_name"):
            keys.append(name)
    return dict.fromkeys(keys)


class StoredSchema(Schema):
    """A stored document, whose fields may have keys that differ from their names."""

    model_config = ConfigDict(validate_by_name=True)


def stored_as(key: str) -> Any:
    """Return `Annotated` metadata that sets the stored key of a field of a `StoredSchema`."""
    return Field(validation_alias=key, serialization_alias=key)


def omit_if_none() -> Any:
    """Declare a field that defaults to None, and is then omitted from the serialized document."""
    return Field(default=None, exclude_if=lambda value: value is None)


@with_config(ConfigDict(extra="forbid", use_attribute_docstrings=True))
class ResponseDict(TypedDict):
    """A response that is too large to validate or copy.

    mypy checks the code that builds it, pydantic derives its OpenAPI schema, and orjson serializes
    it directly. A subclass does not inherit attribute docstrings, so a base class describes its
    keys with `Annotated[..., Field(description=...)]`.
    """


def document_as(json_type: Any) -> GetPydanticSchema:
    """Annotate a value, such as an array or stored JSON, that serializes as `json_type`."""
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(json_type))


class Note(Schema):
    """A warning or an error in a response."""

    code: str
    detail: str
