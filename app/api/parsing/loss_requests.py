"""Parses a loss request: a JSON body, or the options that accompany a file."""

from typing import Any, get_args

import numpy as np
from starlette.datastructures import ImmutableMultiDict

from app.api.parsing.json_array_decoder import ArrayRules, create_value_error
from app.api.parsing.json_arrays import parse_document
from app.api.parsing.json_documents import parse_json
from app.api.parsing.query import QueryParser, TextFields, decode_json_field
from app.api.parsing.validation import validate_document
from app.api.schemas.losses import LossDatasetRequest, LossRequest
from app.core.losses import LOSSES, Loss
from app.learning.scoring import LossInputs, LossOptions
from app.learning.scoring.inputs import SKIP_UNLABELLED_HINT, select_labelled_rows
from app.learning.scoring.validation import HARD_LABEL_HINT
from app.learning.scoring.zero_one import ZERO_ONE
from app.services.loss_files import COLUMN_FIELDS, LossFileOptions
from app.tables.date_buckets import Frequency

_FILE_OPTIONS_PARSER = QueryParser(LossFileOptions, unsplit_arrays=COLUMN_FIELDS)
_PARAMETER_NAMES = {parameter.name for loss in LOSSES.values() for parameter in loss.parameters}

LOSS_FILE_FIELD_NAMES = [*LossFileOptions.model_fields, *sorted(_PARAMETER_NAMES)]

_LABELS = ArrayRules(allows_labels=True)
_PREDICTIONS = ArrayRules(text_hint=HARD_LABEL_HINT)
# Timestamps and customer ids may all be distinct.
_KEYS = ArrayRules(allows_labels=True, limits_label_count=False)
_ARRAY_RULES = {
    "y_true": ArrayRules(allows_labels=True, allows_null_rows=True),
    "y_pred": _PREDICTIONS,
    "y_reference": _PREDICTIONS,
    "sample_weight": ArrayRules(),
    "group_by": _LABELS,
    **{f"group_by.*:{frequency}": _KEYS for frequency in get_args(Frequency)},
    "group_by.*": _LABELS,
    "cluster_by": _KEYS,
    "cluster_by.*": _KEYS,
}
_ZERO_ONE_ARRAY_RULES = _ARRAY_RULES | {"y_pred": _LABELS, "y_reference": _LABELS}
_MAX_DATASET_REQUEST_BYTES = 2**16


def parse_loss_json(body: bytes | memoryview, loss: Loss) -> tuple[LossInputs, LossOptions]:
    # The decoder validates the contents of the arrays, and pydantic validates the remainder.
    parsed = parse_document(body, _ZERO_ONE_ARRAY_RULES if loss is ZERO_ONE else _ARRAY_RULES)
    request = validate_document(parsed.document, LossRequest, strict=True)
    arrays: dict[str, Any] = parsed.arrays
    for field, value in (("group_by", request.group_by), ("cluster_by", request.cluster_by)):
        if isinstance(value, dict):
            arrays[field] = {name: arrays.pop(f"{field}.{name}") for name in value}
    inputs = LossInputs(**arrays)
    if (null_indices := parsed.null_indices.get("y_true")) is None:
        return inputs, request
    if not request.skip_unlabelled:
        location = f"y_true[{null_indices[0]}]"
        raise create_value_error(location, "null", "a number or a label", SKIP_UNLABELLED_HINT)
    is_labelled = np.ones(len(inputs.y_true) + len(null_indices), bool)
    is_labelled[null_indices] = False
    return select_labelled_rows(inputs, is_labelled), request


def parse_dataset_request(body: bytes) -> LossDatasetRequest | None:
    """Return None unless `body` is an object with the field `dataset`."""
    if len(body) > _MAX_DATASET_REQUEST_BYTES or b'"dataset"' not in body:
        return None
    document = parse_json(body)
    if not isinstance(document, dict) or "dataset" not in document:
        return None
    return validate_document(document, LossDatasetRequest, strict=True)


def parse_loss_file_options(fields: TextFields) -> LossFileOptions:
    """Parse the options of a file. `delta=2` is short for `params={"delta": 2}`."""
    option_fields = [item for item in fields.multi_items() if item[0] not in _PARAMETER_NAMES]
    document = _FILE_OPTIONS_PARSER.decode_fields(ImmutableMultiDict(option_fields))
    parameters = {
        name: _decode_parameter(name, fields.getlist(name))
        for name in fields
        if name in _PARAMETER_NAMES
    }
    if isinstance(document.setdefault("params", {}), dict):
        document["params"] |= parameters
    return validate_document(document, LossFileOptions)


def _decode_parameter(name: str, texts: list[str]) -> Any:
    """Decode a number, a boolean in any case, or a list with optional brackets."""
    text = ",".join(texts)
    json_text = f"[{text.strip('[]')}]" if "," in text else text.lower()
    return decode_json_field(name, json_text, expected="a JSON value such as 0.5")
