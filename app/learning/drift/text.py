"""The measures of a text column: its length, its uncommon terms and a MinHash of its terms."""

import numpy as np

from app.core.arrays import Float64Array
from app.learning.drift.binning import fit_histogram
from app.learning.model.drift_profile import MAX_COMMON_TERMS, Histogram, Measure
from app.tables.features import tokenizer
from app.tables.features.text import TextFeature
from app.tables.table import Column, sample_rows

_MINHASH_BUCKET_COUNT = 24
_MAX_VOCABULARY_ROWS = 400
_MAX_REFERENCE_ROWS = 1000
_MAX_CURRENT_ROWS = 10_000


def fit_text_histograms(feature: TextFeature, column: Column) -> tuple[list[Histogram], list[int]]:
    """Return the histograms and the common terms.

    They come from disjoint rows, because rows that define a vocabulary have fewer terms outside it.
    """
    rows = np.random.default_rng(0).permutation(len(column.values))
    vocabulary_row_count = min(len(rows) // 3, _MAX_VOCABULARY_ROWS)
    common_terms = _find_common_terms(feature, column.take(rows[:vocabulary_row_count]))
    reference = column.take(rows[vocabulary_row_count:][:_MAX_REFERENCE_ROWS])
    bucket_edges = [float(index) for index in range(1, _MINHASH_BUCKET_COUNT)]
    histograms = [
        fit_histogram(measure, values, bucket_edges if measure == "terms" else None)
        for measure, values in measure_texts(reference, common_terms).items()
    ]
    return histograms, common_terms


def measure_texts(column: Column, common_terms: list[int]) -> dict[Measure, Float64Array]:
    """Return the values of each measure, for a sample of the rows."""
    column = column.take(sample_rows(np.arange(len(column.values)), _MAX_CURRENT_ROWS))
    lengths = np.where(column.missing_mask, np.nan, tokenizer.get_text_lengths(column) - 1)
    uncommon_fractions, buckets = [], []
    for block in tokenizer.count_terms(column):
        starts = np.flatnonzero(np.diff(block.rows, prepend=-1))  # of the rows that have a term
        if len(starts):
            is_uncommon = np.isin(block.hashes, common_terms, invert=True)
            term_counts = np.diff(starts, append=len(block.rows))
            uncommon_fractions.append(np.add.reduceat(is_uncommon, starts) / term_counts)
            # A row's smallest hash is in effect a random one of its terms.
            buckets.append(block.hashes[starts] % _MINHASH_BUCKET_COUNT)
    if not buckets:
        return {"length": lengths}
    return {
        "length": lengths,
        "uncommon_terms": np.concatenate(uncommon_fractions),
        "terms": np.concatenate(buckets).astype(float),
    }


def _find_common_terms(feature: TextFeature, column: Column) -> list[int]:
    """Return frequent terms, only among those that the model file already has."""
    if not len(column.values):
        return []
    hashes = np.concatenate([block.hashes for block in tokenizer.count_terms(column)])
    terms, row_counts = np.unique(hashes, return_counts=True)
    is_candidate = (row_counts > 1) & np.isin(terms, feature.term_hashes, assume_unique=True)
    order = np.argsort(-row_counts[is_candidate], kind="stable")
    return sorted(terms[is_candidate][order[:MAX_COMMON_TERMS]].tolist())
