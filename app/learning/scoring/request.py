"""Scores a loss request: validates its arrays, builds the report and restores its input rows."""

from app.exceptions import InvalidInputError
from app.learning.scoring.comparison import ReferenceInputs
from app.learning.scoring.hard_labels import decode_predicted_classes, validate_hard_labels
from app.learning.scoring.inputs import LossInputs
from app.learning.scoring.report import build_loss_report
from app.learning.scoring.row_mapping import translate_error_indices
from app.learning.scoring.schemas import LossOptions, LossReport
from app.learning.scoring.validation import validate_request
from app.learning.scoring.zero_one import ZERO_ONE
from app.tables.date_buckets import load_time_zone
from app.tables.size_limits import check_unpacked_size

_ARRAY_FIELDS = ("y_true", "y_pred", "y_reference", "sample_weight")


def score_predictions(loss_name: str, inputs: LossInputs, options: LossOptions) -> LossReport:
    """Validate a loss request and return its report. The gradient has the shape of `y_pred`."""
    if inputs.cluster_by is not None and inputs.y_reference is None:
        detail = "cluster_by applies only to a comparison. Add y_reference, or use group_by."
        raise InvalidInputError("invalid_request", detail)
    if "time_zone" in options.model_fields_set:
        load_time_zone(options.time_zone)
    with translate_error_indices(inputs.row_mapping, _ARRAY_FIELDS):
        if loss_name == ZERO_ONE.name:
            request = validate_hard_labels(inputs, options)
        else:
            request = validate_request(loss_name, inputs, options)
        if inputs.row_mapping and options.include:  # these arrays also cover the skipped rows
            row_bytes = request.inputs.outputs[0, 0].nbytes if "gradient" in options.include else 8
            check_unpacked_size(row_bytes * inputs.row_mapping.input_row_count)
        reference = None
        if request.reference_outputs is not None:
            reference = ReferenceInputs(
                request.reference_outputs, inputs.cluster_by, request.class_weights
            )
        scores = build_loss_report(
            request.inputs,
            options,
            classes=request.classes,
            group_by=inputs.group_by,
            warnings=[*inputs.warnings, *request.warnings],
            row_mapping=inputs.row_mapping,
            reference=reference,
        )
    report: LossReport = {**scores, "pending": inputs.pending_count}
    if not options.skip_unlabelled:
        del report["pending"]
    if loss_name == ZERO_ONE.name and request.classes:
        decode_predicted_classes(report, request.classes)
    if "gradient" in report:
        report["gradient"] = report["gradient"].reshape(-1, *inputs.y_pred.shape[1:])
    return report
