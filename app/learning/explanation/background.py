"""Synthesizes the background rows that a model stores, without copying any training row.

The training rows are sorted by prediction and split into strata. A background row takes each column
from a different row of one stratum, which preserves the correlations that the prediction reflects.
Each value is then replaced with the column's quantile of the same rank, which preserves the
marginal distributions. A text is a bag of terms from all rows of the stratum.
"""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from app.core.arrays import Float64Array, Int64Array, NetworkInputs
from app.learning.explanation.estimators import choose_background_count
from app.learning.explanation.input_entries import (
    build_csr_matrix,
    concatenate_entries,
    get_input_columns,
    get_sparse_entries,
)
from app.learning.model.background_tensors import MAX_TEXT_TERMS
from app.learning.model.model import Model
from app.tables.features.categorical import NO_INPUT
from app.tables.features.text import SparseEntries
from app.tables.table import Table, sample_rows

_MAX_SAMPLE_ROWS = 4096
_MIN_STRATUM_ROWS = 20
_MAX_CANDIDATE_COUNT = 16
_MEAN_TOLERANCE = 0.01  # in standard deviations of the predictions
_MAX_TERMS_PER_DONOR = 2


def synthesize_background(
    model: Model, table: Table, training_rows: Int64Array, max_row_count: int | None = None
) -> NetworkInputs:
    """Draw candidates until one has about the mean prediction of the training rows.

    Predicts at most about twice `max_row_count` rows.
    """
    rng = np.random.default_rng(0)
    sample_size = min(max_row_count or _MAX_SAMPLE_ROWS, _MAX_SAMPLE_ROWS)
    rows = rng.permutation(sample_rows(training_rows, sample_size))
    # The first block of shuffled rows is a random sample of bounded memory.
    sample = next(model.features.transform_blocks(table.take(rows), []))
    predictions = _predict_values(model, sample)
    sampler = _BackgroundSampler(model, sample, _sort_by_prediction(model, predictions), rng)
    candidates, errors = [], []
    with np.errstate(all="ignore"):  # a diverged model can overflow
        means, deviations = predictions.mean(axis=0), predictions.std(axis=0)
        scales = np.where(deviations > 0, deviations, 1)
        for _ in range(np.clip(sample_size // sampler.row_count, 1, _MAX_CANDIDATE_COUNT)):
            candidates.append(sampler.draw_rows())
            offsets = (_predict_values(model, candidates[-1]).mean(axis=0) - means) / scales
            errors.append(np.nan_to_num(np.abs(offsets).mean(), nan=np.inf))
            if errors[-1] <= _MEAN_TOLERANCE:
                break
    return candidates[np.argmin(errors)]


def _predict_values(model: Model, inputs: NetworkInputs) -> Float64Array:
    return model.objective.to_probabilities(model.compute_outputs(inputs))


def _sort_by_prediction(model: Model, predictions: Float64Array) -> Int64Array:
    if model.target.task in ("multiclass", "multilabel"):
        return np.lexsort([predictions.max(axis=1), predictions.argmax(axis=1)])
    return predictions[:, 0].argsort(kind="stable")


class _TextSpans(NamedTuple):
    """The range of one text column's entries in each row."""

    starts: Int64Array
    lengths: Int64Array


class _BackgroundSampler:
    def __init__(
        self, model: Model, sample: NetworkInputs, sorted_rows: Int64Array, rng: np.random.Generator
    ) -> None:
        features = model.features
        self._sample, self._rng = sample, rng
        self._column_count = len(features.required_columns)
        self.row_count = choose_background_count(self._column_count)
        # Each background row's stratum is a window of `sorted_rows`, [background rows, window].
        stratum_size = min(len(sample), max(_MIN_STRATUM_ROWS, len(sample) // self.row_count))
        midpoints = ((np.arange(self.row_count) + 0.5) * len(sample) / self.row_count).astype(int)
        starts = (midpoints - stratum_size // 2).clip(0, len(sample) - stratum_size)
        self._strata = sorted_rows[starts[:, None] + np.arange(stratum_size)]

        input_columns = get_input_columns(features)
        unbinned_count = sample.dense.shape[1] - len(sample.bin_counts)
        first_bins = unbinned_count + sample.bin_counts.cumsum() - sample.bin_counts
        self._dense_columns = input_columns[np.append(np.arange(unbinned_count), first_bins)]
        self._entries = entries = get_sparse_entries(sample)
        categorical_count = sum(feature.input_count for feature in features.categorical_features)
        text_counts = [feature.input_count for feature in features.text_features]
        self._text_spans = [
            _find_text_spans(entries, start, stop, len(sample))
            for start, stop in pairwise(accumulate([categorical_count, *text_counts]))
        ]

        is_label = entries.indices < categorical_count
        label_rows, label_indices = entries.rows[is_label], entries.indices[is_label]
        label_columns = input_columns[sample.dense_width + label_indices]
        self._labels = np.full((len(sample), self._column_count), NO_INPUT, np.int32)
        self._labels[label_rows, label_columns] = label_indices

        # [rows, columns]: the label, or the first scaled value. A missing number sorts last.
        self._keys = self._labels.astype(np.float32)
        feature_count = len(features.numeric_features)
        columns, first_features = np.unique(self._dense_columns[:feature_count], return_index=True)
        self._keys[:, columns] = sample.dense[:, first_features]
        missing_rows, indicators = sample.dense[:, feature_count:unbinned_count].nonzero()
        self._keys[missing_rows, self._dense_columns[feature_count + indicators]] = np.inf
        self._quantile_rows = self._keys.argsort(axis=0, kind="stable")[midpoints]

    def draw_rows(self) -> NetworkInputs:
        columns = np.arange(self._column_count)
        strata = self._rng.permuted(self._strata, axis=1)
        donors = strata[:, self._rng.permutation(columns) % strata.shape[1]]
        tie_breakers = self._rng.random(donors.shape)
        ranks = np.lexsort([tie_breakers, self._keys[donors, columns]], axis=0).argsort(axis=0)
        source_rows = self._quantile_rows[ranks, columns]  # [background rows, columns]

        sample = self._sample
        dense = np.take_along_axis(sample.dense, source_rows[:, self._dense_columns], axis=0)
        dense = np.ascontiguousarray(dense)
        if sample.sparse is None:
            return NetworkInputs(dense, sample.bin_counts)
        labels = self._labels[source_rows, columns]
        label_rows, _ = (labels != NO_INPUT).nonzero()
        ones = np.ones(len(label_rows), np.float32)
        parts = [SparseEntries(label_rows, labels[labels != NO_INPUT], ones)]
        parts += [self._draw_texts(strata, spans) for spans in self._text_spans]
        sparse = build_csr_matrix(
            concatenate_entries(parts), len(dense), sample.sparse.column_count
        )
        return NetworkInputs(dense, sample.bin_counts, sparse)

    def _draw_texts(self, strata: Int64Array, spans: _TextSpans) -> SparseEntries:
        """Give each background row as many terms as the first row of its shuffled stratum has.

        Each donor gives few terms, since it may be the only row of the stratum that has a text.
        """
        donors = np.tile(strata[:, :MAX_TEXT_TERMS], _MAX_TERMS_PER_DONOR)
        lengths = spans.lengths[donors]
        positions = spans.starts[donors] + (self._rng.random(donors.shape) * lengths).astype(int)
        term_counts = np.minimum(lengths[:, :1], MAX_TEXT_TERMS)
        is_drawn = (lengths > 0) & ((lengths > 0).cumsum(axis=1) <= term_counts)
        rows, positions = is_drawn.nonzero()[0], positions[is_drawn]
        indices, weights = self._entries.indices[positions], self._entries.values[positions]
        return build_text_entries(SparseEntries(rows, indices, weights))


def _find_text_spans(entries: SparseEntries, start: int, stop: int, row_count: int) -> _TextSpans:
    """Locate the entries of the sparse inputs `start:stop`, which are adjacent in each row."""
    positions = np.flatnonzero((start <= entries.indices) & (entries.indices < stop))
    offsets = entries.rows[positions].searchsorted(np.arange(row_count + 1))
    return _TextSpans(np.append(positions, 0)[offsets[:-1]], np.diff(offsets))


def build_text_entries(terms: SparseEntries) -> SparseEntries:
    """Remove each row's repeated terms, and L2-normalize it as `TextFeature.encode` does."""
    keys = terms.rows << 32 | terms.indices
    _, first_positions = np.unique(keys, return_index=True)
    rows, weights = terms.rows[first_positions], terms.values[first_positions]
    norms = np.sqrt(np.bincount(rows, weights**2)).astype(np.float32)
    return SparseEntries(rows, terms.indices[first_positions], weights / norms[rows])
