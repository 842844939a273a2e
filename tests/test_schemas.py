"""The base types of JSON documents."""

import importlib
import pkgutil
from typing import Annotated, NotRequired

import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

import app
from app.schemas import (
    FailFastDict,
    FailFastList,
    ResponseDict,
    Schema,
    StoredSchema,
    document_as,
    stored_as,
)

# Request bodies, query parameters, and the manifest of an imported model file.
UNTRUSTED_SCHEMA_SUFFIXES = ("Request", "Options", "Query", "Manifest")


def iterate_subclasses(base):
    for subclass in base.__subclasses__():
        yield subclass
        yield from iterate_subclasses(subclass)


def find_untrusted_schemas():
    for module in pkgutil.walk_packages(app.__path__, "app."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    return {
        schema
        for schema in iterate_subclasses(Schema)
        if schema.__module__.startswith("app.")  # other tests define schemas too
        and schema.__name__.endswith(UNTRUSTED_SCHEMA_SUFFIXES)
    }


def iterate_fields_without_fail_fast(node, field_path=""):
    """Yield `Model.field` for each list or dict in a core schema that reports all its errors."""
    if isinstance(node, list | tuple):
        for child in node:
            yield from iterate_fields_without_fail_fast(child, field_path)
    elif isinstance(node, dict):
        if node.get("type") in ("list", "dict") and not node.get("fail_fast"):
            yield field_path
        if node.get("type") == "model-fields":
            for name, field in node["fields"].items():
                yield from iterate_fields_without_fail_fast(field, f"{node['model_name']}.{name}")
        else:
            yield from iterate_fields_without_fail_fast(list(node.values()), field_path)


@pytest.mark.slow
def test_all_collections_in_untrusted_schemas_fail_fast():
    schemas = find_untrusted_schemas()
    schema_names = {schema.__name__ for schema in schemas}
    assert schema_names >= {"JobRequest", "ComparisonRequest", "LossRequest", "Manifest"}
    core_schemas = [TypeAdapter(schema).core_schema for schema in schemas]
    assert sorted(set(iterate_fields_without_fail_fast(core_schemas))) == []


def test_fail_fast_check_detects_nested_plain_list():
    class Matrix(Schema):
        rows: FailFastList[list[float]] | None

    assert list(iterate_fields_without_fail_fast(TypeAdapter(Matrix).core_schema)) == [
        "Matrix.rows"
    ]


@pytest.mark.parametrize(
    "document",
    [
        {"rows": [["x"] * 100] * 100},
        {"weights": {str(index): "x" for index in range(100)}},
        {f"unknown_{index}": 0 for index in range(100)},
    ],
    ids=["list", "dict", "unknown_fields"],
)
def test_many_invalid_items_produce_one_error(document):
    class Collections(Schema):
        rows: FailFastList[FailFastList[float]] = []
        weights: FailFastDict[float] = {}

    with pytest.raises(ValidationError) as raised:
        Collections.model_validate(document)
    assert raised.value.error_count() == 1


def test_stored_schema_reads_and_writes_stored_key():
    class Record(StoredSchema):
        row_count: Annotated[int, stored_as("rows")]

    record = Record.model_validate({"rows": 3})
    assert record == Record(row_count=3)
    assert record.model_dump() == {"rows": 3}


def test_response_dict_documents_array_as_its_json_type():
    class Report(ResponseDict):
        value: float
        losses: NotRequired[Annotated[np.ndarray, document_as(list[float])]]

    json_schema = TypeAdapter(Report).json_schema()
    assert json_schema["required"] == ["value"]
    assert json_schema["additionalProperties"] is False
    assert json_schema["properties"]["losses"]["items"] == {"type": "number"}
