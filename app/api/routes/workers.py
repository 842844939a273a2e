"""The list of live workers."""

from app.api.dependencies import HealthServiceDep
from app.api.routing import create_router
from app.api.schemas.operations import Worker, Workers

router = create_router("Operations")


@router.get("/v1/workers")
def list_workers(service: HealthServiceDep) -> Workers:
    """List the idle and busy workers on all machines."""
    records = service.list_workers()
    return Workers(
        items=[Worker.model_validate(record, from_attributes=True) for record in records]
    )
