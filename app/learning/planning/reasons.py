"""Explains each default of a spec in one or two sentences, for the preview."""

from app.core.compatibility import recommend_loss
from app.formatting import format_count, format_values
from app.learning.planning.prepared_data import PreparedData
from app.learning.schemas.request import JobRequest, Validation
from app.learning.schemas.spec import Spec
from app.tables.target import Target


def explain_defaults(
    request: JobRequest, spec: Spec, prepared_data: PreparedData
) -> dict[str, str]:
    """Return a reason for each field of `spec` that `request` omitted, wholly or partly."""
    reasons = _explain_fields(request, spec, prepared_data)
    defaulted_fields = [field for field in reasons if _is_defaulted(field, request, spec)]
    if request.start_from:
        return dict.fromkeys(defaulted_fields, "Inherited from the model in `start_from`.")
    return {field: reasons[field] for field in defaulted_fields}


def _is_defaulted(field: str, request: JobRequest, spec: Spec) -> bool:
    specified, resolved = getattr(request, field), getattr(spec, field)
    if field == "validation":
        return field not in request.model_fields_set or specified != resolved
    if field == "model" and specified:
        return None in (specified.hidden, specified.activation, specified.output_activation)
    return specified is None and resolved is not None


def _explain_fields(request: JobRequest, spec: Spec, prepared_data: PreparedData) -> dict[str, str]:
    target = prepared_data.target
    rows_text = format_count(len(prepared_data.training_rows), "training row")
    return {
        "task": _explain_task(target),
        "positive_class": (
            f"Of {format_values(target.classes or [])}, it is the affirmative label or, failing "
            "that, the minority class."
        ),
        "features": _explain_features(spec, prepared_data.features.input_count),
        "bins": (
            "Piecewise-linear encoding lets the network fit sharp changes in a numeric column."
            if spec.bins
            else "A table of this size does not need bins, which would double the input matrix."
        ),
        "model": _explain_model(spec, rows_text),
        "loss": _explain_loss(request, spec),
        "optimizer": "It adapts the step size per weight, so one learning rate suits most tables.",
        "schedule": (
            "A specified optimizer defaults to a constant learning rate."
            if request.optimizer
            else "The learning rate warms up, then decays so that the weights converge."
        ),
        "metrics": (
            "It has the same unit as the target."
            if spec.task == "regression"
            else "It is the fraction of correct predictions."
        ),
        "batch_size": f"With {rows_text}, it gives many updates per epoch at low cost.",
        "epochs": (
            "An upper bound: the job stops early when its loss stops improving."
            if spec.early_stopping
            else f"It gives enough updates for {rows_text}."
        ),
        "early_stopping": "Neither `epochs` nor the schedule determines when to stop.",
        "seed": "Chosen at random. Specify it to reproduce the run.",
        "validation": _explain_validation(spec.validation),
    }


def _explain_task(target: Target) -> str:
    columns_text = format_values(target.columns)
    match target.task:
        case "regression":
            return f"The target {columns_text} is numeric."
        case "binary":
            return f"The target {columns_text} has two values."
        case "multiclass":
            return f"The target {columns_text} has {len(target.classes or []):,} classes."
        case "multilabel":
            return f"A row may have several of the labels {columns_text}."


def _explain_features(spec: Spec, input_count: int) -> str:
    if spec.features != "auto":
        return "The specified initial weights apply to untransformed inputs."
    return (
        "Numbers are scaled, categories are one-hot encoded, and dates and text are expanded, "
        f"giving {format_count(input_count, 'input')}."
    )


def _explain_model(spec: Spec, rows_text: str) -> str:
    model = spec.model
    reason = (
        f"Hidden layers of {model.hidden} {model.activation} units, for {rows_text}; the "
        f"{model.output_activation} output matches {spec.loss.name}."
    )
    if model.members > 1:
        reason += f" Averaging {model.members} networks reduces variance."
    return reason


def _explain_loss(request: JobRequest, spec: Spec) -> str:
    if request.model and request.model.output_activation:
        return f"It matches the {spec.model.output_activation} output."
    is_one_hot = spec.loss.name.startswith("categorical")
    return recommend_loss(spec.task, "one_hot" if is_one_hot else None).reason


def _explain_validation(validation: Validation | None) -> str:
    if validation is None:
        return "The table has too few rows for a validation split."
    match validation.by:
        case "time":
            reason = f"The rows are ordered by '{validation.column}', so the latest are held out."
        case "group":
            reason = f"Rows with the same '{validation.column}' stay in the same split."
        case "stratified":
            reason = "The validation rows have the same target distribution as the training rows."
        case _:
            reason = "The validation rows are sampled at random."
    if validation.folds:
        reason += " Each member holds out a different fold, so every row is scored."
    return reason
