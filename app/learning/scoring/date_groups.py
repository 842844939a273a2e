"""Date buckets in `group_by` and `cluster_by`, which are written as `ordered_at:week`."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
import polars as pl

from app.config import get_settings
from app.exceptions import InvalidInputError, LimitExceededError
from app.formatting import format_values
from app.learning.scoring.inputs import GroupBy
from app.learning.scoring.labels import EncodedLabels, LabelArray, encode_labels
from app.tables.date_buckets import Frequency, assign_date_buckets, format_bucket, load_time_zone
from app.tables.formats import ReadOptions
from app.tables.readers.typed_columns import build_typed_table
from app.tables.table import Column
from app.tables.vocabulary import format_label

_FREQUENCIES: dict[str, Frequency] = {name: name for name in get_args(Frequency)}


@dataclass(frozen=True)
class DateLabels(EncodedLabels):
    """Date buckets. The labels are in chronological order, followed by None."""


def split_frequency(selector: str) -> tuple[str, Frequency | None]:
    """Split `ordered_at:week`. A selector without a known frequency is entirely a name."""
    name, _, suffix = selector.rpartition(":")
    frequency = _FREQUENCIES.get(suffix) if name else None
    return (name, frequency) if frequency else (selector, None)


def has_date_buckets(group_by: GroupBy | None) -> bool:
    arrays = group_by.values() if isinstance(group_by, dict) else [group_by]
    return any(isinstance(array, DateLabels) for array in arrays)


def bucket_named_arrays(group_by: GroupBy | None, time_zone_name: str) -> GroupBy | None:
    """Bucket the arrays whose name ends with a frequency, unless they are already bucketed."""
    if not isinstance(group_by, dict):
        return group_by
    bucketed = dict(group_by)
    for selector, values in group_by.items():
        name, frequency = split_frequency(selector)
        if frequency and not isinstance(values, DateLabels):
            bucketed[selector] = bucket_labels(values, name, frequency, time_zone_name)
    return bucketed


def bucket_labels(
    values: LabelArray, name: str, frequency: Frequency, time_zone_name: str
) -> DateLabels:
    """Parse text or numbers as a file's date column is parsed, and bucket them."""
    encoded = encode_labels(values)
    cells = [None if label is None else format_label(label) for label in encoded.labels]
    series = pl.Series(values=cells, dtype=pl.String).gather(encoded.codes.ravel())
    table = build_typed_table([(name, series)], ReadOptions(types={name: "date"}), None)
    [column] = table.columns.values()
    buckets = bucket_date_column(column, frequency, time_zone_name)
    return DateLabels(buckets.codes.reshape(encoded.codes.shape), buckets.labels)


def bucket_date_column(column: Column, frequency: Frequency, time_zone_name: str) -> DateLabels:
    """Dates without a UTC offset are wall-clock times in the time zone, and are not shifted."""
    if column.format.unreadable:
        raise InvalidInputError(
            "invalid_date",
            f"{format_values([column.name])} has {format_values(column.format.unreadable[:1])}, "
            "but must hold dates such as 2027-01-04T10:00:00Z. Correct that row.",
        )
    time_zone, max_count = load_time_zone(time_zone_name), get_settings().max_groups
    if (utc_offset := column.format.utc_offset) == "local":
        buckets = assign_date_buckets(column.values, frequency, load_time_zone("UTC"), max_count)
    else:
        buckets = assign_date_buckets(column.values - utc_offset, frequency, time_zone, max_count)
    if len(buckets.starts) > max_count:
        raise LimitExceededError(
            "too_many_groups",
            f"{format_values([column.name])} has more than {max_count:,} {frequency}s "
            "(TALWEG_MAX_GROUPS). Use a longer bucket.",
        )
    labels = [format_bucket(start.replace(tzinfo=time_zone), frequency) for start in buckets.starts]
    return DateLabels(np.where(buckets.codes < 0, len(labels), buckets.codes), [*labels, None])
