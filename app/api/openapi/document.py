"""The OpenAPI document: FastAPI's output, plus the errors and the security schemes."""

import json
from copy import deepcopy
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from app.api.errors import problems
from app.api.middleware.access_control import PUBLIC_PATHS
from app.api.openapi.operations import OpenApiObject

_COMPONENT_PREFIX = "#/components/schemas/"
_DESCRIPTION = """\
Computes losses of predictions, trains dense networks on tabular data as queued jobs with live loss
curves, and serves the trained models. Every error is an RFC 9457 problem with a stable `code`.
"""
_ERROR_DESCRIPTIONS = {
    "4XX": "Client error: 401 for the API key, 403 for the host or origin, 404 for an unknown "
    "resource, 409 for a state conflict, 413 for a size limit, 422 for invalid input, 429 for a "
    "full queue.",
    "503": "The database, the storage or the workers are unavailable. Retry the request.",
}
_SECURITY_SCHEMES = {
    "apiKey": {
        "type": "http",
        "scheme": "bearer",
        "description": "Required if TALWEG_API_KEY is set.",
    },
    "streamToken": {"type": "apiKey", "in": "query", "name": "token"},
}


def build_document(app: FastAPI) -> OpenApiObject:
    document = get_openapi(
        title="Talweg", version="v1", description=_DESCRIPTION, routes=app.routes
    )
    schemas = document["components"]["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]  # `Problem` replaces them.
    schemas["Problem"] = problems.Problem.model_json_schema()
    document["components"]["securitySchemes"] = _SECURITY_SCHEMES
    _move_definitions_to_components(document["paths"], schemas)

    for path, operations in document["paths"].items():
        for operation in operations.values():
            _add_error_responses(operation["responses"])
            for parameter in operation.get("parameters", ()):
                _limit_prefill_to_examples(parameter)
            security: list[OpenApiObject] = [{"apiKey": []}]
            success_content = operation["responses"].get("200", {}).get("content", {})
            if event_stream := success_content.get("text/event-stream"):
                _describe_event_stream(event_stream, operation["operationId"], schemas)
                security.append({"streamToken": []})
            if not app.state.settings.api_key:
                security.append({})  # Anonymous access.
            if not PUBLIC_PATHS.fullmatch(path):
                operation["security"] = security
    return document


def _add_error_responses(responses: OpenApiObject) -> None:
    responses.pop("422", None)
    content = {problems.MEDIA_TYPE: {"schema": {"$ref": f"{_COMPONENT_PREFIX}Problem"}}}
    for status, description in _ERROR_DESCRIPTIONS.items():
        responses[status] = {"description": description, "content": content}


def _limit_prefill_to_examples(parameter: OpenApiObject) -> None:
    """Stop Swagger UI from sending each default and a generated object as query parameters.

    The loss route rejects query parameters that accompany a JSON body.
    """
    if content := parameter.pop("content", None):
        parameter["schema"] = _wrap_in_json_string(content["application/json"]["schema"])
        # Swagger UI renders a string that has a `contentMediaType` as a file input.
        del parameter["schema"]["contentMediaType"]
        parameter["description"] = f"{parameter.get('description', '')} Written as JSON.".strip()
    schema = parameter["schema"]
    if examples := schema.get("examples"):
        parameter["example"] = examples[0]
    default = schema.pop("default", None)
    if default not in (None, [], {}):
        description = f"{parameter.get('description', '')} Default: `{json.dumps(default)}`."
        parameter["description"] = description.strip()


def _describe_event_stream(
    event_stream: OpenApiObject, operation_id: str, schemas: OpenApiObject
) -> None:
    """Describe each event's `data` as a string, as it is transmitted. The union of the parsed
    events becomes a component, such as `JobEvent`."""
    references = event_stream["schema"]["anyOf"]
    schemas[f"{operation_id.removeprefix('stream_').title()}Event"] = {"anyOf": references}
    wire_events = []
    for reference in references:
        event = deepcopy(schemas[reference["$ref"].removeprefix(_COMPONENT_PREFIX)])
        event["properties"]["data"] = _wrap_in_json_string(event["properties"]["data"])
        wire_events.append(event)
    event_stream["schema"] = {"anyOf": wire_events}


def _wrap_in_json_string(schema: OpenApiObject) -> OpenApiObject:
    return {"type": "string", "contentMediaType": "application/json", "contentSchema": schema}


def _move_definitions_to_components(node: Any, schemas: OpenApiObject) -> None:
    """Move the `$defs` of the schemas in `openapi_extra` to `schemas`, and update each `$ref`."""
    if isinstance(node, dict):
        for name, schema in node.pop("$defs", {}).items():
            _move_definitions_to_components(schemas.setdefault(name, schema), schemas)
        if isinstance(node.get("$ref"), str):
            node["$ref"] = node["$ref"].replace("#/$defs/", _COMPONENT_PREFIX)
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            _move_definitions_to_components(child, schemas)
