"""Bins the cells of a model's input columns, for its profile and for new rows."""

from typing import Any

import numpy as np

from app.core.arrays import Float64Array, Int64Array
from app.learning.drift import binning, dates, text
from app.learning.drift.binning import UNSEEN_BIN
from app.learning.model.drift_profile import ColumnProfile, Measure
from app.tables.features import FeatureTransformer
from app.tables.features.identifiers import find_email_domain
from app.tables.table import Column, sample_rows
from app.tables.vocabulary import MISSING_CODE, Label, Vocabulary

_MIN_SAMPLE_ROWS = 1000
_MAX_SAMPLE_ROWS = 20_000
_MAX_SAMPLE_CELLS = 2_000_000
_MAX_LISTED_LABELS = 10
_SECONDS_PER_HOUR = 3600


def choose_sample_size(cells_per_row: int) -> int:
    return min(max(_MAX_SAMPLE_CELLS // cells_per_row, _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS)


class ColumnBinner:
    def __init__(self, features: FeatureTransformer) -> None:
        self._features = features
        self._text_features = {feature.column: feature for feature in features.text_features}
        self._categorical_features = {each.column: each for each in features.categorical_features}
        self.labels_by_column: dict[str, list[Label]] = {
            feature.column: sorted(
                [*feature.labels, *feature.rare_labels],
                key=lambda label: (isinstance(label, str), label),
            )
            for feature in features.categorical_features
        }
        """The labels of each categorical column, in the order that the profile indexes."""

    def fit_profiles(
        self,
        columns: dict[str, Column],
        training_rows: Int64Array,
        held_out_rows: Int64Array,
        importances: dict[str, float],
    ) -> list[ColumnProfile]:
        """Return the profile of each of `columns`. Only `training_rows` define the seen labels."""
        rows = np.concatenate([training_rows, held_out_rows])
        sample = sample_rows(rows, choose_sample_size(len(columns)))
        profiles = []
        for name, column in columns.items():
            absent_labels: list[int] = []
            common_terms: list[int] = []
            column_type = self._features.table_format.column_formats[name].type
            if name in self.labels_by_column:
                counts = self._count_labels(name, column.take(training_rows))
                training_counts = counts[:UNSEEN_BIN].copy()
                absent_labels = np.flatnonzero(training_counts == 0).tolist()
                if len(held_out_rows):
                    counts += self._count_labels(name, column.take(held_out_rows))
                    _move_to_unseen(counts, absent_labels)
                histograms = [binning.fit_label_histogram("value", counts, training_counts)]
            elif name in self._text_features:
                feature = self._text_features[name]
                histograms, common_terms = text.fit_text_histograms(feature, column.take(sample))
            elif column_type == "date":
                numeric = self._features.numeric_features
                parts = {feature.date_part for feature in numeric if feature.column == name}
                histograms = dates.fit_date_histograms(column.to_numbers(sample), parts)
            else:
                values = self._convert_to_numbers(name, column.take(sample))
                edges = [0.5] if column_type == "boolean" else None
                histograms = [binning.fit_histogram("value", values, edges)]
            profiles.append(
                ColumnProfile(
                    column=name,
                    importance=importances[name],
                    histograms=histograms,
                    absent_labels=absent_labels,
                    common_terms=common_terms,
                )
            )
        return profiles

    def count_rows(self, profile: ColumnProfile, column: Column) -> dict[Measure, Int64Array]:
        """Return the counts of `column` for each measure of `profile` that applies to its rows."""
        name = profile.column
        if name in self.labels_by_column:
            counts = self._count_labels(name, column)
            _move_to_unseen(counts, profile.absent_labels)
            return {"value": binning.group_label_counts(counts, profile.histograms[0].edges)}
        if name in self._text_features:
            measures = text.measure_texts(column, profile.common_terms)
        elif self._features.table_format.column_formats[name].type == "date":
            measures = dates.measure_dates(column.to_numbers())
        else:
            measures = {"value": self._convert_to_numbers(name, column)}
        return {
            histogram.measure: binning.count_values(measures[histogram.measure], histogram.edges)
            for histogram in profile.histograms
            if histogram.measure in measures
        }

    def list_unseen_labels(self, profile: ColumnProfile, column: Column) -> list[Label]:
        """Return the most frequent unseen labels of `column`, with addresses as domains."""
        labels, indices, row_counts = self._index_labels(profile.column, column)
        is_unseen = np.isin(indices, [UNSEEN_BIN, *profile.absent_labels]) & (row_counts > 0)
        order = np.argsort(-row_counts[is_unseen], kind="stable")[:_MAX_LISTED_LABELS]
        unseen_labels = (labels[index] for index in np.flatnonzero(is_unseen)[order])
        return list(dict.fromkeys(find_email_domain(label) or label for label in unseen_labels))

    def _convert_to_numbers(self, name: str, column: Column) -> Float64Array:
        """Return the cells as float64, with times of day in hours."""
        values = column.to_numbers().astype(float, copy=False)
        is_time = self._features.table_format.column_formats[name].type == "time"
        return values / _SECONDS_PER_HOUR if is_time else values

    def _count_labels(self, name: str, column: Column) -> Int64Array:
        """Return the rows of each of the model's labels, then the unseen and the missing rows."""
        _, indices, row_counts = self._index_labels(name, column)
        counts = np.zeros(len(self.labels_by_column[name]) + 2, np.int64)
        np.add.at(counts, indices, row_counts)
        return counts

    def _index_labels(self, name: str, column: Column) -> tuple[list[Any], list[int], Int64Array]:
        """Return the labels of `column`, their indices in the model's labels, and their row counts.

        The first label is None. UNKNOWN_CODE equals UNSEEN_BIN, and MISSING_CODE MISSING_BIN.
        """
        known_labels = self.labels_by_column[name]
        vocabulary = Vocabulary({label: index for index, label in enumerate(known_labels)})
        row_codes, labels = column.get_codes()
        stored_labels = self._categorical_features[name].redact_labels(labels)
        indices = [MISSING_CODE, *vocabulary.get_codes(stored_labels)]
        return [None, *labels], indices, np.bincount(row_codes + 1, minlength=len(indices))


def _move_to_unseen(label_counts: Int64Array, label_indices: list[int]) -> None:
    label_counts[UNSEEN_BIN] += label_counts[np.unique(np.array(label_indices, np.int64))].sum()
    label_counts[label_indices] = 0
