"""A job with `start_from` inherits its omitted fields from the spec of that model."""

from typing import Any

from pydantic import ValidationError

from app.exceptions import InvalidInputError
from app.learning.model.model import Model
from app.learning.schemas.request import JobRequest, ModelChoice
from app.tables.vocabulary import normalize_label

_UNINHERITED_FIELDS = {"dataset", "data", "start_from", "max_seconds"}
# An explicit null disables these. In any other field it is the same as omitting the field.
_NULLABLE_FIELDS = {"validation", "early_stopping", "costs", "sample_weight", "class_weight"}
# These determine the start model's features, target encoding and architecture.
_FIXED_FIELDS = ("target", "task", "positive_class", "ignore", "features", "bins")
_FIXED_MODEL_FIELDS = ("hidden", "activation", "output_activation", "members", "initial_weights")


def inherit_request(request: JobRequest, start_model: Model | None) -> JobRequest:
    """Merge `request` over the spec of `start_model`. Raise if it changes a fixed field."""
    if start_model is None:
        return request
    start_spec = start_model.spec
    specified = _get_specified_fields(request)
    for field in _FIXED_FIELDS:
        fixed = start_model.target.columns if field == "target" else getattr(start_spec, field)
        check_field_unchanged(field, specified.pop(field, None), fixed, start_model)
    specified_model = _get_specified_fields(request.model or ModelChoice())
    for field in _FIXED_MODEL_FIELDS:
        value, fixed = specified_model.pop(field, None), getattr(start_spec.model, field)
        check_field_unchanged(f"model.{field}", value, fixed, start_model)
    specified["model"] = start_spec.model.model_copy(update=specified_model)

    inherited = {field: value for field, value in start_spec if field not in _UNINHERITED_FIELDS}
    # A field that was chosen to suit another one is not inherited if the request changes that one.
    if "optimizer" in specified:
        del inherited["schedule"]
    elif "learning_rate" in specified:
        inherited["optimizer"] = start_spec.optimizer.model_copy(update={"learning_rate": None})
    if "epochs" in specified:
        del inherited["early_stopping"]
    if start_spec.validation and start_spec.validation.dataset:
        del inherited["validation"]
    try:
        return JobRequest.model_validate(inherited | specified)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InvalidInputError(
            "invalid_model",
            f"The model in `start_from` has an invalid `{first_error['loc'][0]}` "
            f"({first_error['msg']}). Specify that field in this job.",
        ) from None


def check_field_unchanged(
    field_path: str, specified: object, fixed: object, start_model: Model
) -> None:
    """Raise unless `specified` is None or equivalent to `fixed`, the start model's value."""
    if specified is None:
        return
    normalized = _normalize_value(field_path, specified, start_model)
    if normalized != _normalize_value(field_path, fixed, start_model):
        raise InvalidInputError(
            "conflicting_fields",
            f"`{field_path}` is {specified!r:.100}, but the model in `start_from` was built with "
            f"{fixed!r:.100}. Omit it, or train a new model.",
        )


def _get_specified_fields(document: JobRequest | ModelChoice) -> dict[str, object]:
    return {
        field: value
        for field, value in document
        if field in document.model_fields_set and (value is not None or field in _NULLABLE_FIELDS)
    }


def _normalize_value(field_path: str, value: Any, start_model: Model) -> object:
    """Return a canonical form of `value`, so that equivalent values compare equal."""
    if field_path in ("target", "ignore"):
        names = [value] if isinstance(value, str) else value
        columns = [start_model.features.table_format.match_names([name])[0] for name in names]
        if field_path == "target":
            return columns
        return set(columns) - set(start_model.target.columns)
    if field_path in ("positive_class", "model.activation") and value is not None:
        return normalize_label(value)
    return value
