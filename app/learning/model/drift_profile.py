"""The drift profile: histograms of a model's training columns and of its predictions.

It is the content of `profile.json` in a model file. `app.learning.drift` builds and reads it.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from app.learning.schemas.request import UnitFraction
from app.schemas import FailFastList, Schema
from app.tables.features import FeatureTransformer
from app.tables.target import Target

Measure = Literal[
    "value",
    "length",
    "uncommon_terms",
    "terms",
    "period",
    "year",
    "weekday",
    "hour",
    "class",
    "confidence",
]
PredictionReference = Literal["held_out", "training"]

MAX_COMMON_TERMS = 500
_MAX_EDGES = 63
# The first measure of a column is required, and counts its missing values.
_TEXT_MEASURES = ["length", "uncommon_terms", "terms"]
_DATE_MEASURES = ["period", "year", "weekday", "hour"]

_RowCount = Annotated[int, Field(ge=0, le=2**40)]
_Uint32 = Annotated[int, Field(ge=0, lt=2**32)]
_Edge = Annotated[float, Field(ge=-1e300, le=1e300)]


class Histogram(Schema):
    measure: Measure
    edges: Annotated[FailFastList[_Edge], Field(max_length=_MAX_EDGES)]
    """Bin `i` is [edges[i - 1], edges[i]). Labels and classes are binned by their index."""
    counts: FailFastList[_RowCount]
    """The rows in each bin, then the rows with an unseen label, then those with a missing value."""
    doubleton_count: _RowCount = 0
    """The labels with exactly two training rows, which determine the error of the unseen count."""

    @model_validator(mode="after")
    def _check_bins(self) -> Self:
        if self.edges != sorted(set(self.edges)):
            raise ValueError("`edges` must be strictly increasing")
        if len(self.counts) != len(self.edges) + 3 or not any(self.counts):
            raise ValueError(f"`counts` must have {len(self.edges) + 3} entries, not all zero")
        return self

    def check_index_edges(self, label_count: int) -> None:
        """Raise ValueError unless the edges divide `label_count` labels into nonempty bins."""
        if not all(edge.is_integer() and 0 < edge < label_count for edge in self.edges):
            raise ValueError(f"`edges` must be label indices from 1 to {label_count - 1}")


class ColumnProfile(Schema):
    column: str
    importance: UnitFraction
    histograms: Annotated[FailFastList[Histogram], Field(min_length=1, max_length=4)]
    absent_labels: FailFastList[_Uint32] = []
    """The indices of the model's labels that no training row had, as after a warm start."""
    common_terms: Annotated[FailFastList[_Uint32], Field(max_length=MAX_COMMON_TERMS)] = []
    """The hashes of the most frequent terms of a text column."""


class DriftProfile(Schema):
    row_count: _RowCount
    columns: FailFastList[ColumnProfile]
    predictions: FailFastList[Histogram]
    """One for each output; or, for a multiclass model, `class` and `confidence`."""
    prediction_reference: PredictionReference
    are_predictions_representative: bool
    """Whether `predictions` is distributed like the predictions for new training-like rows."""

    def to_json(self) -> bytes:
        return self.model_dump_json(exclude_defaults=True).encode()

    def check_model(self, features: FeatureTransformer, target: Target, output_count: int) -> None:
        """Raise ValueError unless this profile can belong to the described model."""
        if [profile.column for profile in self.columns] != features.required_columns:
            raise ValueError("`columns` must list the model's input columns, in order")
        label_counts = {
            feature.column: len(feature.labels) + len(feature.rare_labels)
            for feature in features.categorical_features
        }
        text_names = {feature.column for feature in features.text_features}
        for profile in self.columns:
            column_type = features.table_format.column_formats[profile.column].type
            if profile.column in label_counts:
                allowed = ["value"]
            elif profile.column in text_names:
                allowed = _TEXT_MEASURES
            else:
                allowed = _DATE_MEASURES if column_type == "date" else ["value"]
            measures = [histogram.measure for histogram in profile.histograms]
            if measures != [allowed[0], *(name for name in allowed[1:] if name in measures)]:
                raise ValueError(f"a {column_type} column cannot have the measures {measures}")
            label_count = label_counts.get(profile.column, 0)
            if any(index >= label_count for index in profile.absent_labels):
                raise ValueError(f"`absent_labels` must be indices below {label_count}")
            if profile.column in label_counts:
                profile.histograms[0].check_index_edges(label_count)
        is_multiclass = target.task == "multiclass"
        expected = ["class", "confidence"] if is_multiclass else ["value"] * output_count
        if [histogram.measure for histogram in self.predictions] != expected:
            raise ValueError("`predictions` does not match the model's outputs")
        if is_multiclass:
            self.predictions[0].check_index_edges(output_count)
