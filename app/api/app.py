"""Assembles the FastAPI application from its routes and middleware."""

from functools import cache, partial

from fastapi import FastAPI
from fastapi.middleware import Middleware
from fastapi.middleware.cors import CORSMiddleware
from starlette.routing import BaseRoute

from app.api.admission import AdmissionMiddleware
from app.api.auth import StreamTokenSigner
from app.api.errors.handlers import EXCEPTION_HANDLERS
from app.api.middleware.access_control import ApiKeyMiddleware, HostOriginMiddleware
from app.api.middleware.request_logging import RequestLoggingMiddleware
from app.api.middleware.unhandled_errors import UnhandledErrorMiddleware
from app.api.openapi.document import build_document
from app.api.routes import (
    advice,
    aliases,
    comparisons,
    datasets,
    drift,
    evaluation,
    events,
    health,
    jobs,
    losses,
    metrics,
    models,
    monitors,
    prediction,
    static,
    tokens,
    workers,
)
from app.api.streaming.broadcaster import JobBroadcaster
from app.learning.training.warm_up import warm_up_training
from app.monitoring.id_index import warm_up_hashing
from app.services.container import ServiceContainer

# In the order of matching, and of the OpenAPI document.
_ROUTE_MODULES = [
    losses,
    advice,
    datasets,
    jobs,
    events,
    comparisons,
    prediction,
    evaluation,
    drift,
    models,
    aliases,
    monitors,
    workers,
    tokens,
    health,
    metrics,
]


def warm_up_routes() -> None:
    """Compile or load the kernels that the routes use, so that no request waits for them."""
    losses.warm_up_loss_route()
    warm_up_training()
    warm_up_hashing()


def create_app(services: ServiceContainer) -> FastAPI:
    settings = services.settings
    token_signer = StreamTokenSigner(settings.api_key, settings.stream_token_seconds)
    app = FastAPI(
        routes=_list_routes(),
        middleware=_list_middleware(services, token_signer),
        exception_handlers=EXCEPTION_HANDLERS,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        redirect_slashes=False,
        docs_url=None,
        redoc_url=None,
    )
    app.state.services = services
    app.state.settings = settings
    app.state.token_signer = token_signer
    app.state.broadcaster = JobBroadcaster(services.jobs)
    app.openapi = cache(partial(build_document, app))  # type: ignore[method-assign]
    return app


def _list_routes() -> list[BaseRoute]:
    """Return one flat list, which is matched faster than included routers."""
    routes: list[BaseRoute] = []
    for module in _ROUTE_MODULES:
        routes += module.router.routes
    return [*routes, *static.ROUTES]


def _list_middleware(
    services: ServiceContainer, token_signer: StreamTokenSigner
) -> list[Middleware]:
    """Return the middleware, outermost first. Only responses from inside CORS get its headers."""
    settings = services.settings
    middleware = [Middleware(RequestLoggingMiddleware), Middleware(HostOriginMiddleware, settings)]
    if settings.cors_origins:
        middleware.append(
            Middleware(
                CORSMiddleware,
                allow_origins=settings.cors_origins,
                allow_methods=["*"],
                allow_headers=["*"],
                allow_private_network=True,
                expose_headers=["*"],
            )
        )
    if settings.api_key:
        middleware.append(Middleware(ApiKeyMiddleware, settings.api_key, token_signer))
    middleware.append(Middleware(UnhandledErrorMiddleware))
    middleware.append(Middleware(AdmissionMiddleware, services.caches))
    return middleware
