"""Derives a background from a model's fitted features, for a model file that stores none.

The features have the quantiles or the scaling of numbers, and the frequencies of terms. They have
no correlations and no frequencies of labels, so columns are independent and labels are uniform.
"""

from statistics import NormalDist

import numpy as np

from app.core.arrays import CsrMatrix, Float64Array, NetworkInputs
from app.learning.explanation.background import build_text_entries
from app.learning.explanation.estimators import choose_background_count
from app.learning.explanation.input_entries import build_csr_matrix, concatenate_entries
from app.learning.model.background_tensors import MAX_TEXT_TERMS
from app.tables.features import FeatureTransformer
from app.tables.features.date_parts import DATE_PARTS
from app.tables.features.numeric import NumericEncoder, NumericFeature
from app.tables.features.text import SparseEntries

_MEDIAN_EDGE_TOLERANCE = 0.15  # as a fraction of the edges


def approximate_background(features: FeatureTransformer) -> NetworkInputs:
    rng = np.random.default_rng(0)
    row_count = choose_background_count(len(features.required_columns))
    levels = (np.arange(row_count) + 0.5) / row_count
    normal_scores = np.array([NormalDist().inv_cdf(level) for level in levels])
    values = np.empty((row_count, len(features.numeric_features)))
    values_by_column: dict[str, Float64Array] = {}
    for index, feature in enumerate(features.numeric_features):
        if feature.column not in values_by_column:
            quantiles = _estimate_quantiles(features, feature, levels, normal_scores)
            values_by_column[feature.column] = rng.permutation(quantiles)
        values[:, index] = values_by_column[feature.column]
        if feature.date_part:
            values[:, index] = DATE_PARTS[feature.date_part].extract(values[:, index])
    encoder = NumericEncoder(features.numeric_features, features.soft_clip_limit)
    dense = np.empty((row_count, encoder.column_count), np.float32)
    encoder.encode(values, dense, encoder.create_anomaly_counts())
    sparse = _draw_sparse_inputs(features, levels, rng) if features.sparse_input_count else None
    return NetworkInputs(dense, encoder.bin_counts, sparse)


def _estimate_quantiles(
    features: FeatureTransformer,
    feature: NumericFeature,
    levels: Float64Array,
    normal_scores: Float64Array,
) -> Float64Array:
    if features.table_format.column_formats[feature.column].type == "boolean":
        return (levels < feature.center).astype(float)  # `center` is the mean
    normal_quantiles = feature.center + feature.scale * normal_scores
    if not feature.bin_edges:
        # Only standard scaling gives a mean and a standard deviation. Otherwise, `center` is the
        # median, or 0 for raw features and pixels.
        is_standard = features.mode == "standard"
        return normal_quantiles if is_standard else np.full(len(levels), feature.center)
    edges = np.array(feature.bin_edges)
    edge_levels = np.linspace(0, 1, len(edges))
    # The edges are equally likely quantiles, unless many rows have the same value.
    if abs(np.interp(feature.center, edges, edge_levels) - 0.5) <= _MEDIAN_EDGE_TOLERANCE:
        # The outer edges are the extremes, which would overweight the tails.
        inner_levels = levels.clip(edge_levels[1], edge_levels[-2])
        return np.asarray(np.interp(inner_levels, edge_levels, edges))
    nearest_edges: Float64Array = edges[np.abs(normal_quantiles[:, None] - edges).argmin(axis=1)]
    return nearest_edges


def _draw_sparse_inputs(
    features: FeatureTransformer, levels: Float64Array, rng: np.random.Generator
) -> CsrMatrix:
    rows = np.arange(len(levels))
    parts, offset = [], 0
    for categorical in features.categorical_features:
        labels = (rng.permutation(levels) * len(categorical.labels)).astype(int)
        parts.append(SparseEntries(rows, offset + labels, np.ones(len(rows), np.float32)))
        offset += categorical.input_count
    for text in features.text_features:
        idf_weights = np.array(text.idf_weights)
        frequencies = np.exp(1 - idf_weights.clip(max=50))  # the fraction of rows with each term
        term_count = int(np.clip(frequencies.sum().round(), 1, MAX_TEXT_TERMS))
        terms = rng.choice(
            len(frequencies), len(rows) * term_count, p=frequencies / frequencies.sum()
        )
        entries = SparseEntries(rows.repeat(term_count), offset + terms, idf_weights[terms])
        parts.append(build_text_entries(entries))
        offset += text.input_count
    return build_csr_matrix(concatenate_entries(parts), len(rows), offset)
