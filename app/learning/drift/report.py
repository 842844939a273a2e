"""Compares a table with a model's drift profile."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from app.core.arrays import Int64Array
from app.formatting import format_count
from app.learning.drift import predictions
from app.learning.drift.bin_labels import format_bin_labels
from app.learning.drift.binning import MISSING_BIN, UNSEEN_BIN
from app.learning.drift.columns import ColumnBinner
from app.learning.drift.schemas import (
    ColumnDrift,
    DriftBin,
    DriftDistribution,
    DriftRate,
    DriftReport,
    PredictionDrift,
)
from app.learning.drift.statistics import compare_counts
from app.learning.model.drift_profile import ColumnProfile, DriftProfile, Histogram
from app.learning.model.model import Model
from app.request_context import raise_if_cancelled
from app.schemas import Note
from app.tables.features.column_matching import select_required_columns
from app.tables.features.transformer import create_raw_missing_value_error
from app.tables.formats import ColumnType
from app.tables.table import Column, Table
from app.tables.vocabulary import Label, format_label

# Below the documented 5%, because all batches of a model share one reference sample.
SIGNIFICANCE_LEVEL = 0.01
MIN_PSI = 0.1
_MIN_CONFIRMING_IMPORTANCE = 0.01
_MIN_RELIABLE_ROWS = 100
_UNORDERED_MEASURES = ("terms", "weekday", "hour")


class _Comparison(NamedTuple):
    distribution: DriftDistribution
    total_variation: float


def measure_drift(
    model_id: str, model: Model, profile: DriftProfile, table: Table, thread_count: int = 1
) -> DriftReport:
    predictions.reserve_drift_memory(model, table)
    table_format = model.features.table_format
    columns = select_required_columns(table, table_format)
    if model.features.mode == "raw":
        for column in columns.values():
            if column.missing_mask.any():
                raise create_raw_missing_value_error(column)

    family_size = len(columns) + 1  # for the Bonferroni correction; the prediction is one more
    binner = ColumnBinner(model.features)
    column_drifts = []
    for column_profile in profile.columns:
        raise_if_cancelled()
        name = column_profile.column
        column_type = table_format.column_formats[name].type
        column_drifts.append(
            _compare_column(binner, column_profile, columns[name], column_type, family_size)
        )
    column_drifts.sort(key=lambda drift: (-drift.impact, -drift.drifted, -drift.psi))

    warnings = list(table.warnings)
    distributions = _compare_predictions(model, profile, columns, thread_count, family_size)
    is_confirmed = profile.are_predictions_representative or any(
        drift.drifted and drift.importance >= _MIN_CONFIRMING_IMPORTANCE for drift in column_drifts
    )
    if distributions[0].drifted and not is_confirmed:
        distributions = [item.model_copy(update={"drifted": False}) for item in distributions]
        warnings.append(_create_unconfirmed_warning(profile))
    if (row_count := min(len(table), profile.row_count)) < _MIN_RELIABLE_ROWS:
        source = "The request has" if row_count == len(table) else "The model was trained on"
        detail = f"{source} {format_count(row_count, 'row')}, so only a large shift is detectable."
        warnings.append(Note(code="few_rows", detail=detail))

    first = distributions[0]
    return DriftReport(
        model_id=model_id,
        rows=len(table),
        reference_rows=profile.row_count,
        drifted=first.drifted or any(drift.drifted for drift in column_drifts),
        columns=column_drifts,
        prediction=PredictionDrift(
            psi=first.psi,
            p_value=first.p_value,
            drifted=first.drifted,
            reference=profile.prediction_reference,
            distributions=distributions,
        ),
        warnings=warnings,
    )


def _compare_column(
    binner: ColumnBinner,
    profile: ColumnProfile,
    column: Column,
    column_type: ColumnType,
    family_size: int,
) -> ColumnDrift:
    counts = binner.count_rows(profile, column)
    labels = binner.labels_by_column.get(profile.column)
    test_count = family_size * len(counts)
    comparisons = [
        _compare_histogram(histogram, counts[histogram.measure], test_count, column_type, labels)
        for histogram in profile.histograms
        if histogram.measure in counts
    ]
    significant_variations = [
        total_variation
        for distribution, total_variation in comparisons
        if distribution.p_value < SIGNIFICANCE_LEVEL
    ]
    distributions = _sort_distributions(comparisons)
    rates = _compute_rates(profile.histograms[0], counts[profile.histograms[0].measure])
    missing_rate, unseen_rate = (
        DriftRate(reference=rates[index][0], current=rates[index][1])
        for index in (MISSING_BIN, UNSEEN_BIN)
    )
    return ColumnDrift(
        column=profile.column,
        type=column_type,
        psi=distributions[0].psi,
        p_value=distributions[0].p_value,
        drifted=distributions[0].drifted,
        importance=profile.importance,
        impact=profile.importance * max(significant_variations, default=0),
        missing_rate=missing_rate,
        unseen_rate=None if labels is None else unseen_rate,
        unseen_labels=binner.list_unseen_labels(profile, column) if unseen_rate.current else None,
        distributions=distributions,
    )


def _compare_predictions(
    model: Model,
    profile: DriftProfile,
    columns: dict[str, Column],
    thread_count: int,
    family_size: int,
) -> list[DriftDistribution]:
    row_count = len(next(iter(columns.values())).values)
    partitions = predictions.partition_rows(model, np.arange(row_count))
    values = predictions.predict_partitions(partitions, columns, thread_count)
    histograms = profile.predictions
    all_counts = predictions.count_predictions(histograms, values)
    test_count = family_size * len(histograms)
    comparisons = []
    for histogram, counts, name in zip(
        histograms, all_counts, _list_output_names(model), strict=True
    ):
        labels = model.target.classes if histogram.measure == "class" else None
        comparison = _compare_histogram(histogram, counts, test_count, None, labels)
        comparison.distribution.output = name
        comparisons.append(comparison)
    return _sort_distributions(comparisons)


def _list_output_names(model: Model) -> list[str]:
    """Return the `output` of each of the profile's prediction histograms."""
    target = model.target
    if target.task == "multiclass":
        return [target.columns[0]] * 2
    names: Sequence[Label] = model.objective.quantiles or target.classes or target.columns
    return [format_label(name) for name in (names[-1:] if target.task == "binary" else names)]


def _compare_histogram(
    histogram: Histogram,
    counts: Int64Array,
    test_count: int,
    column_type: ColumnType | None,
    labels: Sequence[Label] | None,
) -> _Comparison:
    is_ordered = labels is None and histogram.measure not in _UNORDERED_MEASURES
    shift = compare_counts(histogram, counts, is_ordered)
    p_value = min(1.0, test_count * shift.p_value)
    headers: list[tuple[str, Literal["values", "unseen", "missing"]]] = [
        (label, "values") for label in format_bin_labels(histogram, column_type, labels)
    ]
    headers += [("(unseen)", "unseen"), ("(missing)", "missing")]
    bins = [
        DriftBin(label=label, kind=kind, reference=reference, current=current)
        for (label, kind), (reference, current) in zip(
            headers, _compute_rates(histogram, counts), strict=True
        )
        if reference or current
    ]
    distribution = DriftDistribution(
        measure=histogram.measure,
        psi=shift.psi,
        p_value=p_value,
        drifted=p_value < SIGNIFICANCE_LEVEL and shift.psi >= MIN_PSI,
        bins=bins,
    )
    return _Comparison(distribution, shift.total_variation)


def _compute_rates(histogram: Histogram, counts: Int64Array) -> list[list[float]]:
    """Return the reference and the current fraction of each bin."""
    both_counts = np.array([histogram.counts, counts]).T
    rates: list[list[float]] = (both_counts / both_counts.sum(axis=0)).tolist()
    return rates


def _sort_distributions(comparisons: list[_Comparison]) -> list[DriftDistribution]:
    distributions = [comparison.distribution for comparison in comparisons]
    return sorted(distributions, key=lambda item: (-item.drifted, -item.psi))


def _create_unconfirmed_warning(profile: DriftProfile) -> Note:
    cause = "its validation rows differ from its training rows"
    if profile.prediction_reference == "training":
        cause = "its job had no validation rows"
    return Note(
        code="prediction_shift_unconfirmed",
        detail="The predictions differ from the reference, but no column that the model relies on "
        f"drifted. That is not reported as drift for this model, because {cause}.",
    )
