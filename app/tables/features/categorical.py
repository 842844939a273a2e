"""One-hot encoding of a categorical column, as sparse inputs."""

from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from app.core.arrays import Int32Array
from app.schemas import FailFastList, StoredSchema, stored_as
from app.tables.features import identifiers
from app.tables.features.identifiers import Redaction
from app.tables.table import Column
from app.tables.vocabulary import MISSING_CODE, UNKNOWN_CODE, Label, Vocabulary, normalize_label

NO_INPUT = -1  # the input index of a row whose one-hot encoding is all zeros


class CategoricalFeature(StoredSchema):
    """The inputs are one for each of `labels`, then one for `rare_labels`, then the indicator."""

    column: str
    labels: FailFastList[Label]
    rare_labels: Annotated[FailFastList[Label], stored_as("rare")] = []
    """Labels with too few training rows. If there are any, unseen labels also use their input."""
    has_missing_indicator: Annotated[bool, stored_as("flag")] = False
    redactions: FailFastList[Redaction] = Field(default=[], exclude_if=lambda names: not names)
    """The conversions from a cell to its stored label. See `redact_labels`."""

    @cached_property
    def input_count(self) -> int:
        return len(self.labels) + int(bool(self.rare_labels)) + int(self.has_missing_indicator)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        rare_codes: dict[Any, int] = dict.fromkeys(self.rare_labels, len(self.labels))
        return Vocabulary(rare_codes | {label: code for code, label in enumerate(self.labels)})

    @cached_property
    def _label_keys(self) -> frozenset[str]:
        return frozenset(map(normalize_label, self.labels))

    def redact_labels(self, labels: list[Any]) -> list[Any]:
        """Convert the labels of a table to the form of `labels` and `rare_labels`."""
        if "email" in self.redactions:
            labels = [identifiers.redact_email(label, self._label_keys) for label in labels]
        if "hash" in self.redactions:
            labels = [identifiers.redact_label(label, self._label_keys) for label in labels]
        return labels

    def hash_email_labels(self) -> CategoricalFeature:
        """Return a feature with the same inputs, which stores no email address."""
        if not any(map(identifiers.find_email_domain, [*self.labels, *self.rare_labels])):
            return self
        plain_keys = {
            normalize_label(label)
            for label in self.labels
            if not identifiers.find_email_domain(label)
        }
        hashed_labels = {
            field: [identifiers.redact_label(label, plain_keys) for label in getattr(self, field)]
            for field in ("labels", "rare_labels")
        }
        return self.model_validate(
            self.model_dump(by_alias=False) | hashed_labels | {"redactions": ["hash"]}
        )

    def encode(self, column: Column, input_offset: int, input_indices: Int32Array) -> list[Any]:
        """Write each row's active input to `input_indices`, and return the unseen cells.

        `input_offset` is the index of this feature's first input.
        """
        row_codes, labels = column.get_codes()
        if len(labels) > len(row_codes):  # a small block of a high-cardinality column
            row_codes, labels = column.factorize()
        last_input = input_offset + self.input_count - 1
        special_inputs = {
            MISSING_CODE: last_input if self.has_missing_indicator else NO_INPUT,
            UNKNOWN_CODE: input_offset + len(self.labels) if self.rare_labels else NO_INPUT,
        }
        # The row code of a missing value indexes the last element.
        vocabulary_codes = [*self._vocabulary.get_codes(self.redact_labels(labels)), MISSING_CODE]
        label_inputs = [
            input_offset + code if code >= 0 else special_inputs[code] for code in vocabulary_codes
        ]
        input_indices[:] = np.array(label_inputs, np.int32).take(row_codes)
        if UNKNOWN_CODE not in vocabulary_codes:
            return []
        is_unseen = np.array(vocabulary_codes)[row_codes] == UNKNOWN_CODE
        return [labels[code] for code in row_codes[is_unseen]]


def fit_categorical_feature(
    column: Column, min_label_rows: int, redacts_labels: bool
) -> CategoricalFeature | None:
    """Return the feature of `column`, or None if its encoding would be constant."""
    codes, labels = column.factorize()
    missing_count, *row_counts = np.bincount(codes + 1, minlength=len(labels) + 1).tolist()
    label_counts = dict(zip(labels, row_counts, strict=True))
    redactions: list[Redaction] = []
    if redacts_labels:
        label_counts, redactions = identifiers.redact_label_counts(label_counts)
    feature = CategoricalFeature(
        column=column.name,
        labels=[label for label, count in label_counts.items() if count >= min_label_rows],
        rare_labels=[label for label, count in label_counts.items() if count < min_label_rows],
        has_missing_indicator=missing_count > 0,
        redactions=redactions,
    )
    return feature if feature.input_count > 1 else None
