"""Predicts the rows of a table.

The route loads the model before it parses the request, so an unknown model is always a 404.
"""

from collections.abc import Callable

from anyio import to_thread
from fastapi import Request, Response

from app.api.admission import get_admission, run_admitted
from app.api.dependencies import PredictionServiceDep
from app.api.openapi.operations import describe_model_request
from app.api.parsing.model_requests import ModelRequestParser
from app.api.responses import create_json_response
from app.api.routing import create_router
from app.api.schemas.models import ModelName
from app.api.schemas.prediction import PredictionOptions
from app.learning.model.prediction import PredictionBatch, Predictions
from app.services.prediction import PredictionResult

router = create_router("Models")

_PREDICTION_PARSER = ModelRequestParser(PredictionOptions)


@router.post(
    "/v1/models/{model}/predict",
    response_model=Predictions,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
    openapi_extra=describe_model_request(PredictionOptions),
)
async def predict_rows(
    model: ModelName, request: Request, service: PredictionServiceDep
) -> Response:
    """Predict each row, in input order. The response is JSON or Excel-compatible CSV."""
    accepts_csv = request.headers.get("accept", "").lower().startswith("text/csv")

    def handle_payload() -> Response | Callable[[], Response]:
        served_model = service.load_served_model(model)
        source, options = _PREDICTION_PARSER.parse_payload(payload, request.query_params)
        explanation = options.build_explanation_request()
        result = service.predict_rows(served_model, source, options.threshold, explanation)
        is_csv = options.format == "csv" or (options.format is None and accepts_csv)
        if not result.feed_writes:
            return _create_response(result, is_csv)

        def commit_and_respond() -> Response:
            service.commit_feed_writes(result)
            return _create_response(result, is_csv)

        return commit_and_respond

    async with _PREDICTION_PARSER.receive_payload(request) as payload:
        outcome = await run_admitted(handle_payload, payload.size_bytes)
    if isinstance(outcome, Response):
        return outcome
    # Waiting for a busy monitor must not occupy the threads that serve the other models.
    return await to_thread.run_sync(outcome, limiter=get_admission().resources.feed_limiter)


def _create_response(result: PredictionResult, is_csv: bool) -> Response:
    if is_csv:
        return _create_csv_response(result.batch)
    return create_json_response(result.batch.build_response(result.model_id))


def _create_csv_response(batch: PredictionBatch) -> Response:
    headers = {"Content-Disposition": 'attachment; filename="predictions.csv"'}
    if batch.warnings:
        headers["Talweg-Warnings"] = ", ".join(sorted({warning.code for warning in batch.warnings}))
    return Response(batch.to_csv(), headers=headers, media_type="text/csv")
