"""The in-memory table: typed columns, or the arrays `x` and `y`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from app.core.arrays import BoolArray, Int32Array, Int64Array
from app.exceptions import InvalidInputError
from app.formatting import format_values, suggest_name
from app.schemas import Note
from app.tables.dialect_evidence import DialectEvidence
from app.tables.formats import (
    SECONDS_PER_DAY,
    TEMPORAL_TYPES,
    ColumnFormat,
    ColumnType,
    TableFormat,
    generate_column_names,
)
from app.tables.vocabulary import MISSING_CODE

RowSelection = Int64Array | Int32Array | slice

MAX_EXACT_INTEGER = 2**53  # in float64
MAX_MAGNITUDE = np.float64(np.finfo(np.float32).max)  # network inputs are float32

_NUMBERS_BY_BOOLEAN_CODE = np.array([0, 1, np.nan])  # MISSING_CODE indexes the last element
_LIST_LABEL_BYTES = 64  # a pointer and an object header
_SERIES_LABEL_BYTES = 16  # a string view


@dataclass(slots=True)
class Column:
    """A numeric column if `labels` is None, and a dictionary-encoded column otherwise.

    Numeric: NaN is missing. A date is in seconds since 1970 at `format.utc_offset`, and a time is
    in seconds since midnight.

    Dictionary-encoded: `values` are indices into `labels`, or MISSING_CODE. The two labels of a
    boolean column are the file's literals for false and true.
    """

    format: ColumnFormat
    values: NDArray[Any]
    labels: list[Any] | pl.Series | None = None
    input_indices: Int64Array | None = None
    """See `Table.input_indices`."""

    @property
    def name(self) -> str:
        return self.format.name

    @property
    def type(self) -> ColumnType:
        return self.format.type

    @property
    def is_temporal(self) -> bool:
        return self.format.type in TEMPORAL_TYPES

    @property
    def missing_mask(self) -> BoolArray:
        return np.isnan(self.values) if self.labels is None else self.values < 0

    def get_row_number(self, row_index: int) -> int:
        """Return the row's 1-based number below the file's header, for messages."""
        return int(row_index if self.input_indices is None else self.input_indices[row_index]) + 1

    def take(self, rows: RowSelection) -> Column:
        return Column(self.format, self.values[rows], self.labels)

    def to_numbers(self, rows: RowSelection = slice(None)) -> NDArray[Any]:
        """Return the values of a numeric column, or those of a boolean column as 0 and 1."""
        values = self.values[rows]
        return values if self.labels is None else _NUMBERS_BY_BOOLEAN_CODE[values]

    def to_series(self) -> pl.Series:
        """Return the decoded cells: labels, ISO 8601 strings, integers if exact, or floats."""
        if self.labels is not None:
            codes = pl.Series(self.values)
            labels = pl.Series(values=self.labels, strict=False)
            return labels.gather(codes.set(codes < 0, None))
        numbers = pl.Series(values=self.values, dtype=pl.Float64).fill_nan(None)
        if self.is_temporal:
            return _format_temporal_values(numbers, self.type)
        is_integer = (numbers == numbers.floor()) & (numbers.abs() <= MAX_EXACT_INTEGER)
        return numbers.cast(pl.Int64) if is_integer.all() else numbers

    def to_list(self) -> list[Any]:
        if isinstance(self.labels, list):
            labels = [*self.labels, None]
            return [labels[code] for code in self.values.tolist()]
        return self.to_series().to_list()

    def get_codes(self) -> tuple[Int32Array, list[Any]]:
        """Return codes and labels, faster than `factorize`. Labels may be unused or duplicated."""
        return (self.values, self.labels) if isinstance(self.labels, list) else self.factorize()

    def factorize(self) -> tuple[Int32Array, list[Any]]:
        """Return each row's code, and the sorted distinct labels that the codes index."""
        is_present = ~self.missing_mask
        distinct_values = np.unique(self.values[is_present])
        cells = Column(self.format, distinct_values, self.labels).to_list()
        labels = list(dict.fromkeys(cells))
        if self.type != "boolean":
            labels.sort(key=lambda label: (isinstance(label, str), label))
        codes_by_label = {label: code for code, label in enumerate(labels)}
        distinct_codes = np.array([codes_by_label[cell] for cell in cells], np.int32)
        codes = np.full(len(is_present), MISSING_CODE, np.int32)
        codes[is_present] = distinct_codes[distinct_values.searchsorted(self.values[is_present])]
        return codes, labels


def _format_temporal_values(seconds: pl.Series, column_type: ColumnType) -> pl.Series:
    if column_type == "time":
        pattern = "%H:%M:%S%.f"
    elif (seconds % SECONDS_PER_DAY != 0).any():
        pattern = "%Y-%m-%dT%H:%M:%S%.f"
    else:
        pattern = "%Y-%m-%d"
    return (seconds * 1e6).round().cast(pl.Int64).cast(pl.Datetime).dt.to_string(pattern)


@dataclass
class Table:
    """Either `named_columns`, or `x` of shape [rows, inputs] and optionally `y` [rows, targets]."""

    named_columns: dict[str, Column] = field(default_factory=dict)
    x: NDArray[Any] | None = None
    y: NDArray[Any] | None = None
    dialect: TableFormat = field(default_factory=TableFormat)
    """The table-level parsing parameters. `table_format` adds the column formats."""
    warnings: list[Note] = field(default_factory=list)
    input_indices: Int64Array | None = None
    """Each row's index below the file's header, if blank rows or repeated headers were skipped."""
    dialect_evidence: list[DialectEvidence[Any]] = field(default_factory=list)
    """For each column whose dialect was inferred without an option or a reference format."""

    def __len__(self) -> int:
        if self.x is not None:
            return len(self.x)
        return len(next(iter(self.named_columns.values())).values)

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The named columns, or views of the columns of `x`."""
        if self.x is None:
            return self.named_columns
        names = generate_column_names(self.x.shape[1])
        return {
            name: Column(ColumnFormat(name=name, type="number"), values)
            for name, values in zip(names, self.x.T, strict=True)
        }

    @cached_property
    def table_format(self) -> TableFormat:
        return self.dialect.replace(columns=[column.format for column in self.columns.values()])

    def get_column(self, name: str) -> Column:
        """Return the column called `name`, ignoring case and spacing if none matches exactly."""
        if name in self.columns:
            return self.columns[name]
        [matched_name] = self.table_format.match_names([name])
        if matched_name in self.columns:
            return self.columns[matched_name]
        hint = suggest_name(name, self.columns)
        raise InvalidInputError("unknown_column", f"Unknown column {format_values([name])}. {hint}")

    def get_input_index(self, row_index: int) -> int:
        return int(row_index if self.input_indices is None else self.input_indices[row_index])

    def count_input_rows(self) -> int:
        """Return the number of rows in the file, including those that were skipped."""
        return self.get_input_index(len(self) - 1) + 1

    def take(self, rows: RowSelection) -> Table:
        return replace(
            self,
            named_columns={name: column.take(rows) for name, column in self.named_columns.items()},
            x=None if self.x is None else self.x[rows],
            y=None if self.y is None else self.y[rows],
            input_indices=None,
        )


def get_table_bytes(table: Table) -> int:
    """Return an estimate of the memory that `table` occupies."""
    size_bytes = sum(array.nbytes for array in (table.x, table.y) if array is not None)
    for column in table.named_columns.values():
        size_bytes += column.values.nbytes
        labels = column.labels
        if isinstance(labels, pl.Series):
            size_bytes += int(labels.estimated_size()) + _SERIES_LABEL_BYTES * len(labels)
        elif labels is not None:
            size_bytes += sum(_LIST_LABEL_BYTES + len(str(label)) for label in labels)
    return size_bytes


def sample_rows(rows: Int64Array, max_count: int) -> Int64Array:
    """Return a deterministic sample of at most `max_count` of `rows`, in their original order.

    The sample is pseudorandom, because a fixed stride could alias with periodic data.
    """
    if len(rows) <= max_count:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), max_count, replace=False))]
