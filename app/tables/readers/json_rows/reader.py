"""The entry points for JSON rows: files, parsed values and the bytes of a large request body."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from app.tables.formats import ColumnFormat, ReadOptions, TableFormat
from app.tables.readers.column_names import choose_positional_names
from app.tables.readers.decoding import read_line_blocks, read_text_chunks
from app.tables.readers.errors import create_no_rows_error
from app.tables.readers.json_rows import parsing
from app.tables.readers.json_rows.arrays import convert_to_array, format_labels
from app.tables.readers.json_rows.canonical import read_canonical_column
from app.tables.readers.mixed_columns import split_columns, transpose_rows
from app.tables.readers.npz import build_array_table
from app.tables.readers.typed_columns import NamedColumn, build_typed_table
from app.tables.size_limits import check_unpacked_size
from app.tables.table import Table

# An optional code fence or comment, then an object, possibly inside an array.
_JSON_PREFIX = re.compile(r'\s*(?:(?:```|//|#)[^\n]*\n)?[\s\[]*\{\s*["}]')
_PREFIX_CHARACTERS = 1000
# Shared, since constructing one takes a sixth of the time of reading a single row.
_DEFAULT_DIALECT = TableFormat()


@dataclass
class ParsedRows:
    """Rows that are parsed but have no inferred types yet. They can be read only once."""

    columns: Iterator[NamedColumn]


def is_json_file(file: BinaryIO, encoding: str) -> bool:
    return _JSON_PREFIX.match(_read_prefix(file, encoding)) is not None


def read_json_file(
    file: BinaryIO, encoding: str, options: ReadOptions, reference_format: TableFormat | None
) -> Table:
    """Read JSON Lines, or one array of objects. `NaN` is accepted as null."""
    if _read_prefix(file, encoding).lstrip().startswith("["):
        columns = parsing.parse_array(_read_as_utf8(file, encoding))
    else:
        texts = read_line_blocks(file, encoding, line_expansion=parsing.MAX_EXPANSION)
        columns = parsing.parse_lines(parsing.replace_nan(text.encode()) for text in texts)
    return build_typed_table(columns, options, reference_format)


def parse_json_rows(document: bytes, start: int, end: int) -> ParsedRows:
    """Parse the comma-separated objects in `document[start:end]`, a block at a time.

    Raises InvalidInputError also for valid JSON with `},{` inside a value. The caller must then
    parse the whole document and pass the result to `read_json_rows`.
    """
    blocks = parsing.convert_array_to_lines(document, start, end)
    return ParsedRows(parsing.parse_lines(blocks, len(document)))


def read_json_rows(
    rows: Sequence[dict[str, Any]] | ParsedRows, reference_format: TableFormat | None = None
) -> Table:
    """Read one object per row. A key that a row lacks is a missing value."""
    if isinstance(rows, ParsedRows):
        return build_typed_table(rows.columns, ReadOptions(), reference_format)
    parsing.check_rows(rows)
    return _read_columns(transpose_rows(rows), len(rows), reference_format)


def read_json_arrays(
    x: Sequence[Any] | NDArray[Any],
    y: Sequence[Any] | NDArray[Any] | None = None,
    reference_format: TableFormat | None = None,
) -> Table:
    """Read one list per row. If `x` contains strings, its columns are typed as a file's are."""
    labels = None if y is None else convert_to_array("y", y)
    if labels is not None and labels.dtype == object:
        labels = format_labels(labels)
    inputs = convert_to_array("x", x)
    if inputs.dtype != object:
        return build_array_table(inputs, labels)
    inputs = inputs.reshape(len(inputs), -1)
    # A placeholder of the shape of `x` lets the array checks validate `y`.
    labels = build_array_table(np.zeros(inputs.shape, bool), labels).y
    names = choose_positional_names(inputs.shape[1], reference_format)
    columns = dict(zip(names, inputs.T.tolist(), strict=True))
    table = _read_columns(columns, len(inputs), reference_format)
    table.y = labels
    return table


def _read_columns(
    columns: dict[str, list[Any]], row_count: int, reference_format: TableFormat | None
) -> Table:
    """Read canonical columns on the fast path, and the others as those of a JSON file."""
    if not columns:
        raise create_no_rows_error()
    canonical_columns = {}
    if reference_format and not reference_format.missing_markers:
        column_formats = reference_format.column_formats
        if not columns.keys() <= column_formats.keys():
            names = reference_format.match_names(list(columns))
            columns = dict(zip(names, columns.values(), strict=True))
        for name, values in columns.items():
            column_format = column_formats.get(name)
            if column_format is None and reference_format.keeps_text:
                column_format = ColumnFormat(name=name, type="text")
            if column := read_canonical_column(name, values, column_format):
                canonical_columns[name] = column
        if len(canonical_columns) == len(columns):
            return Table(canonical_columns, dialect=_DEFAULT_DIALECT)
    remaining = {name: values for name, values in columns.items() if name not in canonical_columns}
    raw_columns = parsing.merge_columns(split_columns(remaining), row_count)
    table = build_typed_table(raw_columns, ReadOptions(), reference_format)
    table.named_columns = canonical_columns | table.named_columns
    return table


def _read_prefix(file: BinaryIO, encoding: str) -> str:
    return next(read_text_chunks(file, encoding, _PREFIX_CHARACTERS), "")


def _read_as_utf8(file: BinaryIO, encoding: str) -> bytes:
    buffer = io.BytesIO()
    for text in read_text_chunks(file, encoding):
        chunk = text.encode()
        check_unpacked_size(buffer.tell() + len(chunk))
        buffer.write(chunk)
    return buffer.getvalue()
