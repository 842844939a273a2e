"""Errors that several readers raise."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast
from xml.etree.ElementTree import ParseError

import polars as pl
from python_calamine import CalamineError
from zlib_ng import gzip_ng, zlib_ng

from app.exceptions import InvalidInputError
from app.formatting import format_values

SUPPORTED_FORMATS = "CSV, TSV, xlsx, Parquet, Arrow, JSON Lines or .npz"

_PARSER_ERRORS = (
    gzip_ng.BadGzipFile,
    cast(type[Exception], zlib_ng.error),  # Its stub declares an instance.
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    NotImplementedError,  # zipfile: unsupported compression method
    CalamineError,
    ParseError,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


@contextmanager
def translate_parser_errors(*extra_error_types: type[Exception]) -> Iterator[None]:
    """Re-raise a parsing library's exception as the error `unreadable_file`."""
    error_types = (*_PARSER_ERRORS, *extra_error_types)
    try:
        yield
    except error_types as error:
        cause = str(error).partition("\n")[0][:200]
        raise InvalidInputError(
            "unreadable_file",
            f"The file is corrupt, truncated or not a table ({cause}). "
            f"Export it again as {SUPPORTED_FORMATS}.",
        ) from None


def create_no_rows_error() -> InvalidInputError:
    return InvalidInputError(
        "no_rows",
        "The table has no rows of data. Send at least one below the header. If many rows precede "
        "the table, set the option `skip_rows`.",
    )


def create_unsupported_column_error(name: str) -> InvalidInputError:
    return InvalidInputError(
        "unreadable_column",
        f"Column {format_values([name])} must contain numbers, dates or text, got nested lists "
        "or bytes. Remove it, or split it into columns.",
    )
