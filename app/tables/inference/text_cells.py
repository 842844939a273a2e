"""A dictionary-encoded text column, so that each distinct cell is analysed and parsed once."""

import re
from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from app.core.arrays import BoolArray, Float64Array, Int32Array
from app.tables.dialect_evidence import DialectEvidence
from app.tables.formats import DateOrder, DecimalMark
from app.tables.inference import date_parsing, number_parsing
from app.tables.inference.raw_columns import MixedCells
from app.tables.vocabulary import (
    MISSING_CODE,
    MISSING_LABEL_MARKERS,
    MISSING_VALUE_MARKERS,
    REGION_CODES,
)

_SAMPLE_SIZE = 200
# Up to this many values, a Python loop is faster than the fixed cost of calling polars.
_MAX_PYTHON_VALUES = 256
_MAX_MARKER_BYTES = max(len(marker.encode()) for marker in MISSING_VALUE_MARKERS)
_COUNTRY_CODE_PATTERN = re.compile("[A-Z]{2}")


class TextCells:
    """A text column as `labels`, its distinct trimmed cells in order of appearance, and `codes`.

    `codes` has each row's index into `labels`, or MISSING_CODE for an empty cell or one of
    `missing_markers`. Other arrays have one element for each label, unless documented otherwise.
    """

    def __init__(self, name: str, cells: pl.Series | MixedCells, missing_markers: list[str]):
        self.name = name
        self.binary_numbers: Float64Array | None = None
        """By row, the numbers that the file stores in binary. They are not parsed from `labels`."""
        if isinstance(cells, MixedCells):
            if cells.numeric.type is None:
                self.binary_numbers = cells.numeric.values
            cells = cells.text.cast(pl.String).fill_null(cells.numeric.to_text())
        self.codes, self.labels = _factorize_cells(cells)
        if not self._has_few_clean_labels(missing_markers):
            self._clean_labels(missing_markers)

    def _has_few_clean_labels(self, missing_markers: list[str]) -> bool:
        return len(self.labels) <= _MAX_PYTHON_VALUES and all(
            label and label.isascii() and label == label.strip() and label not in missing_markers
            for label in self.labels.to_list()
        )

    def _clean_labels(self, missing_markers: list[str]) -> None:
        """Apply a vectorized `normalize_cell_text`, merge equal labels and drop missing ones."""
        cleaned = self.labels.str.strip_chars()
        if cleaned.str.contains(r"[^\x00-\x7f]").any():
            cleaned = cleaned.str.normalize("NFC").str.replace_all("[\u00a0\u202f]", " ")
        is_missing = cleaned.is_in(["", *missing_markers])
        if is_missing.any() or (cleaned != self.labels).any():
            new_codes, self.labels = _factorize_cells(cleaned.set(is_missing, None))
            self.codes = self.expand_to_rows(new_codes, MISSING_CODE)

    def expand_to_rows(self, label_values: NDArray[Any], missing_value: float) -> NDArray[Any]:
        """Return each row's element of `label_values`, or `missing_value` if it has no label."""
        return np.append(label_values, np.array(missing_value, label_values.dtype)).take(self.codes)

    @cached_property
    def row_counts(self) -> NDArray[Any]:
        return np.bincount(self.codes + 1, minlength=len(self.labels) + 1)[1:]

    @cached_property
    def value_mask(self) -> BoolArray:
        """True for the labels that are not in MISSING_VALUE_MARKERS."""
        return ~_match_markers(self.labels, MISSING_VALUE_MARKERS)

    @cached_property
    def sample(self) -> list[str]:
        """The cells of evenly spaced rows, among the rows that have a value."""
        codes = self.codes[self.expand_to_rows(self.value_mask, False)]
        codes = codes[np.linspace(0, len(codes) - 1, min(len(codes), _SAMPLE_SIZE)).astype(int)]
        if len(self.labels) > _MAX_PYTHON_VALUES:
            return self.labels.gather(codes).to_list()
        labels = self.labels.to_list()
        return [labels[code] for code in codes.tolist()]

    @cached_property
    def number_labels(self) -> pl.Series:
        """The labels, normalized for number parsing.

        A label that comes only from `binary_numbers` is `0`, so that it implies no decimal mark.
        """
        labels = number_parsing.normalize_cells(self.labels)
        if self.binary_numbers is None:
            return labels
        is_text = np.zeros(len(labels) + 1, bool)  # MISSING_CODE indexes the extra element
        is_text[self.codes[np.isnan(self.binary_numbers)]] = True
        return labels.set(pl.Series(~is_text[:-1]), "0")

    @cached_property
    def dates(self) -> date_parsing.ParsedDates:
        return date_parsing.parse_dates(self.labels)

    @cached_property
    def times(self) -> Float64Array:
        return date_parsing.parse_times(self.labels)

    @cached_property
    def decimal_evidence(self) -> DialectEvidence[DecimalMark]:
        contains = self.number_labels.str.contains
        is_point = contains(number_parsing.NUMBER_PATTERNS["."]).to_numpy()
        is_comma = contains(number_parsing.NUMBER_PATTERNS[","]).to_numpy()
        is_ambiguous = (
            is_point & is_comma & contains(number_parsing.SEPARATED_DIGITS_PATTERN).to_numpy()
        )
        evidence = DialectEvidence[DecimalMark](self.name, "decimal")
        valid_masks: dict[DecimalMark, BoolArray] = {".": is_point, ",": is_comma}
        self._count_evidence(evidence, valid_masks, is_ambiguous)
        return evidence

    @cached_property
    def date_order_evidence(self) -> DialectEvidence[DateOrder]:
        is_dmy, is_mdy = ~np.isnan(self.dates.dmy), ~np.isnan(self.dates.mdy)
        is_ambiguous = np.abs(self.dates.dmy - self.dates.mdy) > 0
        evidence = DialectEvidence[DateOrder](self.name, "date_order")
        valid_masks: dict[DateOrder, BoolArray] = {"dmy": is_dmy, "mdy": is_mdy}
        self._count_evidence(evidence, valid_masks, is_ambiguous)
        return evidence

    def _count_evidence[Dialect: str](
        self,
        evidence: DialectEvidence[Dialect],
        valid_masks: dict[Dialect, BoolArray],
        is_ambiguous: BoolArray,
    ) -> None:
        is_valid_in_both = np.logical_and(*valid_masks.values())
        for dialect, is_valid in valid_masks.items():
            is_exclusive = is_valid & ~is_valid_in_both
            if is_exclusive.any():
                evidence.row_counts[dialect] = int(self.row_counts[is_exclusive].sum())
                evidence.examples[dialect] = self.labels[int(is_exclusive.argmax())]
        if is_ambiguous.any():
            evidence.ambiguous_count = int(self.row_counts[is_ambiguous].sum())
            evidence.ambiguous_example = self.labels[int(is_ambiguous.argmax())]

    def compute_row_fraction(self, label_mask: BoolArray) -> float:
        """Return the number of rows with a label in `label_mask`, over the number with a value."""
        return float(self.row_counts[label_mask].sum() / self.row_counts[self.value_mask].sum())

    def find_missing_labels(self) -> BoolArray:
        """Return a mask of the labels that are missing-value markers in a label column.

        `NA` is a label among country or region codes, and `-` is a label in a column with `+`.
        """
        if self.value_mask.all():
            return ~self.value_mask
        markers = set(MISSING_LABEL_MARKERS)
        labels = self.labels.filter(self.value_mask).head(_SAMPLE_SIZE).to_list()
        country_code_count = sum(1 for label in labels if _COUNTRY_CODE_PATTERN.fullmatch(label))
        if country_code_count > len(labels) / 2 or REGION_CODES.intersection(labels):
            markers.remove("na")
        if "+" in labels:
            markers.remove("-")
        return _match_markers(self.labels, markers)


def _factorize_cells(cells: pl.Series) -> tuple[Int32Array, pl.Series]:
    """Return each cell's code, and the distinct non-null cells in order of appearance."""
    if len(cells) <= _MAX_PYTHON_VALUES:
        return _factorize_in_python(cells)
    if isinstance(cells.dtype, pl.Categorical):
        return _factorize_categorical(cells)
    return _factorize_strings(cells.rechunk())


def _factorize_in_python(cells: pl.Series) -> tuple[Int32Array, pl.Series]:
    codes_by_cell: dict[str | None, int] = {None: MISSING_CODE}
    codes = [codes_by_cell.setdefault(cell, len(codes_by_cell) - 1) for cell in cells.to_list()]
    return np.array(codes, np.int32), pl.Series(values=list(codes_by_cell)[1:], dtype=pl.String)


def _factorize_categorical(cells: pl.Series) -> tuple[Int32Array, pl.Series]:
    """Renumber polars' physical codes, which depend on thread scheduling."""
    labels = cells.drop_nulls().unique(maintain_order=True)
    physical_codes = labels.to_physical().to_numpy()
    codes_by_physical = np.full(int(physical_codes.max(initial=0)) + 2, MISSING_CODE, np.int32)
    codes_by_physical[physical_codes] = np.arange(len(labels))
    row_physical_codes = cells.to_physical().cast(pl.Int32).fill_null(MISSING_CODE).to_numpy()
    return codes_by_physical.take(row_physical_codes), labels.cast(pl.String)


def _factorize_strings(cells: pl.Series) -> tuple[Int32Array, pl.Series]:
    row_indices = np.arange(len(cells), dtype=np.int32)
    is_all_distinct = not cells.has_nulls() and np.diff(np.sort(cells.hash().to_numpy())).all()
    if is_all_distinct:
        return row_indices, cells
    frame = pl.DataFrame({"cell": cells, "row": row_indices})
    first_rows = frame.select(pl.col("row").first().over("cell")).to_series().to_numpy()
    is_present = cells.is_not_null().to_numpy()
    is_first = (first_rows == row_indices) & is_present
    codes = np.cumsum(is_first, dtype=np.int32).take(first_rows) - 1
    return np.where(is_present, codes, MISSING_CODE), cells.filter(is_first)


def _match_markers(labels: pl.Series, markers: Collection[str]) -> BoolArray:
    """Return a mask of the labels whose lowercase form is in `markers`."""
    if len(labels) <= _MAX_PYTHON_VALUES:
        return np.array([label.lower() in markers for label in labels.to_list()], bool)
    # Lowercasing a million ids is slow. A marker is short, and has no digit other than 0.
    is_candidate = (labels.str.len_bytes() <= _MAX_MARKER_BYTES) & ~labels.str.contains("[1-9]")
    candidate_indices = is_candidate.arg_true()
    candidates = labels.gather(candidate_indices).str.to_lowercase()
    is_marker = np.zeros(len(labels), bool)
    is_marker[candidate_indices.to_numpy()] = candidates.is_in(list(markers)).to_numpy()
    return is_marker
