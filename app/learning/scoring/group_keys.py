"""Encodes the values of `group_by` and `cluster_by` as one integer code for each row."""

from collections.abc import Sequence

import numpy as np

from app.config import get_settings
from app.core.arrays import Float64Array, Int64Array
from app.exceptions import InvalidInputError, LimitExceededError
from app.learning.scoring.inputs import GroupBy, flatten_row_values
from app.learning.scoring.labels import EncodedLabels, LabelArray, encode_labels
from app.learning.scoring.schemas import GroupKey
from app.tables.table import MAX_EXACT_INTEGER
from app.tables.vocabulary import Label


def assign_clusters(cluster_by: GroupBy, row_count: int) -> Int64Array:
    """Return each row's cluster code. Codes may be unused, and their count has no limit."""
    if not isinstance(cluster_by, dict):
        return _encode_clusters(cluster_by, "cluster_by", row_count)
    codes = np.zeros(row_count, np.int64)
    for name, values in cluster_by.items():
        new_codes = _encode_clusters(values, f"cluster_by.{name[:60]}", row_count)
        codes = _compact_codes(codes * (int(new_codes.max()) + 1) + new_codes)
    return codes


def _encode_clusters(values: LabelArray, field: str, row_count: int) -> Int64Array:
    if isinstance(values, EncodedLabels):
        return flatten_row_values(encode_labels(values).codes, field, row_count)
    _check_exact_integers(values, field)
    numbers = flatten_row_values(values, field, row_count)
    keys = numbers.astype(np.int64)
    if not (keys == numbers).all():
        keys = (numbers + 0.0).view(np.int64)  # the addition converts -0.0 to 0.0
    return _compact_codes(keys)


def _compact_codes(keys: Int64Array) -> Int64Array:
    """Map `keys` to codes of at most `len(keys)`, without a sort if their range is that small."""
    min_key, max_key = int(keys.min()), int(keys.max())
    if min_key >= 0 and max_key <= len(keys):
        return keys
    if max_key - min_key <= len(keys):
        return keys - min_key
    return np.unique(keys, return_inverse=True)[1]


def assign_groups(group_by: GroupBy, row_count: int) -> tuple[Int64Array, Sequence[GroupKey]]:
    """Return each row's group code and each code's key. Named arrays give composite keys."""
    if not isinstance(group_by, dict):
        encoded = _encode_groups(group_by, "group_by", row_count)
        return encoded.codes, encoded.labels
    codes = np.zeros(row_count, np.int64)
    keys: list[dict[str, Label | None]] = [{}]
    for name, values in group_by.items():
        encoded = _encode_groups(values, f"group_by.{name[:60]}", row_count)
        label_count = len(encoded.labels)
        pair_codes = codes * label_count + encoded.codes
        unique_pair_codes = np.unique(pair_codes, sorted=True)
        _check_group_count(len(unique_pair_codes))
        codes = unique_pair_codes.searchsorted(pair_codes)
        key_codes, label_codes = np.divmod(unique_pair_codes, label_count)
        keys = [
            keys[key_code] | {name: encoded.labels[label_code]}
            for key_code, label_code in zip(key_codes.tolist(), label_codes.tolist(), strict=True)
        ]
    return codes, keys


def _encode_groups(values: LabelArray, field: str, row_count: int) -> EncodedLabels:
    if not isinstance(values, EncodedLabels):
        _check_exact_integers(values, field)
    encoded = encode_labels(values)
    _check_group_count(len(encoded.labels))
    return EncodedLabels(flatten_row_values(encoded.codes, field, row_count), encoded.labels)


def _check_group_count(group_count: int) -> None:
    max_group_count = get_settings().max_groups
    if group_count > max_group_count:
        raise LimitExceededError(
            "too_many_groups",
            f"group_by has {group_count:,} groups, and the limit is {max_group_count:,} "
            "(TALWEG_MAX_GROUPS). Use fewer groups, or include `per_sample`.",
        )


def _check_exact_integers(values: Float64Array, field: str) -> None:
    max_magnitude = max(values.max(), -values.min())
    if max_magnitude >= MAX_EXACT_INTEGER:
        raise InvalidInputError(
            "invalid_label",
            f"{field} contains {max_magnitude:.0f}, which float64 cannot represent exactly. "
            "Send it as text.",
        )
