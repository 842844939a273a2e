"""Aggregates per-row losses by the values of `group_by`, with each group's baseline and metrics."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from app.core.arrays import Float64Array, Int64Array
from app.core.metrics import MetricInputs, compute_metrics
from app.formatting import format_count
from app.learning.scoring.date_groups import DateLabels, has_date_buckets
from app.learning.scoring.group_keys import assign_groups
from app.learning.scoring.inputs import GroupBy
from app.learning.scoring.report_metrics import apply_decision_options, list_scalar_metrics
from app.learning.scoring.row_losses import compute_best_constant
from app.learning.scoring.schemas import GroupLoss, ReportOptions
from app.request_context import raise_if_cancelled
from app.schemas import Note

# A baseline can take a millisecond, however few rows its group has.
_MAX_DEFAULT_DETAILED_GROUP_COUNT = 1000


def compute_groups(
    group_by: GroupBy,
    inputs: MetricInputs,
    options: ReportOptions,
    losses: Float64Array,
    contributions: Float64Array,
) -> tuple[list[GroupLoss], list[Note]]:
    """Return the non-empty groups, by date and then by descending share. Arrays are [rows]."""
    codes, keys = assign_groups(group_by, len(losses))
    weights, row_counts = inputs.weights, np.bincount(codes)
    weight_sums = row_counts if weights is None else np.bincount(codes, weights)
    loss_sums = np.bincount(codes, losses if weights is None else losses * weights)
    values = loss_sums / weight_sums if options.reduction == "mean" else loss_sums
    fractions = np.bincount(codes, contributions) / (contributions.sum() or 1.0)
    order = np.lexsort([-fractions, *reversed(_list_date_codes(group_by, codes, len(row_counts)))])
    groups: dict[int, GroupLoss] = {
        code: {
            "group": keys[code],
            "n": int(row_counts[code]),
            "value": float(values[code]) if weight_sums[code] else None,
            "share": float(fractions[code]),
        }
        for code in order[row_counts[order] > 0].tolist()
    }
    is_requested = "group_details" in options.include or has_date_buckets(group_by)
    if is_requested or len(groups) <= _MAX_DEFAULT_DETAILED_GROUP_COUNT:
        rows_by_code = _split_rows(codes, row_counts)
        warnings = _add_details(
            groups, rows_by_code, apply_decision_options(inputs, options), options
        )
    else:
        detail = (
            f"There are {len(groups):,} groups. Above {_MAX_DEFAULT_DETAILED_GROUP_COUNT:,}, their "
            "baselines and metrics are omitted unless `include` has group_details."
        )
        warnings = [Note(code="group_details_omitted", detail=detail)]
    return list(groups.values()), warnings


def _list_date_codes(group_by: GroupBy, codes: Int64Array, code_count: int) -> list[Int64Array]:
    """For each array of date buckets, return the bucket [groups] of each group."""
    date_codes = []
    for array in group_by.values() if isinstance(group_by, dict) else [group_by]:
        if isinstance(array, DateLabels):
            date_codes.append(np.zeros(code_count, np.int64))
            date_codes[-1][codes] = array.codes.ravel()
    return date_codes


def _split_rows(codes: Int64Array, row_counts: Int64Array) -> list[Int64Array]:
    # The stable sort of integers of up to 16 bits is a radix sort.
    order = codes.astype(np.min_scalar_type(len(row_counts))).argsort(kind="stable")
    return np.split(order, row_counts.cumsum()[:-1])


def _add_details(
    groups: dict[int, GroupLoss],
    rows_by_code: Sequence[Int64Array],
    inputs: MetricInputs,
    options: ReportOptions,
) -> list[Note]:
    """Set each group's baseline and scalar metrics. Return a warning for each undefined metric."""
    metric_names = list_scalar_metrics(options)
    undefined_counts = Counter[str]()
    for code, group in groups.items():
        raise_if_cancelled()
        group["baseline"] = None
        if metric_names:
            group["metrics"] = dict.fromkeys(metric_names)
        if group["value"] is None:
            continue
        rows = rows_by_code[code]
        group_inputs = replace(
            inputs,
            y=inputs.y.take(rows, axis=0),
            outputs=inputs.outputs.take(rows, axis=1),
            weights=None if inputs.weights is None else inputs.weights[rows],
        )
        group["baseline"] = compute_best_constant(group_inputs, options.reduction)
        if metric_names:
            group["metrics"], warnings = compute_metrics(metric_names, group_inputs)
            undefined_counts.update(warning.detail for warning in warnings)
    return [
        Note(code="undefined_metric", detail=f"In {format_count(count, 'group')}, {detail}")
        for detail, count in undefined_counts.items()
    ]
