"""The user's options for parsing a file, and the formats of a parsed table and its columns."""

import re
import unicodedata
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from app.schemas import FailFastDict, FailFastList, Schema, StoredSchema, omit_if_none, stored_as

ColumnType = Literal["number", "category", "boolean", "date", "time", "text", "id"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]

NUMERIC_TYPES = ("number", "boolean", "date", "time")
TEMPORAL_TYPES = ("date", "time")
DEFAULT_CENTURY_START = 1969
SECONDS_PER_DAY = 86400

_SEPARATORS_BY_NAME = {"tab": "\t", "\\t": "\t", "space": " "}
_SEPARATOR_PATTERN = re.compile(r'[^\w"\r\n\0\x80-\U0010ffff]')


def _parse_separator(text: str) -> str:
    separator = _SEPARATORS_BY_NAME.get(text, text)
    if not _SEPARATOR_PATTERN.fullmatch(separator):
        raise ValueError(
            "Expected one punctuation character, such as ';' or '|', 'tab' or 'space'."
        )
    return separator


Separator = Annotated[str, AfterValidator(_parse_separator)]
UtcOffsetSeconds = Annotated[int, Field(ge=-SECONDS_PER_DAY, le=SECONDS_PER_DAY)]


def normalize_name(name: str) -> str:
    """Return a lookup key that is equal for `Order ID`, `order_id` and `orderId`."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name)).casefold()


def generate_column_names(column_count: int) -> list[str]:
    return [f"column_{number}" for number in range(1, column_count + 1)]


class ReadOptions(Schema):
    """Options for parsing a file. An option that is omitted is inferred from the file."""

    types: FailFastDict[ColumnType] = {}
    """A JSON object that maps column names to types."""
    decimal: DecimalMark | None = None
    """The decimal mark, which determines whether `1.234` is 1.234 or 1234."""
    date_order: DateOrder | None = None
    """The order of day, month and year in dates such as `03/04/2026`."""
    separator: Separator | None = None
    """The field delimiter: one character, `tab` or `space`."""
    encoding: str | None = None
    """The text encoding, such as `utf-8` or `windows-1250`."""
    header: bool | None = None
    """Whether the first row contains the column names."""
    skip_rows: Annotated[int, Field(ge=0, le=10_000)] | None = None
    """The number of rows to skip before the table, including empty rows."""
    missing: FailFastList[str] = []
    """Additional missing-value markers, such as `-999`."""
    sheet: str | None = None
    """The name of the worksheet. Defaults to the first non-empty one."""


class ColumnFormat(Schema):
    """A column's type, and the parameters with which its cells were parsed."""

    name: str
    type: ColumnType
    decimal: DecimalMark | None = omit_if_none()
    date_order: DateOrder | None = omit_if_none()
    unit: str | None = omit_if_none()
    """The currency symbol or unit that was stripped from the numbers."""
    utc_offset: UtcOffsetSeconds | Literal["local"] = Field(
        default=0, exclude_if=lambda offset: offset == 0
    )
    """The UTC offset, in seconds, to which dates with a time zone are converted. Dates without a
    time zone are not converted. `local` means that no date had one, so none is converted."""
    century_start: Annotated[int, Field(ge=0, le=9999)] = Field(
        default=DEFAULT_CENTURY_START, exclude_if=lambda year: year == DEFAULT_CENTURY_START
    )
    """The first year of the 100-year window for two-digit years."""
    unreadable: FailFastList[str] | None = omit_if_none()
    """Cells that failed to parse and became missing values. They also do so at prediction."""

    def convert_datetime(self, value: datetime) -> float:
        """Return `value` as seconds since 1970 at this column's `utc_offset`."""
        if value.tzinfo is None or self.utc_offset == "local":
            return value.replace(tzinfo=UTC).timestamp()
        return value.timestamp() + self.utc_offset


class TableFormat(StoredSchema):
    """The parameters with which a table was parsed.

    A model stores the format of its training table. Readers take it as `reference_format`, to
    parse prediction and evaluation inputs in the same way.
    """

    columns: FailFastList[ColumnFormat] = []
    encoding: str | None = None
    separator: Separator | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    has_header: Annotated[bool, stored_as("header")] = True
    missing_markers: Annotated[FailFastList[str], stored_as("missing")] = []
    required_columns: Annotated[FailFastList[str], stored_as("needed")] = []
    """The columns that a model reads."""
    excluded_columns: Annotated[FailFastList[str], stored_as("excluded")] = []
    """The target columns and the ignored columns, which prediction inputs may omit."""
    keeps_text: bool = Field(default=False, exclude_if=lambda keeps_text: not keeps_text)
    """Whether the columns that are not in `columns` skip type inference, so that no value depends
    on other cells: text stays text, and a stored number stays a number."""

    @cached_property
    def column_formats(self) -> dict[str, ColumnFormat]:
        return {column.name: column for column in self.columns}

    @cached_property
    def normalized_names(self) -> dict[str, str]:
        """The column names, keyed by `normalize_name`."""
        return {normalize_name(name): name for name in self.column_formats}

    @cached_property
    def input_columns(self) -> list[str]:
        """The columns that are not excluded: the required columns, ids and constant columns."""
        excluded_columns = set(self.excluded_columns)
        return [name for name in self.column_formats if name not in excluded_columns]

    @cached_property
    def positional_layouts(self) -> list[list[str]]:
        """The column lists that a table without a header may contain, in order of preference."""
        return [list(self.column_formats), self.input_columns, self.required_columns]

    def replace(self, **changes: Any) -> TableFormat:
        """Return a copy with `changes`. `model_copy` would also copy the cached properties."""
        fields = {name: getattr(self, name) for name in TableFormat.model_fields}
        return TableFormat(**fields | changes)

    def match_names(self, names: list[str]) -> list[str]:
        """Replace each name by the column name that differs from it only in case or spacing.

        A name is unchanged if it has no match, or if its match would be a duplicate.
        """
        used_names = set(names)
        matched_names = []
        for name in names:
            match = name
            if name not in self.column_formats:
                match = self.normalized_names.get(normalize_name(name), name)
            matched_names.append(name if match in used_names else match)
            used_names.add(match)
        return matched_names

    def get_positional_names(self, column_count: int) -> list[str] | None:
        """Return the names for a table of `column_count` unnamed columns, if a layout matches."""
        layouts = self.positional_layouts
        return next((names for names in layouts if len(names) == column_count), None)

    def get_decimal_mark(self, column_name: str) -> DecimalMark | None:
        """Return the column's decimal mark, or else the table's."""
        column = self.column_formats.get(column_name)
        return column.decimal if column and column.decimal else self.decimal

    def get_date_order(self, column_name: str) -> DateOrder | None:
        """Return the column's date order, or else the table's."""
        column = self.column_formats.get(column_name)
        return column.date_order if column and column.date_order else self.date_order
