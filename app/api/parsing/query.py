"""Parses the text fields of a query string or a form, according to a pydantic schema."""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaValue
from starlette.datastructures import ImmutableMultiDict

from app.api.parsing.json_documents import parse_json
from app.api.parsing.validation import validate_document
from app.exceptions import InvalidInputError
from app.formatting import format_values

type TextFields = ImmutableMultiDict[str, str]
type FieldKind = Literal["scalar", "array", "object"]


class QueryField(NamedTuple):
    name: str
    kind: FieldKind
    description: str
    json_schema: JsonSchemaValue
    """Without the null alternative, which a query string cannot express."""


def list_query_fields(schema: type[BaseModel]) -> list[QueryField]:
    fields = []
    for name, json_schema in schema.model_json_schema()["properties"].items():
        description = json_schema.pop("description", "")
        if "anyOf" in json_schema:
            json_schema = json_schema["anyOf"][0]
        json_type = json_schema.get("type", "object")  # A `$ref` to a nested schema has no type.
        kind: FieldKind = json_type if json_type in ("array", "object") else "scalar"
        fields.append(QueryField(name, kind, description, json_schema))
    return fields


class QueryParser[Options: BaseModel]:
    """An array is a repeated field or one comma-separated value, and an object is JSON. Of a
    repeated scalar or object, the last value applies.

    Args:
        unsplit_arrays: Array fields whose items may contain commas, so they must be repeated.
        skips_empty_values: Whether an empty scalar or object counts as absent, as in HTML forms.
        keeps_json_error_codes: Whether a malformed object raises the error of a malformed JSON
            body, such as `invalid_json`, instead of `invalid_request`.
    """

    def __init__(
        self,
        schema: type[Options],
        *,
        unsplit_arrays: Collection[str] = (),
        skips_empty_values: bool = False,
        keeps_json_error_codes: bool = False,
    ) -> None:
        self.schema = schema
        self.field_kinds = {field.name: field.kind for field in list_query_fields(schema)}
        self._unsplit_arrays = unsplit_arrays
        self._skips_empty_values = skips_empty_values
        self._keeps_json_error_codes = keeps_json_error_codes

    def parse_fields(self, fields: TextFields) -> Options:
        return validate_document(self.decode_fields(fields), self.schema)

    def decode_fields(self, fields: TextFields) -> dict[str, Any]:
        """Return the unvalidated document. Scalars stay text, which validation converts."""
        document: dict[str, Any] = {}
        for name in fields:
            texts, kind = fields.getlist(name), self.field_kinds.get(name)
            if kind == "array":
                is_split = len(texts) == 1 and name not in self._unsplit_arrays
                document[name] = texts[0].split(",") if is_split else texts
                continue
            if self._skips_empty_values:
                texts = [text for text in texts if text]
            if texts:
                text = texts[-1]
                document[name] = self._decode_object(name, text) if kind == "object" else text
        return document

    def _decode_object(self, name: str, text: str) -> Any:
        if self._keeps_json_error_codes and text.startswith("{"):
            return parse_json(text.encode())
        return decode_json_field(name, text, expected='a JSON object, {"key": value}')


def decode_json_field(name: str, text: str, expected: str) -> Any:
    try:
        return parse_json(text.encode())
    except InvalidInputError:
        raise InvalidInputError(
            "invalid_request",
            f"The option `{name}` must be {expected}, got {format_values([text])}.",
        ) from None
