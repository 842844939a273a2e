"""The routes' dependencies. All are `async`, so FastAPI resolves them without a thread."""

import re
from typing import Annotated

from fastapi import Depends, Header, Request

from app.api.auth import StreamTokenSigner
from app.api.streaming.broadcaster import JobBroadcaster
from app.services.alerts import AlertService
from app.services.aliases import AliasService
from app.services.comparisons import ComparisonService
from app.services.container import ServiceContainer
from app.services.datasets import DatasetService
from app.services.drift import DriftService
from app.services.evaluation import EvaluationService
from app.services.feeds import FeedService
from app.services.health import HealthService
from app.services.jobs import IdempotencyKey, JobService
from app.services.losses import DatasetLossService
from app.services.models import ModelService
from app.services.monitors import MonitorService
from app.services.prediction import PredictionService


def _get_services(request: Request) -> ServiceContainer:
    services: ServiceContainer = request.app.state.services
    return services


def get_dataset_loss_service(request: Request) -> DatasetLossService:
    """For the loss route, which bypasses dependency resolution."""
    return _get_services(request).dataset_losses


async def _get_dataset_service(request: Request) -> DatasetService:
    return _get_services(request).datasets


async def _get_model_service(request: Request) -> ModelService:
    return _get_services(request).models


async def _get_alias_service(request: Request) -> AliasService:
    return _get_services(request).aliases


async def _get_prediction_service(request: Request) -> PredictionService:
    return _get_services(request).prediction


async def _get_evaluation_service(request: Request) -> EvaluationService:
    return _get_services(request).evaluation


async def _get_drift_service(request: Request) -> DriftService:
    return _get_services(request).drift


async def _get_alert_service(request: Request) -> AlertService:
    return _get_services(request).alerts


async def _get_feed_service(request: Request) -> FeedService:
    return _get_services(request).feeds


async def _get_monitor_service(request: Request) -> MonitorService:
    return _get_services(request).monitors


async def _get_job_service(request: Request) -> JobService:
    return _get_services(request).jobs


async def _get_comparison_service(request: Request) -> ComparisonService:
    return _get_services(request).comparisons


async def _get_health_service(request: Request) -> HealthService:
    return _get_services(request).health


async def _get_broadcaster(request: Request) -> JobBroadcaster:
    broadcaster: JobBroadcaster = request.app.state.broadcaster
    return broadcaster


async def _get_token_signer(request: Request) -> StreamTokenSigner:
    signer: StreamTokenSigner = request.app.state.token_signer
    return signer


async def _get_key_name(request: Request) -> str | None:
    """Return the name of the key that authenticated the request, or None if none is required."""
    return "TALWEG_API_KEY" if _get_services(request).settings.api_key else None


async def _parse_idempotency_key(
    request: Request,
    idempotency_key: Annotated[
        str | None,
        Header(
            max_length=255,
            description="A retry with the same key and body returns the original resource.",
        ),
    ] = None,
) -> IdempotencyKey | None:
    if not idempotency_key:
        return None
    # The IETF draft specifies a quoted string (RFC 8941), but most clients send the key unquoted.
    if match := re.fullmatch(r'"(.+)"', idempotency_key):
        idempotency_key = re.sub(r'\\(["\\])', r"\1", match[1])
    # `app.api.routing` sets the fingerprint, unless the body is empty.
    return IdempotencyKey(idempotency_key, getattr(request.state, "body_fingerprint", ""))


DatasetServiceDep = Annotated[DatasetService, Depends(_get_dataset_service)]
ModelServiceDep = Annotated[ModelService, Depends(_get_model_service)]
AliasServiceDep = Annotated[AliasService, Depends(_get_alias_service)]
PredictionServiceDep = Annotated[PredictionService, Depends(_get_prediction_service)]
EvaluationServiceDep = Annotated[EvaluationService, Depends(_get_evaluation_service)]
DriftServiceDep = Annotated[DriftService, Depends(_get_drift_service)]
AlertServiceDep = Annotated[AlertService, Depends(_get_alert_service)]
FeedServiceDep = Annotated[FeedService, Depends(_get_feed_service)]
MonitorServiceDep = Annotated[MonitorService, Depends(_get_monitor_service)]
JobServiceDep = Annotated[JobService, Depends(_get_job_service)]
ComparisonServiceDep = Annotated[ComparisonService, Depends(_get_comparison_service)]
HealthServiceDep = Annotated[HealthService, Depends(_get_health_service)]
BroadcasterDep = Annotated[JobBroadcaster, Depends(_get_broadcaster)]
TokenSignerDep = Annotated[StreamTokenSigner, Depends(_get_token_signer)]
KeyNameDep = Annotated[str | None, Depends(_get_key_name)]
IdempotencyKeyDep = Annotated[IdempotencyKey | None, Depends(_parse_idempotency_key)]
