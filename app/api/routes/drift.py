"""Compares unlabelled rows with a model's training data.

The route loads the model before it parses the request, so an unknown model is always a 404.
"""

from fastapi import Request, Response

from app.api.admission import run_admitted
from app.api.dependencies import DriftServiceDep
from app.api.openapi.operations import describe_model_request
from app.api.parsing.model_requests import ModelRequestParser
from app.api.responses import create_schema_response
from app.api.routing import create_router
from app.api.schemas.models import ModelName
from app.learning.drift.schemas import DriftOptions, DriftReport

router = create_router("Models")

_DRIFT_PARSER = ModelRequestParser(DriftOptions)


@router.post(
    "/v1/models/{model}/drift",
    response_model=DriftReport,
    openapi_extra=describe_model_request(DriftOptions),
)
async def measure_drift(model: ModelName, request: Request, service: DriftServiceDep) -> Response:
    """Compare unlabelled rows with the training data, and rank the columns by their impact."""

    def handle_payload() -> Response:
        loaded_model = service.load_model(model)
        source, _ = _DRIFT_PARSER.parse_payload(payload, request.query_params)
        return create_schema_response(service.measure_drift(loaded_model, source))

    async with _DRIFT_PARSER.receive_payload(request) as payload:
        return await run_admitted(handle_payload, payload.size_bytes)
