"""Liveness and readiness probes."""

from app.api.dependencies import HealthServiceDep
from app.api.routing import create_router
from app.api.schemas.operations import Health

router = create_router("Operations")


@router.get("/healthz")
async def check_health() -> Health:
    """Liveness probe: succeeds whenever the process can respond."""
    return Health(status="ok")


@router.get("/readyz")
def check_readiness(service: HealthServiceDep) -> Health:
    """Readiness probe: 503 unless the database, the storage, the broker and a worker are up."""
    service.check_readiness()
    return Health(status="ok")
