"""Detects the separator of delimited text."""

import csv
import re
from collections import Counter

import polars as pl

from app.exceptions import InvalidInputError
from app.formatting import format_values
from app.tables.formats import ReadOptions, TableFormat, normalize_name
from app.tables.inference import number_parsing
from app.tables.readers.header_detection import HEAD_ROW_COUNT

# In order of preference. The comma is last, since it is also a decimal mark.
_SEPARATORS = "\t;|,"
_MAX_SAMPLE_CHARACTERS = 2**15
_MAX_SAMPLE_LINES = 1000
_MIN_SPACE_SEPARATED_COLUMNS = 3
_LEADING_TITLE = re.compile(rf"\A[^{_SEPARATORS}\n]*\n\n")


def detect_separator(text: str, options: ReadOptions, reference_format: TableFormat | None) -> str:
    """Detect the separator from `text`, the file's first block. A single column gets a comma."""
    if options.separator:
        return options.separator
    text = text.split("\n", options.skip_rows or 0)[-1]
    if reference_format and (separator := _match_reference_separator(text, reference_format)):
        return separator
    lines = _LEADING_TITLE.sub("", text[:_MAX_SAMPLE_CHARACTERS]).split("\n", _MAX_SAMPLE_LINES)
    if len(lines) > 1:
        lines.pop()  # It may be truncated.
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff("\n".join(lines), _SEPARATORS).delimiter
    except csv.Error:
        return " " if _is_space_separated(lines) else ","


def check_separator(lines: list[str], separator: str, column_count: int) -> None:
    """Reject a detected `separator` if another one also splits the table's first `lines` evenly."""
    alternatives = "\t;| " if column_count == 1 else "\t;"
    for alternative in alternatives.replace(separator, ""):
        if _is_plausible_separator(lines, alternative, column_count):
            option_value = "space" if alternative == " " else alternative
            raise InvalidInputError(
                "ambiguous_separator",
                f"The lines {format_values(lines, 3)} can be split at {alternative!r}. Set the "
                f"option `separator` to {option_value!r} if that separates the cells, or to "
                f"{separator!r} if it does not.",
            )


def _match_reference_separator(text: str, reference_format: TableFormat) -> str | None:
    """Return the reference separator if it splits a line of `text` into the reference columns."""
    separator = reference_format.separator
    if separator is None:
        return None
    required_names = set(map(normalize_name, reference_format.required_columns))
    for line in text.split("\n", HEAD_ROW_COUNT)[:HEAD_ROW_COUNT]:
        cells = line.split() if separator == " " else line.split(separator)
        if required_names <= {normalize_name(cell.strip('" ')) for cell in cells}:
            return separator
        is_positional = not reference_format.has_header and len(cells) > 1
        if is_positional and reference_format.get_positional_names(len(cells)):
            return separator
    return None


def _is_space_separated(lines: list[str]) -> bool:
    """Distinguish a table, whose rows have one width, from a single column of phrases."""
    rows = csv.reader(map(str.strip, lines), delimiter=" ", skipinitialspace=True)
    widths = {len(row) for row in rows if row}
    return len(widths) == 1 and min(widths) >= _MIN_SPACE_SEPARATED_COLUMNS


def _is_plausible_separator(lines: list[str], separator: str, detected_column_count: int) -> bool:
    stripped_lines = (line.strip(" ") for line in lines)
    reader = csv.reader(stripped_lines, delimiter=separator, skipinitialspace=True)
    try:
        rows = [row for row in reader if row]
    except csv.Error:  # A cell exceeds the field size limit.
        return False
    # If one column was detected, `lines` include titles and footers, so half of them suffice.
    min_fraction = 0.5 if detected_column_count == 1 and separator != " " else 1
    width_counts = Counter(len(row) for row in rows if len(row) > 1)
    if max(width_counts.values(), default=0) < max(min_fraction * len(rows), 2):
        return False
    if separator != " ":
        return True
    # Phrases of equal length are not a table, and neither are numbers such as `1 500`.
    return _has_number(rows[-1]) and not _has_number(lines[-1:])


def _has_number(cells: list[str]) -> bool:
    return pl.Series(cells).str.contains(number_parsing.ANY_NUMBER_PATTERN).any()
