"""Stored models: list, import, get, download and delete."""

from fastapi import Request, Response

from app.api.admission import admitted, run_admitted
from app.api.dependencies import ModelServiceDep
from app.api.openapi.operations import ZIP_CONTENT, describe_model_upload
from app.api.parsing.uploads import receive_upload
from app.api.responses import create_schema_response
from app.api.routing import create_router
from app.api.schemas.models import ModelName, StoredModel
from app.api.schemas.pagination import DEFAULT_LIMIT, Cursor, Limit, Page

router = create_router("Models")


@router.get("/v1/models", response_model=Page[StoredModel])
def list_models(
    service: ModelServiceDep, cursor: Cursor = None, limit: Limit = DEFAULT_LIMIT
) -> Response:
    """List models, newest first."""
    page = service.list_models(cursor, limit)
    items = [StoredModel.from_record(record) for record in page.items]
    return create_schema_response(Page[StoredModel](items=items, next_cursor=page.next_cursor))


@router.post(
    "/v1/models", status_code=201, response_model=StoredModel, openapi_extra=describe_model_upload()
)
async def import_model(request: Request, service: ModelServiceDep) -> Response:
    """Store a model file downloaded from a Talweg server. Its predictions are identical."""

    def handle_upload() -> Response:
        record = service.import_model(upload.table_file.file)
        location = f"/v1/models/{record.id}"
        return create_schema_response(StoredModel.from_record(record), 201, location)

    async with receive_upload(request) as upload:
        return await run_admitted(handle_upload)


@router.get("/v1/models/{model}", response_model=StoredModel)
def get_model(model: ModelName, service: ModelServiceDep) -> Response:
    """Get a model's required columns, classes, threshold and scores."""
    return create_schema_response(StoredModel.from_record(service.get_model(model)))


@router.get(
    "/v1/models/{model}/download",
    response_class=Response,
    responses={200: {"content": ZIP_CONTENT}},
)
@admitted
def download_model(model: ModelName, service: ModelServiceDep) -> Response:
    """Download a zip archive of `model.json` and `weights.safetensors`."""
    model_file = service.export_model(model)
    headers = {"Content-Disposition": f'attachment; filename="{model_file.model_id}.zip"'}
    return Response(model_file.content, headers=headers, media_type="application/zip")


@router.delete("/v1/models/{model}", status_code=204)
def delete_model(model: ModelName, service: ModelServiceDep) -> None:
    """Delete a model. Fails while an alias or a queued or running job refers to it."""
    service.delete_model(model)
