"""Reads Parquet files, Arrow files and Arrow streams."""

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, BinaryIO

import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from app.tables.formats import ColumnType, ReadOptions, TableFormat
from app.tables.readers.columnar.arrow import ArrowSource
from app.tables.readers.columnar.conversion import convert_array, is_period
from app.tables.readers.columnar.parquet import ParquetSource
from app.tables.readers.errors import translate_parser_errors
from app.tables.readers.typed_columns import build_typed_table
from app.tables.size_limits import check_column_count
from app.tables.table import Table

_PANDAS_INDEX_NAME = re.compile(r"__index_level_\d+__")


def read_columnar(
    file: BinaryIO, options: ReadOptions, reference_format: TableFormat | None
) -> Table:
    with _open_source(file) as source:
        check_column_count(len(source.schema))
        types = _get_pandas_index_types(source.schema, reference_format) | options.types
        arrays = source.read_columns(range(len(source.schema)))
        columns = chain.from_iterable(map(convert_array, source.schema, arrays, strict=True))
        options = options.model_copy(update={"types": types})
        return build_typed_table(columns, options, reference_format)


def read_numeric_columns(
    file: BinaryIO, choose_names: Callable[[list[str]], list[str]]
) -> dict[str, NDArray[Any]] | None:
    """Return the columns that `choose_names` selects from the schema, without type inference.

    Returns None unless each exists, contains numbers or fixed-size vectors, and has no null.
    """
    with _open_source(file) as source:
        names = list(dict.fromkeys(choose_names(source.schema.names)))
        indices = [source.schema.get_field_index(name) for name in names]
        if -1 in indices or not all(_is_numeric(source.schema.field(index)) for index in indices):
            return None
        columns = [pl.Series(array) for array in source.read_columns(indices)]
        if any(column.has_nulls() for column in columns):
            return None
        return {name: column.to_numpy() for name, column in zip(names, columns, strict=True)}


@contextmanager
def _open_source(file: BinaryIO) -> Iterator[ArrowSource | ParquetSource]:
    file.seek(0)
    try:
        with translate_parser_errors(pa.ArrowException, OSError, struct.error, UnicodeError):
            yield ParquetSource(file) if file.read(4) == b"PAR1" else ArrowSource(file)
    finally:
        pa.default_memory_pool().release_unused()


def _get_pandas_index_types(
    schema: pa.Schema, reference_format: TableFormat | None
) -> dict[str, ColumnType]:
    """Type an unnamed pandas index as an id, unless it is temporal or a model's column."""
    reference_names = reference_format.column_formats if reference_format else {}
    return {
        field.name: "id"
        for field in schema
        if _PANDAS_INDEX_NAME.fullmatch(field.name)
        and not pa.types.is_temporal(field.type)
        and not is_period(field)
        and field.name not in reference_names
    }


def _is_numeric(field: pa.Field) -> bool:
    data_type = field.type.value_type if pa.types.is_fixed_size_list(field.type) else field.type
    is_number = pa.types.is_floating(data_type) or pa.types.is_integer(data_type)
    return is_number and not is_period(field)
