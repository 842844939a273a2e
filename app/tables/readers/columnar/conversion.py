"""Converts Arrow arrays to raw columns of numbers, dates, times, booleans, text or lists."""

import re
from collections.abc import Iterator

import polars as pl
import pyarrow as pa

from app.exceptions import InvalidInputError
from app.formatting import format_values
from app.tables.inference.raw_columns import NumericCells
from app.tables.readers.errors import create_no_rows_error, create_unsupported_column_error
from app.tables.readers.typed_columns import (
    NamedColumn,
    convert_to_numeric_cells,
    move_to_mapped_memory,
)

_UUID_GROUPS = r"^(.{8})(.{4})(.{4})(.{4})(.{12})$"
_UTC_OFFSET = re.compile(r"([+-])([01][0-9]):?([0-5][0-9])")
_PERIOD_FREQUENCY = re.compile(r'"freq":\s*"\d*([A-Za-z]+)(?:-([A-Z]+))?"')
_WEEKDAYS = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"]
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
# The NumPy unit of each pandas period frequency. `T`, `H` and `S` predate pandas 2.2.
_PERIOD_UNITS = {unit: unit for unit in ("M", "D", "h", "s", "ms", "us", "ns")}
_PERIOD_UNITS |= {"min": "m", "T": "m", "H": "h", "S": "s"}


def is_period(field: pa.Field) -> bool:
    return bool((field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period")


def convert_array(field: pa.Field, array: pa.ChunkedArray) -> Iterator[NamedColumn]:
    """Yield the column, or for a struct a column `name.field` for each of its fields."""
    if not len(array):
        raise create_no_rows_error()
    data_type = array.type
    if pa.types.is_struct(data_type):
        for child, child_array in zip(data_type, array.flatten(), strict=True):
            yield from convert_array(child.with_name(f"{field.name}.{child.name}"), child_array)
    elif is_period(field):
        yield field.name, _convert_periods(field, pl.Series(array))
    elif pa.types.is_floating(data_type):
        # Bypasses polars, whose fixed cost per column dominates in a wide table.
        values = array.to_numpy().astype(float, copy=False)
        yield field.name, NumericCells(move_to_mapped_memory(values))
    elif (utc_offset := _parse_fixed_utc_offset(data_type)) is not None:
        # polars accepts only named zones. The stored values are in UTC whatever the zone.
        dates = convert_to_numeric_cells(pl.Series(array.cast(pa.timestamp(data_type.unit))))
        dates.utc_offsets = utc_offset
        yield field.name, dates
    elif pa.types.is_dictionary(data_type):
        yield field.name, _convert_dictionary(field.name, array)
    else:
        yield field.name, _convert_values(field.name, array)


def _parse_fixed_utc_offset(data_type: pa.DataType) -> float | None:
    """Return seconds east of UTC if `data_type` is a timestamp with a zone such as `+05:30`."""
    match = _UTC_OFFSET.fullmatch(getattr(data_type, "tz", None) or "")
    if not match:
        return None
    sign, hours, minutes = match.groups()
    seconds = 3600.0 * int(hours) + 60 * int(minutes)
    return -seconds if sign == "-" else seconds


def _convert_dictionary(name: str, array: pa.ChunkedArray) -> pl.Series:
    """Convert each dictionary once. Consecutive chunks, as in an Arrow file, may share one."""
    if pa.types.is_nested(array.type.value_type):
        raise create_unsupported_column_error(name)
    dictionaries: list[pl.Series] = []
    index_chunks: list[list[pa.Array]] = []
    previous_dictionary = None
    for chunk in array.chunks:
        if previous_dictionary is None or not chunk.dictionary.equals(previous_dictionary):
            previous_dictionary = chunk.dictionary
            dictionaries.append(_convert_values(name, pa.chunked_array([chunk.dictionary])))
            index_chunks.append([])
        index_chunks[-1].append(chunk.indices)
    has_many_repeats = sum(map(len, dictionaries)) < len(array) / 2
    if dictionaries[0].dtype == pl.String and has_many_repeats:
        dtype = pl.Categorical(pl.Categories.random())
        dictionaries = [dictionary.cast(dtype) for dictionary in dictionaries]
    return pl.concat(
        dictionary.gather(pl.Series(pa.chunked_array(indices)))
        for dictionary, indices in zip(dictionaries, index_chunks, strict=True)
    )


def _convert_values(name: str, array: pa.ChunkedArray) -> pl.Series:
    if isinstance(array.type, pa.BaseExtensionType):
        array = pa.chunked_array([chunk.storage for chunk in array.chunks], array.type.storage_type)
    data_type = array.type
    if pa.types.is_nested(data_type) or pa.types.is_run_end_encoded(data_type):
        is_list = isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
        if not is_list or pa.types.is_nested(data_type.value_type):
            raise create_unsupported_column_error(name)
    elif pa.types.is_decimal256(data_type):
        array = array.cast(pa.float64() if data_type.scale else pa.string())
    series = pl.Series(array)
    if series.dtype != pl.Binary:
        return series
    if data_type == pa.binary(16):
        return series.bin.encode("hex").str.replace(_UUID_GROUPS, "$1-$2-$3-$4-$5")
    try:
        return series.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise create_unsupported_column_error(name) from None


def _convert_periods(field: pa.Field, ordinals: pl.Series) -> pl.Series:
    """Return the start of each pandas period. An ordinal counts periods since 1970."""
    metadata = field.metadata.get(b"ARROW:extension:metadata", b"").decode(errors="replace")
    match = _PERIOD_FREQUENCY.search(metadata)
    frequency, anchor = match.groups() if match else ("", None)
    period_counts = ordinals.fill_null(0).to_numpy()
    if frequency in ("Q", "Y", "A") and anchor in _MONTHS:
        # A fiscal year is named after the calendar year in which it ends.
        months_per_period = 3 if frequency == "Q" else 12
        months = period_counts * months_per_period + _MONTHS.index(anchor) - 11
        starts = months.astype("datetime64[M]")
    elif frequency == "W" and anchor in _WEEKDAYS:
        # Week 1 is the first to end on or after Sunday, 4 January 1970.
        days = 7 * period_counts - 10 + (_WEEKDAYS.index(anchor) + 1) % 7
        starts = days.astype("datetime64[D]")
    elif frequency in _PERIOD_UNITS:
        starts = period_counts.astype(f"datetime64[{_PERIOD_UNITS[frequency]}]")
    else:
        raise InvalidInputError(
            "unreadable_column",
            f"Column {format_values([field.name])} contains pandas periods of an unsupported "
            f"frequency ({metadata[:60]}). Convert it with `.dt.to_timestamp()`.",
        )
    return pl.Series(starts.astype("datetime64[us]")).set(ordinals.is_null(), None)
