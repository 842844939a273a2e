"""Columns in which every cell has a type of its own, as in JSON and in a worksheet.

Such a column is split into parts: one nullable series for each type that occurs in it. A stored
number is therefore never converted to text merely because another cell of its column is text.
"""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any

import orjson
import polars as pl

from app.exceptions import InvalidInputError
from app.formatting import format_values
from app.tables.inference.raw_columns import MixedCells, RawColumn
from app.tables.readers.errors import create_unsupported_column_error
from app.tables.readers.typed_columns import convert_to_numeric_cells, has_inexact_integers
from app.tables.size_limits import check_column_count, check_unpacked_size
from app.tables.table import MAX_EXACT_INTEGER

type Parts = dict[type, pl.Series]
"""A column's cells by Python type, in series of equal length. `float` holds all numbers except
integers of magnitude 2**53 or more, which `int` holds as decimal strings."""

type NamedParts = tuple[str, Parts]

PART_DTYPES: dict[type, Any] = {
    float: pl.Float64,
    bool: pl.Boolean,
    str: pl.String,
    datetime.date: pl.Date,
    datetime.datetime: pl.Datetime("us"),
    datetime.time: pl.Time,
    datetime.timedelta: pl.Duration("us"),
}
# In a column that has both types, the key is cast to the value.
_SUPERTYPES = {bool: float, datetime.date: datetime.datetime, datetime.time: datetime.timedelta}
_MAX_SPARSE_DENSITY = 0.01
_SPARSE_SIZE_MULTIPLIER = 16


def check_sparse_size(size_bytes: int, density: float, remedy: str) -> None:
    """Check the unpacked size. A table with under 1% of its cells filled gets 1/16 of the limit."""
    multiplier = 1
    if density < _MAX_SPARSE_DENSITY:
        multiplier = _SPARSE_SIZE_MULTIPLIER
        remedy = f"Its cells are over 99% empty, so it counts {multiplier} times. {remedy}"
    check_unpacked_size(multiplier * size_bytes, remedy, peak_bytes=3 * size_bytes)


def check_cell_count(cell_count: int, filled_count: int) -> None:
    remedy = "Send fewer rows, give all rows the same keys"
    check_sparse_size(8 * cell_count, filled_count / max(cell_count, 1), remedy)


def transpose_rows(rows: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    """Return the values of each key, with None for the rows that lack it."""
    filled_count = sum(map(len, rows))
    names = dict.fromkeys(rows[0] if rows else ())
    if filled_count == len(names) * len(rows):
        check_column_count(len(names))
        with suppress(KeyError):  # Fast path: all rows have the keys of the first.
            return {name: list(map(itemgetter(name), rows)) for name in names}
    names = dict.fromkeys(chain.from_iterable(rows))
    check_column_count(len(names))
    check_cell_count(len(names) * len(rows), filled_count)
    return {name: [row.get(name) for row in rows] for name in names}


def split_columns(columns: dict[str, list[Any]]) -> Iterator[NamedParts]:
    """Yield the parts of each column, checking the size that nested objects expand to."""
    cell_count = filled_count = 0
    for name, values in columns.items():
        for field_name, parts in split_column(name, values):
            cell_count += len(values)
            filled_count += sum(part.count() for part in parts.values())
            check_cell_count(cell_count, filled_count)
            yield field_name, parts


def split_column(name: str, values: Sequence[Any]) -> Iterator[NamedParts]:
    """Yield the column's parts. Each field of an object becomes a column `name.field`."""
    value_types = set(map(type, values)) - {NoneType}
    if dict in value_types:
        if len(value_types) > 1:
            raise _create_mixed_nesting_error(name)
        for field, field_values in transpose_rows([value or {} for value in values]).items():
            yield from split_column(f"{name}.{field}", field_values)
        return
    type_groups = [{value_type} for value_type in value_types - {int, float}]
    if number_types := value_types & {int, float}:
        type_groups.append(number_types)
    parts: Parts = {}
    for group in type_groups:
        group_values = values
        if group != value_types:
            group_values = [value if type(value) in group else None for value in values]
        if list in group:
            parts[list] = _convert_lists(name, group_values)
        elif int in group:
            parts |= _split_large_integers(group_values)
        else:
            [value_type] = group
            parts[value_type] = pl.Series(values=group_values, dtype=PART_DTYPES[value_type])
    yield name, parts


def merge_parts(name: str, parts: Parts, row_count: int) -> RawColumn:
    """Return the only part, or else one stored part with all the others as text.

    The stored part is the numbers if there are any, and otherwise the largest non-text part.
    """
    parts = {part_type: part for part_type, part in parts.items() if part.count()}
    if not parts:
        return create_null_series(row_count)
    if list in parts and len(parts) > 1:
        raise _create_mixed_nesting_error(name)
    if int in parts:
        # Beside fractions, large integers are quantities. Otherwise they are keys, and text
        # keeps them distinct.
        if float in parts and (parts[float] != parts[float].floor()).any():
            _cast_part(parts, int, float)
        else:
            _cast_part(parts, int, str)
            _cast_part(parts, float, str)
    for subtype, supertype in _SUPERTYPES.items():
        if supertype in parts:
            _cast_part(parts, subtype, supertype)
    if len(parts) == 1:
        return next(iter(parts.values()))
    candidates = [part_type for part_type in PART_DTYPES if part_type in parts.keys() - {str}]
    stored_type = float if float in parts else max(candidates, key=lambda key: parts[key].count())
    stored_cells = convert_to_numeric_cells(parts.pop(stored_type))
    return MixedCells(stored_cells, format_parts(parts))


def format_parts(parts: Parts) -> pl.Series:
    """Return every cell as text."""
    texts, *other_texts = map(_format_part, parts.values())
    for other in other_texts:
        texts = _coalesce_series(texts, other)
    return texts


def create_null_series(row_count: int) -> pl.Series:
    return pl.Series(dtype=pl.String).extend_constant(None, row_count)


class PartsBuffer:
    """Accumulates batches of rows. A batch may lack a column, or a type, that another has."""

    def __init__(self, source_bytes: int = 0) -> None:
        """`source_bytes` is the memory that the rows' source occupies in the meantime."""
        self.row_count = 0
        self._source_bytes = source_bytes
        # By column and type: each batch's first row index and its part.
        self._chunks: dict[str, dict[type, list[tuple[int, pl.Series]]]] = {}
        self._filled_count = 0
        self._variable_length_bytes = 0

    def append_batch(self, columns: Iterable[NamedParts], row_count: int) -> None:
        for name, parts in columns:
            chunks_by_type = self._chunks.setdefault(name, defaultdict(list))
            for part_type, part in parts.items():
                chunks_by_type[part_type].append((self.row_count, part))
                self._filled_count += part.count()
                if part_type in (str, list):
                    self._variable_length_bytes += int(part.estimated_size()) + 8 * row_count
        self.row_count += row_count
        check_column_count(len(self._chunks))
        cell_count = len(self._chunks) * self.row_count
        check_cell_count(cell_count, self._filled_count)
        size_bytes = 8 * cell_count + self._variable_length_bytes
        check_unpacked_size(size_bytes, peak_bytes=self._source_bytes + 3 * size_bytes)

    def pop_columns(self) -> Iterator[NamedParts]:
        """Yield whole columns, releasing the batches of each."""
        for name in list(self._chunks):
            parts = {
                part_type: self._concatenate_chunks(name, chunks)
                for part_type, chunks in self._chunks.pop(name).items()
            }
            yield name, parts

    def _concatenate_chunks(self, name: str, chunks: list[tuple[int, pl.Series]]) -> pl.Series:
        """Concatenate `chunks`, with nulls in the rows that none of them covers."""
        frames = []
        previous_end = 0
        for start, part in chunks:
            frames += [part.clear(start - previous_end).to_frame(""), part.to_frame("")]
            previous_end = start + len(part)
        frames.append(frames[-1].clear(self.row_count - previous_end))
        try:
            # The element type of a list may differ between batches.
            return pl.concat(frames, how="vertical_relaxed").to_series()
        except pl.exceptions.PolarsError:
            raise _create_mixed_nesting_error(name) from None


def _split_large_integers(values: Sequence[Any]) -> Parts:
    numbers = pl.Series(values=values, dtype=pl.Float64, strict=False)
    if not has_inexact_integers(numbers):
        return {float: numbers}
    decimal_strings = [
        str(value) if type(value) is int and abs(value) >= MAX_EXACT_INTEGER else None
        for value in values
    ]
    large_integers = pl.Series(values=decimal_strings, dtype=pl.String)
    return {float: numbers.set(large_integers.is_not_null(), None), int: large_integers}


def _convert_lists(name: str, values: Sequence[Any]) -> pl.Series:
    element_types = set(map(type, chain.from_iterable(filter(None, values))))
    if element_types & {list, dict}:
        raise create_unsupported_column_error(name)
    try:
        document = orjson.dumps([{"": value} for value in values])
        return pl.read_json(document, infer_schema_length=None).to_series()
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, TypeError:
        raise _create_mixed_nesting_error(name) from None


def _cast_part(parts: Parts, source_type: type, target_type: type) -> None:
    """Move the cells of `source_type`, if there are any, into the part of `target_type`."""
    if source_type not in parts:
        return
    part = parts.pop(source_type)
    part = _format_part(part) if target_type is str else part.cast(PART_DTYPES[target_type])
    if target_type in parts:
        part = _coalesce_series(parts[target_type], part)
    parts[target_type] = part


def _coalesce_series(first: pl.Series, second: pl.Series) -> pl.Series:
    return first.zip_with(first.is_not_null(), second)


def _format_part(part: pl.Series) -> pl.Series:
    if part.dtype == pl.Duration:
        part = part.dt.total_microseconds() / 1e6
    if part.dtype == pl.Float64:
        return part.cast(pl.String).str.strip_suffix(".0")
    if part.dtype == pl.Datetime:
        return part.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    return part.cast(pl.String)


def _create_mixed_nesting_error(name: str) -> InvalidInputError:
    return InvalidInputError(
        "unreadable_column",
        f"Column {format_values([name])} mixes lists or objects with other values. "
        "Give all of its values one type, or null.",
    )
