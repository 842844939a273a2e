"""The first rows of a text table, matched against patterns for all columns at once."""

from collections import Counter

import polars as pl

from app.core.arrays import BoolArray
from app.tables.dialect_evidence import DialectEvidence
from app.tables.formats import DecimalMark
from app.tables.inference import number_parsing


class CellSample:
    """Masks have the shape [columns, rows]. `is_point` and `is_comma` mark the valid numbers."""

    def __init__(self, cells: pl.Series, keys: list[str]) -> None:
        """`cells` has the normalized cells of the columns `keys`, concatenated."""
        self.cells = cells
        self._column_indices = {key: index for index, key in enumerate(keys)}
        self._row_count = len(cells) // len(keys)
        self.keys = keys
        self.shape = (len(keys), self._row_count)
        self.is_point = self.match_cells(number_parsing.NUMBER_PATTERNS["."])
        self.is_comma = self.match_cells(number_parsing.NUMBER_PATTERNS[","])

    def match_cells(self, pattern: str) -> BoolArray:
        return self.cells.str.contains(pattern).to_numpy().reshape(self.shape)

    def collect_evidence(
        self, keys: list[str], decimal_mark: DecimalMark, table_row_count: int
    ) -> dict[str, DialectEvidence[DecimalMark]]:
        """Return the evidence of the columns `keys`, whose numbers all match `decimal_mark`.

        If the table has more rows than the sample, at least one is assumed to be ambiguous.
        """
        is_exclusive = self.is_point != self.is_comma
        has_separator = self.match_cells(number_parsing.SEPARATED_DIGITS_PATTERN)
        exclusive_counts = is_exclusive.sum(axis=1).tolist()
        example_rows = is_exclusive.argmax(axis=1).tolist()
        ambiguous_counts = (self.is_point & self.is_comma & has_separator).sum(axis=1).tolist()
        min_ambiguous_count = int(table_row_count > self._row_count)
        evidence_by_key = {}
        for key in keys:
            index = self._column_indices[key]
            evidence_by_key[key] = DialectEvidence(
                column_name=key,
                option_name="decimal",
                row_counts=Counter({decimal_mark: exclusive_counts[index]}),
                examples={decimal_mark: self.cells[index * self._row_count + example_rows[index]]},
                ambiguous_count=max(ambiguous_counts[index], min_ambiguous_count),
            )
        return evidence_by_key
