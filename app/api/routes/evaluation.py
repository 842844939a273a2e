"""Scores a model on labelled rows: evaluation and permutation importance.

Each route loads the model before it parses the request, so an unknown model is always a 404.
"""

from fastapi import Request, Response

from app.api.admission import admitted, run_admitted
from app.api.dependencies import EvaluationServiceDep
from app.api.openapi.operations import build_query_parameters, describe_model_request
from app.api.parsing.model_requests import ModelRequestParser
from app.api.responses import create_json_response, create_schema_response
from app.api.routing import create_router
from app.api.schemas.models import ModelName
from app.learning.evaluation.evaluate import Evaluation, EvaluationOptions
from app.learning.evaluation.importance import Importance, ImportanceOptions

router = create_router("Models")

_EVALUATION_PARSER = ModelRequestParser(EvaluationOptions)
_IMPORTANCE_PARSER = ModelRequestParser(ImportanceOptions)


@router.post(
    "/v1/models/{model}/evaluate",
    response_model=Evaluation,
    openapi_extra=describe_model_request(EvaluationOptions),
)
async def evaluate_model(
    model: ModelName, request: Request, service: EvaluationServiceDep
) -> Response:
    """Compute the model's loss on labelled rows, with the baseline, the worst rows and metrics."""

    def handle_payload() -> Response:
        loaded_model = service.load_model(model)
        source, options = _EVALUATION_PARSER.parse_payload(payload, request.query_params)
        return create_json_response(service.evaluate_model(loaded_model, source, options))

    async with _EVALUATION_PARSER.receive_payload(request) as payload:
        return await run_admitted(handle_payload, payload.size_bytes)


@router.get(
    "/v1/models/{model}/evaluate",
    response_model=Evaluation,
    openapi_extra={"parameters": build_query_parameters(EvaluationOptions)},
)
@admitted
def evaluate_on_held_out_rows(
    model: ModelName, request: Request, service: EvaluationServiceDep
) -> Response:
    """Evaluate the model on the validation rows of its job, or else on its training rows."""
    loaded_model = service.load_model(model)
    options = _EVALUATION_PARSER.parse_query(request.query_params)
    return create_json_response(service.evaluate_model(loaded_model, None, options))


@router.post(
    "/v1/models/{model}/importance",
    response_model=Importance,
    openapi_extra=describe_model_request(ImportanceOptions),
)
async def measure_column_importance(
    model: ModelName, request: Request, service: EvaluationServiceDep
) -> Response:
    """Measure the increase of the loss on labelled rows when each column is shuffled."""

    def handle_payload() -> Response:
        loaded_model = service.load_model(model)
        source, options = _IMPORTANCE_PARSER.parse_payload(payload, request.query_params)
        return create_schema_response(service.measure_importance(loaded_model, source, options))

    async with _IMPORTANCE_PARSER.receive_payload(request) as payload:
        return await run_admitted(handle_payload, payload.size_bytes)


@router.get(
    "/v1/models/{model}/importance",
    response_model=Importance,
    openapi_extra={"parameters": build_query_parameters(ImportanceOptions)},
)
@admitted
def get_column_importance(
    model: ModelName, request: Request, service: EvaluationServiceDep
) -> Response:
    """Measure importance on the validation rows of the model's job, or else its training rows."""
    loaded_model = service.load_model(model)
    options = _IMPORTANCE_PARSER.parse_query(request.query_params)
    return create_schema_response(service.measure_importance(loaded_model, None, options))
