"""Responses, events and examples conform to the OpenAPI document."""

import re
from typing import NamedTuple

import jsonschema_rs
import pytest

from benchmarks.harness.client import assert_success
from benchmarks.harness.samples import JOB_REQUEST

COMPARISON_REQUEST = {"job": JOB_REQUEST, "vary": {"batch_size": [1, 2]}}


class Operation(NamedTuple):
    method: str
    path: str
    definition: dict


@pytest.fixture(scope="module")
def document(api_client):
    return assert_success(api_client.get("/openapi.json"))


def iterate_operations(document):
    for path, definitions in document["paths"].items():
        for method, definition in definitions.items():
            yield Operation(method, path, definition)


def iterate_body_examples(document, definition):
    """Yield the media type and the value of each example of an operation's request body."""
    for media_type, content in definition.get("requestBody", {}).get("content", {}).items():
        schema = content["schema"]
        if "$ref" in schema:
            schema = document["components"]["schemas"][schema["$ref"].split("/")[-1]]
        examples = [content["example"]] if "example" in content else schema.get("examples", [])
        for example in examples:
            yield media_type, example


def validate_value(document, schema, value):
    jsonschema_rs.validate({**schema, "components": document["components"]}, value)


def validate_response(document, definition, response):
    body = assert_success(response)
    content = definition["responses"][str(response.status_code)]["content"]
    validate_value(document, content["application/json"]["schema"], body)


def test_operations_have_unique_ids_descriptions_and_problem_responses(document):
    definitions = [operation.definition for operation in iterate_operations(document)]
    assert len({definition["operationId"] for definition in definitions}) == len(definitions) > 30
    for definition in definitions:
        assert re.fullmatch("[a-z]+(_[a-z]+){1,4}", definition["operationId"])
        assert definition["description"]
        assert list(definition["responses"]["4XX"]["content"]) == ["application/problem+json"]


def test_request_examples_succeed_and_responses_match_schema(api_client, document):
    [(_, table)] = iterate_body_examples(document, document["paths"]["/v1/datasets"]["post"])
    dataset_id = api_client.upload_dataset(table)["id"]
    job = api_client.run_job({"dataset": dataset_id, "target": "sold", "validation": None})

    tested_operation_ids = set()
    for method, path, definition in iterate_operations(document):
        for media_type, example in iterate_body_examples(document, definition):
            url = path.format(name="binary_crossentropy", model=job["result"]["model_id"])
            body = {"json": example} if media_type == "application/json" else {"content": example}
            response = api_client.request(method, url, headers={"Content-Type": media_type}, **body)
            validate_response(document, definition, response)
            if response.status_code == 202:
                *_, end_event = api_client.stream_events(f"{response.headers['location']}/events")
                assert end_event.data["status"] == "succeeded"
            tested_operation_ids.add(definition["operationId"])
    expected_ids = {"compute_loss", "submit_job", "submit_comparison", "predict_rows"}
    assert tested_operation_ids >= expected_ids


@pytest.mark.parametrize(
    ("path", "body", "schema_name"),
    [
        ("/v1/jobs", JOB_REQUEST, "JobEvent"),
        ("/v1/comparisons", COMPARISON_REQUEST, "ComparisonEvent"),
    ],
)
def test_events_and_list_pages_match_schema(api_client, document, path, body, schema_name):
    schema = document["components"]["schemas"][schema_name]
    location = api_client.post(path, json=body).headers["location"]
    events = list(api_client.stream_events(f"{location}/events"))
    assert {event.name for event in events} == {"status", "progress", "curve", "end"}
    for event in events:
        validate_value(document, schema, {"event": event.name, "data": event.data})
    with pytest.raises(jsonschema_rs.ValidationError):
        validate_value(document, schema, {"event": "curve", "data": {"status": "queued"}})
    validate_response(document, document["paths"][path]["get"], api_client.get(path))
