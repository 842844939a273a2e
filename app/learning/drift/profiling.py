"""Builds a model's drift profile from the data of its job."""

import numpy as np

from app.core.arrays import Int64Array
from app.learning.drift import predictions
from app.learning.drift.columns import ColumnBinner
from app.learning.drift.sensitivity import measure_sensitivity
from app.learning.drift.statistics import compare_counts
from app.learning.evaluation.evaluation_set import EvaluationSet, load_validation_set
from app.learning.model.drift_profile import DriftProfile, Histogram
from app.learning.model.labels import read_labels
from app.learning.model.model import Model
from app.learning.planning.job_inputs import JobInputs
from app.tables.features.column_matching import select_required_columns
from app.tables.table import Column, Table

_REPRESENTATIVENESS_LEVEL = 0.05


def build_profile(
    model: Model,
    table: Table,
    training_rows: Int64Array,
    validation_set: EvaluationSet,
    thread_count: int = 1,
) -> DriftProfile:
    """Profile the columns on all rows that the job used, and the predictions on `validation_set`.

    A network fits its training rows more closely than new rows, so their predictions differ.
    """
    table_format, validation = model.features.table_format, model.spec.validation
    columns = select_required_columns(table, table_format)
    importances = measure_sensitivity(model, columns, training_rows, thread_count)

    sample = validation_set.sample_rows(predictions.choose_prediction_sample_size(model))
    sample_columns = select_required_columns(sample.table, table_format)
    values = predictions.predict_partitions(sample.partitions, sample_columns, thread_count)
    histograms = predictions.fit_prediction_histograms(model, values)
    is_representative = validation is not None and (
        validation.by in ("random", "stratified")
        or _match_training_predictions(model, histograms, columns, training_rows, thread_count)
    )
    held_out_rows = training_rows[:0]
    if validation and not validation.dataset:
        is_held_out = np.isin(validation_set.row_indices, training_rows, invert=True, kind="table")
        held_out_rows = validation_set.row_indices[is_held_out]
    binner = ColumnBinner(model.features)
    return DriftProfile(
        row_count=len(training_rows) + len(held_out_rows),
        columns=binner.fit_profiles(columns, training_rows, held_out_rows, importances),
        predictions=histograms,
        prediction_reference="training" if validation is None else "held_out",
        are_predictions_representative=is_representative,
    )


def rebuild_profile(model: Model, job_inputs: JobInputs, thread_count: int = 1) -> DriftProfile:
    """Return the profile that the job of `model` would store. It predicts, but never trains."""
    validation_set = load_validation_set(model, job_inputs)
    validation = model.spec.validation
    rows = read_labels(job_inputs.table, model.target, model.spec).get_usable_rows()
    predictions.reserve_drift_memory(model, job_inputs.table)
    # In k-fold validation, each row trains some member. By time, the last fold trains none.
    if validation and not validation.dataset and (not validation.folds or validation.by == "time"):
        rows = np.setdiff1d(rows, validation_set.partitions[-1].row_indices, assume_unique=True)
    return build_profile(model, job_inputs.table, rows, validation_set, thread_count)


def _match_training_predictions(
    model: Model,
    histograms: list[Histogram],
    columns: dict[str, Column],
    training_rows: Int64Array,
    thread_count: int,
) -> bool:
    """Test `histograms` against the training rows, from which later rows or other groups differ."""
    partitions = predictions.partition_rows(model, training_rows)
    values = predictions.predict_partitions(partitions, columns, thread_count)
    p_values = [
        compare_counts(histogram, counts, histogram.measure != "class").p_value
        for histogram, counts in zip(
            histograms, predictions.count_predictions(histograms, values), strict=True
        )
    ]
    return min(p_values) * len(p_values) > _REPRESENTATIVENESS_LEVEL
