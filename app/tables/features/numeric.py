"""Encodes numbers as dense inputs: scaled values, missing indicators and bin positions."""

import math
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from app.core.arrays import BoolArray, Float32Array, Float64Array, Int32Array, Int64Array
from app.core.jit import inlined, kernel
from app.schemas import FailFastList, StoredSchema, omit_if_none, stored_as
from app.tables.features.date_parts import DatePart

_BoundedFloat = Annotated[float, Field(ge=-1e39, le=1e39)]

IMPUTED, OUT_OF_RANGE = 0, 1  # the rows of `anomaly_counts`

_NORMAL_IQR = 1.349  # the interquartile range of the standard normal distribution
_MAX_SCALED_VALUE = 3e38  # finite in float32

# The margin beyond each end of the training range, as a multiple of that range. It grows with the
# end's distance from the centre, because new rows often exceed the extremes of a heavy tail.
_MIN_RANGE_MARGIN = 0.5
_MAX_RANGE_MARGIN = 10
_RANGE_MARGIN_PER_SCALE = 0.1


class NumericFeature(StoredSchema):
    column: str
    date_part: Annotated[DatePart | None, stored_as("part")] = omit_if_none()
    """The part to extract from a date or a time. None uses the value itself."""
    center: _BoundedFloat = 0
    """Subtracted from each value, and imputed for a missing value."""
    scale: Annotated[float, Field(gt=0)] = 1
    has_missing_indicator: Annotated[bool, stored_as("flag")] = False
    bin_edges: Annotated[FailFastList[_BoundedFloat], stored_as("edges")] = []
    """The edges of the piecewise-linear encoding, if the feature has one."""
    value_range: Annotated[tuple[_BoundedFloat, _BoundedFloat] | None, stored_as("range")] = (
        omit_if_none()
    )
    """The training minimum and maximum. Omitted if they are the outer `bin_edges`."""

    @model_validator(mode="after")
    def _check_bin_edges(self) -> Self:
        if len(self.bin_edges) == 1 or self.bin_edges != sorted(set(self.bin_edges)):
            raise ValueError("`edges` must be empty, or at least two strictly increasing values")
        return self

    @property
    def bin_count(self) -> int:
        return max(len(self.bin_edges) - 1, 0)

    def compute_limits(self) -> tuple[float, float]:
        """Return the bounds beyond which a value is far outside the training range."""
        extremes = self.value_range or self.bin_edges
        if self.date_part or not extremes or extremes[0] >= extremes[-1]:
            return -math.inf, math.inf
        minimum, maximum = extremes[0], extremes[-1]
        lower_margin, upper_margin = (
            min(
                max(_RANGE_MARGIN_PER_SCALE * distance / self.scale, _MIN_RANGE_MARGIN),
                _MAX_RANGE_MARGIN,
            )
            for distance in (self.center - minimum, maximum - self.center)
        )
        width = maximum - minimum
        return minimum - lower_margin * width, maximum + upper_margin * width


class Scaling(NamedTuple):
    center: float
    scale: float


def fit_standard_scaling(values: Float64Array) -> Scaling:
    return Scaling(float(values.mean()), float(values.std()) or 1.0)


def fit_robust_scaling(sorted_values: Float64Array) -> Scaling:
    """Return the median and the IQR, rescaled to equal the standard deviation of normal data."""
    quantile_indices = np.array([0.01, 0.25, 0.5, 0.75, 0.99]) * (len(sorted_values) - 1)
    p01, p25, median, p75, p99 = sorted_values[quantile_indices.round().astype(int)]
    scale = (p75 - p25) / _NORMAL_IQR
    # The IQR is zero if most rows have the same value.
    if not scale and p01 < p99:
        scale = np.clip(sorted_values, p01, p99).std()
    if not scale:
        scale = (sorted_values[-1] - sorted_values[0]) / 4
    return Scaling(float(median), float(scale) or 1.0)


def fit_bin_edges(sorted_values: Float64Array, max_bin_count: int) -> list[float]:
    """Return the quantiles, or the distinct values if there are fewer of them.

    Returns no edges instead of a single bin, which would duplicate the scaled value.
    """
    edges = sorted_values[np.concatenate([[True], sorted_values[1:] != sorted_values[:-1]])]
    if len(edges) > max_bin_count + 1:
        quantile_indices = np.linspace(0, len(sorted_values) - 1, max_bin_count + 1)
        edges = np.unique(sorted_values[quantile_indices.round().astype(int)])
    return edges.tolist() if len(edges) > 2 else []


class NumericEncoder:
    """Writes the dense matrix: all scaled values, then missing indicators, then bin positions.

    A bin position is one column, which the engine expands to one input for each bin.
    """

    def __init__(self, features: list[NumericFeature], soft_clip_limit: float | None) -> None:
        edge_counts = np.array([len(feature.bin_edges) for feature in features], np.int64)
        self._centers = np.array([feature.center for feature in features], float)
        self._scales = np.array([feature.scale for feature in features], float)
        self._inverse_clip_limit = 1 / soft_clip_limit if soft_clip_limit else 0.0
        self._has_indicator = np.array(
            [feature.has_missing_indicator for feature in features], bool
        )
        # The missing values of a date are reported once, by the feature without a date part.
        is_date_part = np.array([feature.date_part is not None for feature in features], bool)
        self._reports_missing = ~(self._has_indicator | is_date_part)
        self._limits = np.array([feature.compute_limits() for feature in features]).reshape(-1, 2)
        self._edge_offsets = np.concatenate([[0], np.cumsum(edge_counts)])
        self._edges = np.array([edge for feature in features for edge in feature.bin_edges], float)
        self.bin_counts: Int32Array = (edge_counts[edge_counts > 0] - 1).astype(np.int32)
        self.column_count = len(features) + int(self._has_indicator.sum()) + len(self.bin_counts)

    def create_anomaly_counts(self) -> Int64Array:
        return np.zeros((2, len(self._centers)), np.int64)

    def encode(self, values: Float64Array, dense: Float32Array, anomaly_counts: Int64Array) -> bool:
        """Encode `values` [rows, features] into the first rows of `dense`.

        Adds to `anomaly_counts` [2, features], and returns whether it did. The row IMPUTED counts
        missing values of features that had none in training. The row OUT_OF_RANGE counts values
        beyond `NumericFeature.compute_limits`.
        """
        return _encode_values(
            values,
            self._centers,
            self._scales,
            self._inverse_clip_limit,
            self._has_indicator,
            self._reports_missing,
            self._edge_offsets,
            self._edges,
            self._limits,
            dense,
            anomaly_counts,
        )


@kernel
def _encode_values(
    values: Float64Array,  # [rows, features]
    centers: Float64Array,  # [features]
    scales: Float64Array,  # [features]
    inverse_clip_limit: float,  # 0 disables soft clipping
    has_indicator: BoolArray,  # [features]
    reports_missing: BoolArray,  # [features]
    edge_offsets: Int64Array,  # [features + 1], into `edges`
    edges: Float64Array,
    limits: Float64Array,  # [features, 2]
    dense: Float32Array,  # output, [at least rows, dense columns]
    anomaly_counts: Int64Array,  # output, [2, features]
) -> bool:
    row_count, feature_count = values.shape
    indicator_column = feature_count
    position_column = feature_count
    for feature in range(feature_count):
        if has_indicator[feature]:
            position_column += 1
    has_anomalies = False
    for feature in range(feature_count):
        center, scale = centers[feature], scales[feature]
        feature_edges = edges[edge_offsets[feature] : edge_offsets[feature + 1]]
        lower_limit, upper_limit = limits[feature, 0], limits[feature, 1]
        missing_count = out_of_range_count = 0
        for row in range(row_count):
            is_missing = math.isnan(values[row, feature])
            missing_count += is_missing
            value = center if is_missing else values[row, feature]
            out_of_range_count += (value < lower_limit) | (value > upper_limit)
            scaled = min(max((value - center) / scale, -_MAX_SCALED_VALUE), _MAX_SCALED_VALUE)
            if inverse_clip_limit:
                scaled = scaled / math.sqrt(1 + (scaled * inverse_clip_limit) ** 2)
            dense[row, feature] = scaled
            if has_indicator[feature]:
                dense[row, indicator_column] = is_missing
            if len(feature_edges):
                dense[row, position_column] = _compute_bin_position(value, feature_edges)
        if has_indicator[feature]:
            indicator_column += 1
        if len(feature_edges):
            position_column += 1
        imputed_count = missing_count if reports_missing[feature] else 0
        if imputed_count or out_of_range_count:
            anomaly_counts[IMPUTED, feature] += imputed_count
            anomaly_counts[OUT_OF_RANGE, feature] += out_of_range_count
            has_anomalies = True
    return has_anomalies


@inlined
def _compute_bin_position(value: float, edges: Float64Array) -> float:
    """Return the index of the bin of `value` plus its fraction of that bin, in [0, bin count]."""
    # A branchless linear scan is faster than a binary search, whose branches are unpredictable.
    bin_index = 0
    for edge_index in range(1, len(edges) - 1):
        bin_index += edges[edge_index] <= value
    fraction = (value - edges[bin_index]) / (edges[bin_index + 1] - edges[bin_index])
    return float(bin_index + min(max(fraction, 0.0), 1.0))
