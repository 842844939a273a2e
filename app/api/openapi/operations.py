"""The parameters and bodies of routes that parse their own requests, for `openapi_extra`."""

from typing import Any

from pydantic import BaseModel, TypeAdapter

from app.api.parsing.query import list_query_fields
from app.api.schemas.datasets import DatasetOptions
from app.api.schemas.losses import LossDatasetRequest, LossRequest
from app.core.losses.registry import LOSSES_BY_ANY_NAME
from app.learning.scoring.zero_one import ZERO_ONE
from app.services.loss_files import LossFileOptions
from app.tables.formats import ReadOptions

type OpenApiObject = dict[str, Any]

_BINARY_SCHEMA = {"type": "string", "format": "binary"}
_FORM_CONTENT = {
    "multipart/form-data": {
        "schema": {"type": "object", "properties": {"file": _BINARY_SCHEMA}, "required": ["file"]}
    }
}
ZIP_CONTENT = {"application/zip": {"schema": _BINARY_SCHEMA}}

_TABLE_EXAMPLE = "price,size,sold\n19.9,S,yes\n25.5,M,no\n31,L,yes\n12,S,no\n"
_LOSS_FILE_EXAMPLE = "y_true,y_pred\n1,0.9\n0,0.2\n"
_ROWS_EXAMPLE = {
    "rows": [{"price": 20, "size": "M", "sold": "no"}, {"price": 30, "size": "L", "sold": "yes"}]
}
_TABLE_SOURCE_PROPERTIES = {
    "rows": {
        "type": "array",
        "items": {"type": "object"},
        "description": "One object per row. Columns are matched by name.",
    },
    "x": {"type": "array", "items": {}, "description": "One list of values per row."},
    "y": {"type": "array", "items": {}, "description": "The labels of the rows of `x`."},
    "dataset": {"type": "string", "description": "The id of an uploaded dataset."},
}
_LOSS_NAME_PARAMETER = {
    "name": "name",
    "in": "path",
    "required": True,
    "description": "The name or an alias of the loss.",
    "schema": {
        "type": "string",
        "enum": [*LOSSES_BY_ANY_NAME, ZERO_ONE.name, *ZERO_ONE.aliases],
        "examples": ["binary_crossentropy"],
    },
}


def build_query_parameters(*schemas: type[BaseModel]) -> list[OpenApiObject]:
    """Describe the fields of `schemas` as `QueryParser` reads them."""
    parameters = []
    for schema in schemas:
        for field in list_query_fields(schema):
            value: OpenApiObject = {"schema": field.json_schema}
            if field.kind == "object":
                value = {"content": {"application/json": value}}
            parameters.append(
                {"name": field.name, "in": "query", "description": field.description, **value}
            )
    return parameters


def describe_dataset_upload() -> OpenApiObject:
    return {
        "parameters": build_query_parameters(DatasetOptions, ReadOptions),
        "requestBody": {
            "required": True,
            "description": "CSV, TSV, xlsx, Parquet, Arrow, JSON Lines or `.npz`, optionally "
            "gzipped. The query parameters may also be sent as form fields.",
            "content": _build_file_content(_TABLE_EXAMPLE),
        },
    }


def describe_model_upload() -> OpenApiObject:
    return {"requestBody": {"required": True, "content": _FORM_CONTENT | ZIP_CONTENT}}


def describe_model_request(options_schema: type[BaseModel]) -> OpenApiObject:
    body_schema = options_schema.model_json_schema()
    body_schema["properties"] = _TABLE_SOURCE_PROPERTIES | body_schema["properties"]
    body_schema["examples"] = [_ROWS_EXAMPLE]
    return {
        "parameters": build_query_parameters(options_schema, ReadOptions),
        "requestBody": {
            "required": True,
            "description": "JSON with the options and one of `rows`, `x` or `dataset`; or a file, "
            "which is parsed in the format of the training file.",
            "content": {
                "application/json": {"schema": body_schema},
                **_build_file_content(_TABLE_EXAMPLE),
            },
        },
    }


def describe_monitor_rows(columns_schema: type[BaseModel], row: dict[str, Any]) -> OpenApiObject:
    """`row` is an example."""
    body_schema = columns_schema.model_json_schema()
    body_schema["properties"]["rows"] = _TABLE_SOURCE_PROPERTIES["rows"]
    body_schema |= {"required": ["rows"], "examples": [{"rows": [row]}]}
    csv_example = f"{','.join(row)}\n{','.join(map(str, row.values()))}\n"
    return {
        "parameters": build_query_parameters(columns_schema, ReadOptions),
        "requestBody": {
            "required": True,
            "description": "JSON with `rows`, or a file in any format that a dataset can have.",
            "content": {
                "application/json": {"schema": body_schema},
                **_build_file_content(csv_example),
            },
        },
    }


def describe_loss_request() -> OpenApiObject:
    body_schema = TypeAdapter(LossRequest | LossDatasetRequest).json_schema()
    body_schema["examples"] = body_schema["$defs"]["LossRequest"]["examples"]
    return {
        "parameters": [_LOSS_NAME_PARAMETER, *build_query_parameters(LossFileOptions, ReadOptions)],
        "requestBody": {
            "required": True,
            "description": "JSON with the options, and arrays or a `dataset`; or a file (CSV, "
            "xlsx, Parquet, Arrow, JSON Lines, `.npz`), with the options and columns in the query.",
            "content": {
                "application/json": {"schema": body_schema},
                **_build_file_content(_LOSS_FILE_EXAMPLE),
            },
        },
    }


def _build_file_content(csv_example: str) -> OpenApiObject:
    return {
        **_FORM_CONTENT,
        "text/csv": {"schema": {"type": "string"}, "example": csv_example},
        "application/octet-stream": {"schema": _BINARY_SCHEMA},
    }
