"""Builds a table from columns whose types the file stores, as Parquet and JSON do."""

import mmap
from collections.abc import Container, Iterable, Iterator

import numpy as np
import polars as pl

from app.core.arrays import Float64Array
from app.request_context import raise_if_cancelled
from app.tables.formats import ReadOptions, TableFormat
from app.tables.inference.column_types import infer_table
from app.tables.inference.raw_columns import NumericCells, RawColumn
from app.tables.readers.column_names import deduplicate_names
from app.tables.readers.errors import create_no_rows_error, create_unsupported_column_error
from app.tables.size_limits import check_column_count, check_unpacked_size
from app.tables.table import MAX_EXACT_INTEGER, Table

type NamedColumn = tuple[str, RawColumn]

_MIN_MAPPED_BYTES = 2**20


def build_typed_table(
    columns: Iterable[NamedColumn], options: ReadOptions, reference_format: TableFormat | None
) -> Table:
    """Convert `columns` one at a time, so that a lazy source can release each, and infer types."""
    reference_names = reference_format.column_formats if reference_format else {}
    names: list[str] = []
    raw_columns: list[RawColumn] = []
    for name, column in columns:
        raise_if_cancelled()
        for flat_name, flat_column in _flatten_column(name, column, reference_names):
            names.append(flat_name)
            raw_columns.append(convert_column(flat_column))
        check_column_count(len(names))
    if not names:
        raise create_no_rows_error()
    named_columns = dict(zip(deduplicate_names(names, reference_format), raw_columns, strict=True))
    return infer_table(named_columns, options, reference_format, TableFormat())


def convert_column(column: RawColumn) -> RawColumn:
    """Convert a scalar series to numeric cells or to text. Return any other column unchanged."""
    if not isinstance(column, pl.Series) or isinstance(column.dtype, pl.Categorical):
        return column
    dtype = column.dtype
    is_integer = dtype.is_integer() or (isinstance(dtype, pl.Decimal) and dtype.scale == 0)
    if is_integer and has_inexact_integers(column.cast(pl.Float64)):
        return column.cast(pl.String)  # Float64 would merge distinct keys.
    if dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean:
        return convert_to_numeric_cells(column)
    return column.cast(pl.String)


def has_inexact_integers(numbers: pl.Series) -> bool:
    """Return whether a Float64 series reaches the magnitude at which integers are rounded."""
    return (numbers.abs() >= MAX_EXACT_INTEGER).any()


def convert_to_numeric_cells(column: pl.Series) -> NumericCells:
    """Convert numbers, booleans, and dates, times and durations (to seconds) to float64."""
    dtype = column.dtype
    if dtype in (pl.Date, pl.Datetime):
        utc_offsets = None
        if isinstance(dtype, pl.Datetime) and dtype.time_zone:
            offsets = column.dt.base_utc_offset() + column.dt.dst_offset()
            utc_offsets = offsets.dt.total_seconds().fill_null(0).cast(pl.Float64).to_numpy()
        seconds = column.dt.epoch("us").to_numpy() / 1e6
        return NumericCells(seconds, type="date", utc_offsets=utc_offsets)
    if dtype == pl.Time:
        return NumericCells(column.to_physical().to_numpy() / 1e9, type="time")
    if dtype == pl.Duration:
        return NumericCells(column.dt.total_microseconds().to_numpy() / 1e6, unit="s")
    values = column.cast(pl.Float64).to_numpy()
    if dtype == pl.Boolean:
        return NumericCells(values, type="boolean")
    return NumericCells(move_to_mapped_memory(values))


def move_to_mapped_memory(values: Float64Array) -> Float64Array:
    """Copy a large array to an anonymous mapping, which returns to the OS when it is freed.

    The allocators of polars and pyarrow would retain the pages.
    """
    if values.nbytes < _MIN_MAPPED_BYTES:
        return values
    mapped = np.frombuffer(mmap.mmap(-1, values.nbytes, access=mmap.ACCESS_COPY))
    mapped[:] = values
    return mapped


def _flatten_column(
    name: str, column: RawColumn, reference_names: Container[str]
) -> Iterator[NamedColumn]:
    """Expand numeric lists of one length to columns `name_N`, and join other lists as text."""
    if not isinstance(column, pl.Series):
        yield name, column
        return
    if column.is_empty():
        raise create_no_rows_error()
    column = column.alias("")  # polars interprets names such as `*` as patterns.
    if isinstance(column.dtype, pl.Array):
        column = column.arr.to_list()
    if isinstance(column.dtype, pl.List) and not column.dtype.inner.is_nested():
        lengths = column.list.len().drop_nulls().unique()
        if column.dtype.inner.is_numeric() and len(lengths) == 1 and name not in reference_names:
            check_column_count(lengths[0])
            check_unpacked_size(8 * lengths[0] * len(column))
            for index in range(lengths[0]):
                yield f"{name}_{index + 1}", column.list.get(index)
        else:
            yield name, column.cast(pl.List(pl.String)).list.join("; ")
    elif column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise create_unsupported_column_error(name)
    else:
        yield name, column
