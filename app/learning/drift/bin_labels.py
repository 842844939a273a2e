"""The display labels of a histogram's bins."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from app.learning.model.drift_profile import Histogram
from app.tables.formats import ColumnType
from app.tables.vocabulary import Label, format_label

_WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


def format_bin_labels(
    histogram: Histogram, column_type: ColumnType | None, labels: Sequence[Label] | None
) -> list[str]:
    """Return the label of each value bin. `labels` are those that the edges index, if any."""
    measure, edges = histogram.measure, histogram.edges
    if labels is not None:
        boundaries = pairwise([0, *map(int, edges), len(labels)])
        return [_format_label_range(labels[start:stop]) for start, stop in boundaries]
    if measure == "weekday" and len(edges) == len(_WEEKDAYS) - 1:
        return _WEEKDAYS
    if measure == "terms":
        return [f"bucket {index + 1}" for index in range(len(edges) + 1)]
    if column_type == "boolean" and len(edges) == 1:
        return ["false", "true"]
    is_time = column_type == "time" or measure == "hour"
    return _format_intervals(edges, _format_hours if is_time else format_label)


def _format_label_range(labels: Sequence[Label]) -> str:
    if len(labels) <= 2:
        return ", ".join(map(format_label, labels))
    return f"{format_label(labels[0])} … {format_label(labels[-1])} ({len(labels):,} labels)"


def _format_intervals(edges: list[float], format_edge: Callable[[float], str]) -> list[str]:
    if not edges:
        return ["any value"]
    texts = list(map(format_edge, edges))
    inner_labels = [f"{low} to {high}" for low, high in pairwise(texts)]
    return [f"< {texts[0]}", *inner_labels, f"≥ {texts[-1]}"]


def _format_hours(hours: float) -> str:
    minutes = round(60 * hours)
    return f"{minutes // 60:02}:{minutes % 60:02}"
