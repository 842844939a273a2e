"""The fast path for JSON values that are already in the canonical form of a model's column.

It avoids the fixed cost of polars in a small prediction request. It accepts only values that the
general reader would return unchanged and without a warning.
"""

import math
import re
import struct
import unicodedata
from datetime import datetime
from types import NoneType
from typing import Any

import numpy as np

from app.core.arrays import Float64Array
from app.tables.formats import ColumnFormat
from app.tables.table import MAX_EXACT_INTEGER, Column
from app.tables.vocabulary import BOOLEAN_LITERALS

_LABEL_TYPE_SETS: tuple[set[type], ...] = ({str}, {int}, {bool}, set())
_TIME_PATTERN = r"([01][0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?"
_FRACTION_PATTERN = r"(?<=:..:..)\.[0-9]{1,6}"
_ZONE_PATTERN = r"Z|[+-](?:0[0-9]|1[0-4]):[0-5][0-9]"
_ISO_TIME = re.compile(_TIME_PATTERN)
_ISO_DATE = re.compile(
    r"(?:19|20)[0-9]{2}-[0-9]{2}-[0-9]{2}"
    rf"(?:[T ]{_TIME_PATTERN}(?:{_FRACTION_PATTERN})?(?:{_ZONE_PATTERN})?)?"
)


def read_canonical_column(
    name: str, values: list[Any], column_format: ColumnFormat | None
) -> Column | None:
    """Return the column, or None if any value needs the general reader.

    `column_format` is None for a column that the model lacks, which becomes numbers or labels.
    """
    if column_format is None:
        numbers = _read_numbers(values)
        if numbers is not None:
            return Column(ColumnFormat(name=name, type="number"), numbers)
        column_format = ColumnFormat(name=name, type="category")
    elif column_format.type == "number":
        numbers = _read_numbers(values)
        return None if numbers is None else Column(column_format, numbers)
    if set(map(type, values)) - {NoneType} not in _LABEL_TYPE_SETS:
        return None
    try:
        return _read_labels(values, column_format)
    except KeyError, TypeError, ValueError:
        return None


def _read_numbers(values: list[Any]) -> Float64Array | None:
    # struct converts a list several times faster than NumPy, and never parses strings.
    numbers = np.empty(len(values))
    struct_format = f"{len(values)}d"
    try:
        struct.pack_into(struct_format, numbers.data, 0, *values)
    except struct.error:
        values = [math.nan if value is None else value for value in values]
        try:
            struct.pack_into(struct_format, numbers.data, 0, *values)
        except struct.error:
            return None
    return None if np.count_nonzero(np.abs(numbers) >= MAX_EXACT_INTEGER) else numbers


def _read_labels(values: list[Any], column_format: ColumnFormat) -> Column | None:
    """Convert each distinct value once. Raises if a date, time or boolean is not canonical."""
    labels = [value for value in dict.fromkeys(values) if value is not None]
    if column_format.type in ("date", "time"):
        seconds = {label: _parse_seconds(label, column_format) for label in labels}
        seconds[None] = math.nan
        return Column(column_format, np.fromiter(map(seconds.get, values), float, len(values)))
    if column_format.type == "boolean":
        codes = {label: BOOLEAN_LITERALS[str(label).lower()] for label in labels}
        labels = [False, True]
    elif all(map(_is_canonical_label, labels)):
        codes = {label: code for code, label in enumerate(labels)}
    else:
        return None
    codes[None] = -1
    return Column(column_format, np.fromiter(map(codes.get, values), np.int32, len(values)), labels)


def _is_canonical_label(label: str | int) -> bool:
    if not isinstance(label, str):
        return type(label) is int and abs(label) < MAX_EXACT_INTEGER
    # NFKC also changes the no-break spaces that the general reader replaces.
    return label != "" and label == label.strip() and unicodedata.is_normalized("NFKC", label)


def _parse_seconds(text: str, column_format: ColumnFormat) -> float:
    """Return seconds since midnight or since 1970. Raises ValueError unless `text` is ISO 8601."""
    if column_format.type == "time" and (match := _ISO_TIME.fullmatch(text)):
        hours, minutes, seconds = map(float, match.groups("0"))
        return 3600 * hours + 60 * minutes + seconds
    if column_format.type == "date" and _ISO_DATE.fullmatch(text):
        return column_format.convert_datetime(datetime.fromisoformat(text))
    raise ValueError(text)
