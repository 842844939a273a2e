"""Builds the loss report of a model on an evaluation set."""

from typing import Annotated, NotRequired, cast

import numpy as np
from pydantic import Field

from app.core.arrays import BoolArray, Float64Array
from app.core.metrics import MetricInputs
from app.exceptions import InvalidInputError
from app.formatting import format_count
from app.learning.evaluation.evaluation_set import EvaluationSet, find_column_name
from app.learning.evaluation.scores import list_reported_metrics
from app.learning.model.labels import resolve_class_weights
from app.learning.model.model import Model
from app.learning.model.prediction import check_finite, check_prediction_size
from app.learning.scoring import (
    EncodedLabels,
    ReferenceInputs,
    ReportOptions,
    RowMapping,
    build_loss_report,
)
from app.learning.scoring.date_groups import bucket_date_column, bucket_labels, split_frequency
from app.learning.scoring.schemas import BaseLossReport, BestConstant, ReportMetrics
from app.schemas import Note, ResponseDict, Schema, document_as

_MAX_CHANCE_MATCH_FRACTION = 0.01  # new rows that have the hash of a training row


class PairingOptions(Schema):
    """The options of a comparison of two models."""

    cluster_by: str | None = Field(
        default=None,
        description="A column, or a date bucket such as `ordered_at:day`, whose rows have "
        "correlated errors. A comparison then counts each of its values as one observation.",
    )
    assume_unseen: bool = Field(
        default=False,
        description="Treats all rows as unseen, even those with the same values as a training "
        "row. Only for rows that are known to be new.",
    )

    def reject_pairing_options(self, missing_field: str) -> None:
        """Raise if an option is set, although `missing_field` requests no comparison."""
        if self.cluster_by is not None or self.assume_unseen:
            name = "assume_unseen" if self.assume_unseen else "cluster_by"
            raise InvalidInputError(
                "conflicting_fields",
                f"`{name}` applies only to a comparison. Set `{missing_field}`, or omit `{name}`.",
            )


class EvaluationOptions(PairingOptions, ReportOptions):
    reference: str | None = None
    """The id or an alias of a model to compare with, on the rows of a POST request. Rows that
    either model was trained on are excluded."""
    group_by: str | None = None
    """The name of a column, or a date bucket such as `ordered_at:week`. The report then includes
    the loss for each of its values."""
    time_zone: str = "UTC"
    """The IANA time zone of date buckets, and of dates that have no UTC offset."""


class UnseenScores(ResponseDict):
    """The scores on the rows that the model was not trained on."""

    value: float
    n: int
    baseline: BestConstant
    metrics: ReportMetrics


class Evaluation(BaseLossReport):
    """Indices and per-row arrays refer to the input rows. An unscored row's entry is null."""

    per_sample: NotRequired[Annotated[Float64Array, document_as(list[float | None] | None)]]
    gradient: NotRequired[
        Annotated[Float64Array, document_as(list[float | None] | list[list[float | None]] | None)]
    ]
    model_id: str
    reference_model_id: NotRequired[str]
    """The id of the model that `reference` named."""
    excluded_rows: NotRequired[int]
    """With `reference`: the labelled rows that are not in `n`, because a model had seen them."""
    training_rows: NotRequired[int]
    """For sent rows, without `reference`: the rows of `n` that match a training row, if any."""
    unseen: NotRequired[UnseenScores | None]
    """Present with `training_rows`; null if that equals `n`."""


def compute_evaluation(
    model_id: str,
    model: Model,
    evaluation_set: EvaluationSet,
    options: EvaluationOptions,
    thread_count: int = 1,
    reference_outputs: Float64Array | None = None,
    is_trained_on: BoolArray | None = None,
) -> Evaluation:
    """`reference_outputs` has the rows and the representation of the model's own outputs.

    `is_trained_on` has an entry for each row of the evaluation set's table.
    """
    if "metrics" not in options.model_fields_set:
        options = options.model_copy(update={"metrics": list_reported_metrics(model)})
    groups = None
    if options.group_by is not None:
        groups = _read_groups(model, evaluation_set, options.group_by, options.time_zone)
    reference = None
    if reference_outputs is not None:
        reference = _build_reference_inputs(model, evaluation_set, options, reference_outputs)

    table, input_indices = evaluation_set.table, evaluation_set.row_indices
    if table.input_indices is not None:
        check_prediction_size(model, table)  # per-row arrays also cover the skipped rows
        input_indices = table.input_indices[input_indices]
    row_mapping = RowMapping(input_indices, table.count_input_rows())

    outputs = evaluation_set.compute_outputs(thread_count)
    check_finite(row_mapping.align_values(outputs, fill_value=0.0))
    labels = evaluation_set.labels
    report = build_loss_report(
        model.build_metric_inputs(labels, outputs),
        options,
        classes=model.target.classes,
        group_by=groups,
        warnings=evaluation_set.warnings,
        row_mapping=row_mapping,
        reference=reference,
    )
    evaluation = cast(Evaluation, {"model_id": model_id, **report})
    if is_trained_on is not None:
        unseen_indices = np.flatnonzero(~is_trained_on[evaluation_set.row_indices])
        if training_row_count := len(outputs) - len(unseen_indices):
            evaluation["training_rows"] = training_row_count
            inputs = model.build_metric_inputs(labels.take(unseen_indices), outputs[unseen_indices])
            evaluation["unseen"] = _score_unseen_rows(inputs, options)
        if training_row_count > _MAX_CHANCE_MATCH_FRACTION * len(outputs):
            evaluation["warnings"].append(_create_training_rows_warning(evaluation))
    return evaluation


def _score_unseen_rows(inputs: MetricInputs, options: EvaluationOptions) -> UnseenScores | None:
    if not len(inputs.y):
        return None
    options = options.model_copy(update={"worst": 0, "include": []})
    report = build_loss_report(
        inputs, options, classes=None, group_by=None, warnings=(), row_mapping=None
    )
    return UnseenScores(
        value=report["value"],
        n=report["n"],
        baseline=report["baseline"],
        metrics=report.get("metrics", {}),
    )


def _create_training_rows_warning(evaluation: Evaluation) -> Note:
    advice = "Send rows that the model was not trained on."
    if unseen := evaluation["unseen"]:
        rows = format_count(unseen["n"], "row")
        advice = f"On the other {rows}, the loss is {unseen['value']:.4g}: see `unseen`."
    return Note(
        code="training_rows",
        detail=f"The model was trained on the same values as {evaluation['training_rows']:,} of "
        f"the {format_count(evaluation['n'], 'row')}, so the scores may be too optimistic. "
        f"{advice} If all rows are known to be new, set `assume_unseen`.",
    )


def _build_reference_inputs(
    model: Model, evaluation_set: EvaluationSet, options: EvaluationOptions, outputs: Float64Array
) -> ReferenceInputs:
    clusters = class_weights = None
    if options.cluster_by is not None:
        clusters = _read_groups(model, evaluation_set, options.cluster_by, options.time_zone)
    if isinstance(model.spec.class_weight, dict):
        class_weights = resolve_class_weights(model.target, model.spec.class_weight)
    return ReferenceInputs(outputs, clusters, class_weights)


def _read_groups(
    model: Model, evaluation_set: EvaluationSet, selector: str, time_zone: str
) -> EncodedLabels:
    """Encode a column of the scored rows, or its date buckets. Missing values form a group."""
    table = evaluation_set.table
    name, frequency = find_column_name(model, table, selector), None
    if name is None:
        name, frequency = split_frequency(selector)
        name = find_column_name(model, table, name) or name
    column = table.get_column(name).take(evaluation_set.row_indices)
    if frequency and column.type == "date":
        return bucket_date_column(column, frequency, time_zone)
    codes, labels = column.factorize()
    groups = EncodedLabels(codes, labels)
    if (is_missing := codes < 0).any():
        groups = EncodedLabels(np.where(is_missing, len(labels), codes), [*labels, None])
    return bucket_labels(groups, name, frequency, time_zone) if frequency else groups
