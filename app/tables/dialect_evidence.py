"""The evidence from which a column's dialect, its decimal mark or date order, is inferred."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal


@dataclass
class DialectEvidence[Dialect: str]:
    """Counts of the cells of one column that imply a dialect, and of the ambiguous cells.

    The field names are keys in table blobs.
    """

    column_name: str
    option_name: Literal["decimal", "date_order"]
    """The field of `ReadOptions` that specifies this kind of dialect."""
    row_counts: Counter[Dialect] = field(default_factory=Counter)
    """For each dialect, the number of rows that are valid only in that dialect."""
    examples: dict[Dialect, str] = field(default_factory=dict)
    ambiguous_count: int = 0
    """The number of rows whose value depends on the dialect."""
    ambiguous_example: str = ""

    def get_majority(self) -> Dialect | None:
        return max(self.row_counts, key=self.row_counts.__getitem__, default=None)
