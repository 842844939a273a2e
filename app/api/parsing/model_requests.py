"""Parses a request that applies a model to a table: JSON rows, a stored dataset or a file."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Request
from pydantic import BaseModel

from app.api.parsing.bodies import RequestBody, get_media_type
from app.api.parsing.bulk_rows import parse_bulk_body
from app.api.parsing.json_documents import parse_json
from app.api.parsing.query import QueryParser, TextFields
from app.api.parsing.uploads import (
    FORM_MEDIA_TYPE,
    Upload,
    convert_body_to_upload,
    receive_upload,
)
from app.api.parsing.validation import validate_document
from app.exceptions import InvalidInputError
from app.formatting import format_values, suggest_name
from app.services.table_sources import DatasetReference, JsonArrays, JsonRows, TableSource

_SOURCE_FIELD_NAMES = ("rows", "x", "y", "dataset")
_JSON_TYPE_NAMES: dict[type, str] = {list: "a list", str: "a string", dict: "an object"}


class ModelRequestParser[Options: BaseModel]:
    """Parses a table source, and the options of `schema` from the query, the form or the JSON."""

    def __init__(self, schema: type[Options]) -> None:
        self._schema = schema
        self._query_parser = QueryParser(schema, keeps_json_error_codes=True)
        self._option_names = list(schema.model_fields)

    def parse_query(self, query: TextFields) -> Options:
        return self._query_parser.parse_fields(query)

    @asynccontextmanager
    async def receive_payload(self, request: Request) -> AsyncIterator[RequestBody | Upload]:
        """Receive a JSON body or a file, for `parse_payload`."""
        media_type = get_media_type(request)
        if media_type == FORM_MEDIA_TYPE:
            async with receive_upload(request, self._option_names) as upload:
                yield upload
            return
        async with RequestBody() as body:
            await body.receive(request, json_media_type=media_type)
            if body.is_json(media_type):
                yield body
            else:
                yield convert_body_to_upload(request, body, self._option_names)

    def parse_payload(
        self, payload: RequestBody | Upload, query: TextFields
    ) -> tuple[TableSource, Options]:
        """Blocks. Options in a JSON body override those in `query`."""
        if isinstance(payload, Upload):
            return payload.table_file, self.parse_query(payload.route_fields)
        query_options = self._query_parser.decode_fields(query)
        source, body_options = self._parse_json_body(payload.read_bytes())
        return source, validate_document(query_options | body_options, self._schema)

    def _parse_json_body(self, body: bytes) -> tuple[TableSource, dict[str, Any]]:
        """Return the table source and the unvalidated options."""
        bulk_body = parse_bulk_body(body)
        document = bulk_body.other_fields if bulk_body else parse_json(body)
        if not isinstance(document, dict):
            raise _create_source_error(f"is {_describe_json_type(document)}")
        if unknown_names := document.keys() - _SOURCE_FIELD_NAMES - set(self._option_names):
            name = min(unknown_names)
            hint = suggest_name(name, [*_SOURCE_FIELD_NAMES, *self._option_names])
            raise InvalidInputError(
                "unknown_field", f"Unknown field {format_values([name])}. {hint}"
            )

        source_fields = {}
        for name in _SOURCE_FIELD_NAMES:
            if (value := document.pop(name, None)) is not None:
                source_fields[name] = value
        if bulk_body is None:
            return _create_source(source_fields), document
        if source_fields:
            raise _create_source_error(f"has `{min(source_fields)}` in addition to its rows")
        return bulk_body.source, document


def _create_source(fields: dict[str, Any]) -> TableSource:
    match fields:
        case {"rows": list(rows)} if len(fields) == 1:
            return JsonRows(rows)
        case {"x": list(x)} if len(fields) == 1:
            return JsonArrays(x, None)
        case {"x": list(x), "y": list(y)} if len(fields) == 2:
            return JsonArrays(x, y)
        case {"dataset": str(dataset_id)} if len(fields) == 1:
            return DatasetReference(dataset_id)
    descriptions = [f"`{name}` as {_describe_json_type(value)}" for name, value in fields.items()]
    raise _create_source_error(f"has {' and '.join(descriptions) or 'no rows'}")


def _describe_json_type(value: object) -> str:
    return _JSON_TYPE_NAMES.get(type(value), "a scalar")


def _create_source_error(cause: str) -> InvalidInputError:
    return InvalidInputError(
        "invalid_source",
        f'The body {cause}. Send one of {{"rows": [{{"column": value}}]}}, {{"x": [[...]]}} or '
        '{"dataset": "<id>"}, or a file.',
    )
