"""Receives an uploaded file with its read options, for datasets, models and losses."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import BinaryIO

from fastapi import Request
from starlette.datastructures import FormData, ImmutableMultiDict, UploadFile

from app.api.parsing.bodies import RequestBody, get_media_type, receive_form
from app.api.parsing.query import QueryParser, TextFields
from app.exceptions import InvalidInputError
from app.formatting import format_values, suggest_name
from app.services.table_sources import TableFile
from app.tables.formats import ReadOptions

FORM_MEDIA_TYPE = "multipart/form-data"

_READ_OPTIONS_PARSER = QueryParser(ReadOptions, unsplit_arrays=["missing"], skips_empty_values=True)


@dataclass(frozen=True)
class Upload:
    table_file: TableFile
    size_bytes: int
    filename: str | None
    route_fields: TextFields
    """The fields of the query string and the form that are not read options."""


@asynccontextmanager
async def receive_upload(
    request: Request, route_field_names: Collection[str] = ()
) -> AsyncIterator[Upload]:
    """Receive the field `file` of a form, or else the whole body as the file."""
    if get_media_type(request) != FORM_MEDIA_TYPE:
        async with RequestBody() as body:
            await body.receive(request)
            yield convert_body_to_upload(request, body, route_field_names)
        return
    async with receive_form(request) as form:
        part = _get_file_part(form)
        fields = request.query_params.multi_items()
        fields += [(name, value) for name, value in form.multi_items() if isinstance(value, str)]
        yield _create_upload(part.file, part.size or 0, part.filename, fields, route_field_names)


def convert_body_to_upload(
    request: Request, body: RequestBody, route_field_names: Collection[str]
) -> Upload:
    """Return a received `body` as a file, with the options of the query string."""
    fields = request.query_params.multi_items()
    return _create_upload(body.file, body.size_bytes, None, fields, route_field_names)


def _create_upload(
    file: BinaryIO,
    size_bytes: int,
    filename: str | None,
    fields: list[tuple[str, str]],
    route_field_names: Collection[str],
) -> Upload:
    route_fields, read_fields = [], []
    for name, text in fields:
        if name in route_field_names:
            route_fields.append((name, text))
        elif name in _READ_OPTIONS_PARSER.field_kinds:
            read_fields.append((name, text))
        else:
            hint = suggest_name(name, [*route_field_names, *_READ_OPTIONS_PARSER.field_kinds])
            raise InvalidInputError(
                "unknown_field", f"Unknown option {format_values([name])}. {hint}"
            )
    read_options = _READ_OPTIONS_PARSER.parse_fields(ImmutableMultiDict(read_fields))
    return Upload(
        TableFile(file, read_options), size_bytes, filename, ImmutableMultiDict(route_fields)
    )


def _get_file_part(form: FormData) -> UploadFile:
    names = [name for name, value in form.multi_items() if isinstance(value, UploadFile)]
    if names != ["file"]:
        actual = f"files in {format_values(names)}" if names else "no file"
        raise InvalidInputError(
            "missing_file",
            f"The form must have one file, in the field 'file', but has {actual}. "
            "With curl, use -F file=@table.csv.",
        )
    return next(value for value in form.getlist("file") if isinstance(value, UploadFile))
