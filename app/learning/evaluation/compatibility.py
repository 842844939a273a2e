"""Whether one model can replace another without breaking the clients that request predictions."""

import json

from app.formatting import format_values
from app.learning.model.model import ModelCard
from app.schemas import Note
from app.tables.formats import normalize_name
from app.tables.vocabulary import is_exact_integer

_MAX_VALUE_LENGTH = 200


def list_output_differences(current: ModelCard, replacement: ModelCard) -> list[str]:
    """Describe each difference in the meaning or the shape of a prediction response."""
    current_fields, replacement_fields = _format_outputs(current), _format_outputs(replacement)
    return [
        f"`{field}` changes from {value[:_MAX_VALUE_LENGTH]} to "
        f"{replacement_fields[field][:_MAX_VALUE_LENGTH]}"
        for field, value in current_fields.items()
        if value != replacement_fields[field]
        and (field != "target" or _normalize_target(current) != _normalize_target(replacement))
    ]


def collect_input_warnings(current: ModelCard, replacement: ModelCard) -> list[Note]:
    """Warn if a request that is valid for `current` may be rejected or misread by `replacement`."""
    current_names = [normalize_name(column.name) for column in current.columns]
    names = {normalize_name(column.name): column.name for column in replacement.columns}
    if new_keys := names.keys() - current_names:
        new_names = [name for key, name in names.items() if key in new_keys]
        detail = (
            f"The new model also requires {format_values(new_names, 20)}. Prediction requests "
            "without these columns are now rejected."
        )
        return [Note(code="new_required_columns", detail=detail)]
    if list(names) != current_names:
        detail = (
            f"The new model's columns are {format_values(names.values(), 20)}. Clients that send "
            "columns by position, as `x` or without a header, must use this order."
        )
        return [Note(code="column_positions_changed", detail=detail)]
    return []


def _format_outputs(card: ModelCard) -> dict[str, str]:
    """Return JSON, in which the classes true, 1 and "1" differ, as they do for a client."""
    classes = [int(label) if is_exact_integer(label) else label for label in card.classes or ()]
    fields = {
        "task": card.task,
        "target": card.target,
        "classes": classes,
        "positive_class": classes[1] if card.task == "binary" else None,
        "quantiles": card.spec.build_objective().quantiles,
    }
    return {field: json.dumps(value, ensure_ascii=False) for field, value in fields.items()}


def _normalize_target(card: ModelCard) -> list[str]:
    return list(map(normalize_name, card.target))
