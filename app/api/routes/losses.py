"""The loss catalogue, and the loss of posted predictions."""

from functools import partial
from typing import Annotated

from fastapi import Path, Request, Response
from fastapi.routing import APIRoute

from app.api.admission import run_admitted
from app.api.dependencies import get_dataset_loss_service
from app.api.openapi.operations import describe_loss_request
from app.api.parsing.bodies import RequestBody, get_media_type
from app.api.parsing.loss_requests import (
    LOSS_FILE_FIELD_NAMES,
    parse_dataset_request,
    parse_loss_file_options,
    parse_loss_json,
)
from app.api.parsing.uploads import (
    FORM_MEDIA_TYPE,
    Upload,
    convert_body_to_upload,
    receive_upload,
)
from app.api.responses import create_json_response
from app.api.routing import Handler, create_router, remove_cache_buster
from app.api.schemas.losses import Catalogue, LossDatasetRequest, LossEntry
from app.core import metrics
from app.core.losses import LOSSES, Loss
from app.exceptions import InvalidInputError
from app.learning.scoring import LossInputs, LossOptions, LossReport
from app.services import losses as service

router = create_router("Losses")

# Up to this size, processing a JSON body takes about as long as a switch to a thread.
_MAX_EVENT_LOOP_BYTES = 2**19


@router.get("/v1/losses")
async def list_losses() -> Catalogue:
    """List all losses, with their formulas, parameters and domains."""
    return Catalogue(items=[LossEntry.from_loss(loss) for loss in service.list_losses()])


@router.get("/v1/losses/{name}")
async def get_loss(name: Annotated[str, Path(examples=["huber"])]) -> LossEntry:
    """Get one catalogue entry by its name or an alias."""
    return LossEntry.from_loss(service.get_loss(name))


async def compute_loss(request: Request) -> Response:
    """Compute the loss of predictions, with the best constant baseline and the worst rows."""
    loss = service.get_loss(request.path_params["name"])
    if request.scope["query_string"]:
        remove_cache_buster(request)
    media_type = get_media_type(request)
    if media_type == FORM_MEDIA_TYPE:
        async with receive_upload(request, LOSS_FILE_FIELD_NAMES) as upload:
            return await run_admitted(partial(_handle_upload, loss, upload), upload.size_bytes)

    async with RequestBody() as body:
        await body.receive(request)
        if not body.is_json(media_type, sniffs_declared_types=True):
            upload = convert_body_to_upload(request, body, LOSS_FILE_FIELD_NAMES)
            return await run_admitted(partial(_handle_upload, loss, upload), upload.size_bytes)
        if request.scope["query_string"]:
            raise InvalidInputError(
                "invalid_request",
                f"The query is {request.url.query!r:.100}, but query options apply only to files. "
                "Move them into the JSON body. JSON Lines require Content-Type: application/jsonl.",
            )
        if body.size_bytes > _MAX_EVENT_LOOP_BYTES:
            return await run_admitted(partial(_handle_json_body, loss, body), body.size_bytes)
        content = body.read_bytes() if body.is_in_memory else await run_admitted(body.read_bytes)
    if dataset_request := parse_dataset_request(content):
        return await run_admitted(partial(_handle_dataset, request, loss, dataset_request))
    inputs, options = parse_loss_json(content, loss)
    if _requires_thread(inputs, options):
        return await run_admitted(partial(_handle_inputs, loss, inputs, options))
    return _handle_inputs(loss, inputs, options)


class _DirectRoute(APIRoute):
    """Skips FastAPI's dependency resolution, which would take a sixth of a small request's time."""

    def get_route_handler(self) -> Handler:
        return self.endpoint


router.add_api_route(
    "/v1/losses/{name}",
    compute_loss,
    methods=["POST"],
    response_model=LossReport,
    openapi_extra=describe_loss_request(),
    route_class_override=_DirectRoute,
)


def warm_up_loss_route() -> None:
    """Compile or load the kernels of the JSON scanner, the losses and the metrics."""
    metrics.compile_kernels()
    loss = LOSSES["mse"]
    _handle_inputs(loss, *parse_loss_json(b'{"y_true": [1, 2], "y_pred": [1, 3]}', loss))


def _requires_thread(inputs: LossInputs, options: LossOptions) -> bool:
    """Return whether a small body can take too long for the event loop."""
    # Metrics are slow with many classes, each group has a baseline, and dates must be parsed.
    has_keys = inputs.group_by is not None or inputs.cluster_by is not None
    return has_keys or bool(options.metrics) or "time_zone" in options.model_fields_set


def _handle_upload(loss: Loss, upload: Upload) -> Response:
    options = parse_loss_file_options(upload.route_fields)
    return create_json_response(service.score_file(loss, upload.table_file, options))


def _handle_dataset(request: Request, loss: Loss, options: LossDatasetRequest) -> Response:
    report = get_dataset_loss_service(request).score_dataset(loss, options.dataset, options)
    return create_json_response(report)


def _handle_json_body(loss: Loss, body: RequestBody) -> Response:
    return _handle_inputs(loss, *parse_loss_json(body.map_bytes(), loss))


def _handle_inputs(loss: Loss, inputs: LossInputs, options: LossOptions) -> Response:
    return create_json_response(service.score_inputs(loss, inputs, options))
