"""Datasets: upload, list, get and delete."""

from fastapi import Request, Response

from app.api.admission import admitted, run_admitted
from app.api.dependencies import DatasetServiceDep
from app.api.openapi.operations import describe_dataset_upload
from app.api.parsing.query import QueryParser
from app.api.parsing.uploads import receive_upload
from app.api.responses import create_schema_response
from app.api.routing import create_router
from app.api.schemas.datasets import Dataset, DatasetOptions, DatasetSummary
from app.api.schemas.pagination import DEFAULT_LIMIT, Cursor, Limit, Page

router = create_router("Datasets")

_OPTIONS_PARSER = QueryParser(DatasetOptions)


@router.post(
    "/v1/datasets", status_code=201, response_model=Dataset, openapi_extra=describe_dataset_upload()
)
async def upload_dataset(request: Request, service: DatasetServiceDep) -> Response:
    """Parse and store a file. Its format is detected, so options only resolve ambiguities."""

    def handle_upload() -> Response:
        options = _OPTIONS_PARSER.parse_fields(upload.route_fields)
        dataset = service.create_dataset(upload.table_file, options.name or upload.filename)
        location = f"/v1/datasets/{dataset.id}"
        return create_schema_response(Dataset.from_dataset(dataset), 201, location)

    async with receive_upload(request, DatasetOptions.model_fields) as upload:
        return await run_admitted(handle_upload, upload.size_bytes)


@router.get("/v1/datasets", response_model=Page[DatasetSummary])
def list_datasets(
    service: DatasetServiceDep, cursor: Cursor = None, limit: Limit = DEFAULT_LIMIT
) -> Response:
    """List datasets without their columns, newest first."""
    page = service.list_datasets(cursor, limit)
    items = [DatasetSummary.from_dataset(dataset) for dataset in page.items]
    return create_schema_response(Page[DatasetSummary](items=items, next_cursor=page.next_cursor))


@router.get("/v1/datasets/{dataset_id}", response_model=Dataset)
@admitted
def get_dataset(dataset_id: str, service: DatasetServiceDep) -> Response:
    """Get each column's type, missing value count and statistics, and the first rows."""
    return create_schema_response(Dataset.from_dataset(service.get_dataset(dataset_id)))


@router.delete("/v1/datasets/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: str, service: DatasetServiceDep) -> None:
    """Delete a dataset, but not its models. Fails while a queued or running job uses it."""
    service.delete_dataset(dataset_id)
