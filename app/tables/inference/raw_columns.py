"""The untyped columns that readers pass to type inference."""

from dataclasses import dataclass

import polars as pl

from app.core.arrays import Float64Array
from app.tables.dialect_evidence import DialectEvidence
from app.tables.formats import ColumnFormat, ColumnType, DecimalMark
from app.tables.table import Column


@dataclass
class NumericCells:
    """Values that the file stores in binary, or that are already parsed. NaN is missing."""

    values: Float64Array
    decimal: DecimalMark | None = None
    """The decimal mark with which the values were parsed, if they were text."""
    unit: str | None = None
    type: ColumnType | None = None
    """`date` (seconds since 1970), `time` (since midnight) or `boolean`, if the file has types."""
    name: str = ""
    utc_offsets: Float64Array | float | None = None
    """For dates with a time zone, whose `values` are in UTC: seconds, by row or for all rows."""
    decimal_evidence: DialectEvidence[DecimalMark] | None = None
    """The evidence for `decimal`, if a reader inferred it from the first rows."""

    def to_text(self) -> pl.Series:
        """Return each value as a string, or null."""
        if self.type == "boolean":
            return pl.Series(self.values).replace_strict({0.0: "false", 1.0: "true"}, default=None)
        column = Column(ColumnFormat(name=self.name, type=self.type or "number"), self.values)
        return column.to_series().cast(pl.String).str.strip_suffix(".0")


@dataclass
class MixedCells:
    """A column in which the file stores some values in binary, and the others as text."""

    numeric: NumericCells
    """NaN in the rows that are text or empty."""
    text: pl.Series
    """Null in the rows that are numeric or empty."""


# A series does not carry the column name, because polars interprets `*` and `^a.*$` as patterns.
RawColumn = NumericCells | MixedCells | pl.Series
