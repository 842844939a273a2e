"""The route class of all routers: it parses JSON bodies and rejects unknown query parameters."""

from collections.abc import Callable, Coroutine, Iterator
from typing import Any, cast, override
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.datastructures import MutableHeaders, QueryParams

from app.api.admission import run_admitted
from app.api.parsing.bodies import RequestBody
from app.api.parsing.job_bodies import compute_fingerprint, parse_request
from app.exceptions import InvalidInputError
from app.formatting import suggest_name

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

# Up to this size, parsing takes less time than a switch to a thread.
_MAX_EVENT_LOOP_BODY_BYTES = 2**14


def create_router(tag: str) -> APIRouter:
    """Return a router whose operation ids are the names of its endpoint functions."""
    return APIRouter(
        tags=[tag], route_class=_StrictRoute, generate_unique_id_function=lambda route: route.name
    )


def remove_cache_buster(request: Request) -> None:
    """Remove the query parameter `_`, which browser libraries add to bypass caches."""
    parameters = QueryParams(request.scope["query_string"]).multi_items()
    remaining_parameters = [(name, value) for name, value in parameters if name != "_"]
    request.scope["query_string"] = urlencode(remaining_parameters).encode()


class _StrictRoute(APIRoute):
    @override
    def get_route_handler(self) -> Handler:
        handler = super().get_route_handler()
        if self.body_field:
            schema = cast(type[BaseModel], self.body_field.field_info.annotation)
            handler = _add_body_parsing(handler, schema)
        if self.path.startswith("/v1/"):  # Probes and scrapers may add arbitrary parameters.
            handler = _add_query_check(handler, self._list_query_parameters())
        return handler

    def _list_query_parameters(self) -> list[str]:
        names = list(_iterate_declared_parameters(self.dependant))
        for parameter in (self.openapi_extra or {}).get("parameters", []):
            if parameter["in"] == "query":
                names.append(parameter["name"])
        if self.path.endswith("/events"):
            names.append("token")  # ApiKeyMiddleware reads it.
        return names


def _iterate_declared_parameters(dependant: Dependant) -> Iterator[str]:
    """Yield the query parameters of an endpoint and its dependencies, and expand query models."""
    for field in dependant.query_params:
        yield from getattr(field.field_info.annotation, "model_fields", [field.alias])
    for dependency in dependant.dependencies:
        yield from _iterate_declared_parameters(dependency)


def _add_query_check(handler: Handler, known_names: list[str]) -> Handler:
    async def handle_request(request: Request) -> Response:
        if request.scope["query_string"]:
            remove_cache_buster(request)
            for name in request.query_params:
                if name not in known_names:
                    hint = suggest_name(name, known_names)
                    detail = f"Unknown query parameter '{name[:100]}'. {hint}"
                    raise InvalidInputError("unknown_field", detail)
        return await handler(request)

    return handle_request


class _ParsedRequest(Request):
    """Passes FastAPI a body that is already validated."""

    document: BaseModel | None = None

    @override
    async def body(self) -> bytes:
        return b"" if self.document is None else b"{}"  # FastAPI only tests whether it is empty.

    @override
    async def json(self) -> Any:
        return self.document


def _add_body_parsing(handler: Handler, schema: type[BaseModel]) -> Handler:
    """Parse the body under Talweg's limits, and outside the event loop if it is large."""

    async def handle_request(request: Request) -> Response:
        # `curl -d` labels JSON as a form. HostOriginMiddleware rejects cross-site forms.
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        parsed_request = _ParsedRequest(request.scope, request.receive)

        def parse_body() -> None:
            content = body.read_bytes()
            if request.headers.get("idempotency-key"):
                parsed_request.state.body_fingerprint = compute_fingerprint(content)
            parsed_request.document = parse_request(content, schema)

        async with RequestBody() as body:
            await body.receive(request, json_media_type="application/json")
            if body.size_bytes > _MAX_EVENT_LOOP_BODY_BYTES:
                await run_admitted(parse_body, body.size_bytes)
            elif body.size_bytes:
                parse_body()
        return await handler(parsed_request)

    return handle_request
