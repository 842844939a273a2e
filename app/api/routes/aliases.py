"""Model aliases, such as `fraud-current`, which can be reassigned and rolled back."""

from fastapi import Response
from pydantic import TypeAdapter

from app.api.admission import admitted
from app.api.dependencies import AliasServiceDep, KeyNameDep
from app.api.errors import problems
from app.api.responses import create_schema_response
from app.api.routing import create_router
from app.api.schemas.aliases import (
    Alias,
    Aliases,
    AliasName,
    AliasRequest,
    NotBetterProblem,
    UpdatedAlias,
)
from app.services.aliases import NotBetterError, PromotionCondition

router = create_router("Models")

_CONFLICT_SCHEMA = TypeAdapter(NotBetterProblem | problems.Problem).json_schema(
    mode="serialization"
)
_CONFLICT_RESPONSE = {
    "description": "The alias was not moved: `not_better`, `incompatible_model` or `alias_moved`.",
    "content": {problems.MEDIA_TYPE: {"schema": _CONFLICT_SCHEMA}},
}


@router.get("/v1/aliases", response_model=Aliases)
def list_aliases(service: AliasServiceDep) -> Response:
    """List all aliases, sorted by name."""
    items = [Alias.from_record(record) for record in service.list_aliases()]
    return create_schema_response(Aliases(items=items))


@router.get("/v1/aliases/{alias}")
def get_alias(alias: AliasName, service: AliasServiceDep) -> Alias:
    """Get the current and the previous models of an alias."""
    return Alias.from_record(service.get_alias(alias))


@router.put("/v1/aliases/{alias}", response_model=UpdatedAlias, responses={409: _CONFLICT_RESPONSE})
@admitted
def set_alias(
    alias: AliasName, body: AliasRequest, service: AliasServiceDep, key_name: KeyNameDep
) -> Response:
    """Create or move an alias, optionally only if the model is better than its current one."""
    if body.if_better_on is None:
        body.reject_pairing_options("if_better_on")
        update = service.set_alias(alias, body.model, force=body.force, key_name=key_name)
    else:
        condition = PromotionCondition(body.if_better_on, body.cluster_by, body.assume_unseen)
        try:
            update = service.promote_model(
                alias, body.model, condition, force=body.force, key_name=key_name
            )
        except NotBetterError as error:
            return _create_not_better_response(error)
    updated_alias = UpdatedAlias.from_record(update.record)
    updated_alias.warnings = update.warnings
    return create_schema_response(updated_alias)


@router.post("/v1/aliases/{alias}/rollback")
def roll_back_alias(alias: AliasName, service: AliasServiceDep, key_name: KeyNameDep) -> Alias:
    """Reassign an alias to its most recent previous model that still exists."""
    return Alias.from_record(service.roll_back_alias(alias, key_name))


@router.delete("/v1/aliases/{alias}", status_code=204)
def delete_alias(alias: AliasName, service: AliasServiceDep) -> None:
    """Delete an alias, but not its model."""
    service.delete_alias(alias)


def _create_not_better_response(error: NotBetterError) -> Response:
    fields = dict(problems.build_problem(409, error.code, error.detail)) | dict(error.comparison)
    problem = NotBetterProblem(**fields, warnings=error.warnings)
    return Response(problem.model_dump_json(), problem.status, media_type=problems.MEDIA_TYPE)
