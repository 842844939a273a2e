"""Categorical labels in a loss request: classes and groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import Float64Array, Int64Array
from app.core.losses.definitions import locate_first_true
from app.exceptions import InvalidInputError
from app.formatting import suggest_name
from app.tables.vocabulary import Label, format_label, is_exact_integer, normalize_cell_text


@dataclass(frozen=True)
class EncodedLabels:
    """A dictionary-encoded array, whose element `i` is `labels[codes[i]]`."""

    codes: NDArray[Any]
    labels: Sequence[Label | None]

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    def take_rows(self, indices: Int64Array) -> Self:
        """Return these rows, without the labels that no longer occur."""
        codes = self.codes[indices]
        is_used = np.bincount(codes.ravel(), minlength=len(self.labels)) > 0
        return type(self)((is_used.cumsum() - 1)[codes], list(compress(self.labels, is_used)))

    def locate_first_invalid(
        self, field: str, is_invalid: Sequence[bool]
    ) -> tuple[str, Label | None]:
        """Return the field path and label of the first element whose label `is_invalid`."""
        field_path, index = locate_first_true(field, np.array(is_invalid)[self.codes])
        return field_path, self.labels[self.codes[index]]


LabelArray = Float64Array | EncodedLabels


def encode_labels(values: LabelArray) -> EncodedLabels:
    """Dictionary-encode `values` such that equivalent labels have one code."""
    if isinstance(values, EncodedLabels):
        return _merge_equivalent_labels(values)
    unique_values = np.unique(values)
    labels = [int(value) if is_exact_integer(value) else value for value in unique_values.tolist()]
    return EncodedLabels(unique_values.searchsorted(values), labels)


def index_classes(classes: Sequence[Label]) -> dict[str, int]:
    """Return the index of each class, keyed by `format_label`."""
    class_indices: dict[str, int] = {}
    for index, label in enumerate(classes):
        if class_indices.setdefault(format_label(label), index) != index:
            detail = f"classes[{index}] repeats {label!r:.60}. List each class once."
            raise InvalidInputError("invalid_classes", detail)
    return class_indices


def convert_to_class_indices(
    values: LabelArray, class_indices: dict[str, int], field: str = "y_true"
) -> Float64Array:
    encoded = encode_labels(values)
    indices_by_code = [class_indices.get(format_label(label)) for label in encoded.labels]
    if None in indices_by_code:
        is_unknown = [index is None for index in indices_by_code]
        field_path, label = encoded.locate_first_invalid(field, is_unknown)
        hint = suggest_name(format_label(label), class_indices)
        raise InvalidInputError(
            "unknown_class", f"{field_path} is {label!r:.60}, which is not in `classes`. {hint}"
        )
    indices: Float64Array = np.array(indices_by_code, np.float64)[encoded.codes]
    return indices


def convert_to_numbers(values: LabelArray, field: str, fix: str) -> Float64Array:
    """Convert booleans to 0 and 1. Text raises an error that ends with `fix`."""
    if not isinstance(values, EncodedLabels):
        return values
    is_text = [not isinstance(label, int | float) for label in values.labels]
    if any(is_text):
        field_path, label = values.locate_first_invalid(field, is_text)
        raise InvalidInputError(
            "text_label", f"{field_path} is {label!r:.60}, but must be a number. {fix}"
        )
    numbers: Float64Array = np.array(values.labels, np.float64)[values.codes]
    return numbers


def _merge_equivalent_labels(encoded: EncodedLabels) -> EncodedLabels:
    labels = [
        normalize_cell_text(label) if isinstance(label, str) else label for label in encoded.labels
    ]
    if labels == encoded.labels:
        return encoded
    merged_codes: dict[Label | None, int] = {}
    new_codes = [merged_codes.setdefault(label, len(merged_codes)) for label in labels]
    return EncodedLabels(np.array(new_codes, np.int32)[encoded.codes], list(merged_codes))
