"""The state that the columns of one table share while they are parsed."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
import polars as pl

from app.core.arrays import Float64Array, Int32Array, Int64Array
from app.exceptions import InvalidInputError
from app.formatting import format_count, format_values
from app.schemas import Note
from app.tables.formats import ColumnFormat, ColumnType, ReadOptions, TableFormat

# Limits on `ColumnFormat.unreadable`.
_MAX_UNREADABLE_CELLS = 100
_MAX_UNREADABLE_CELL_LENGTH = 60


class ExpectedValue(StrEnum):
    """Descriptions of a valid cell, for messages."""

    DATE = "a date such as 2026-01-31"
    TIME = "a time such as 09:30"
    BOOLEAN = "a boolean such as yes or no"


@dataclass
class ParseContext:
    options: ReadOptions
    reference_format: TableFormat | None
    """The format of the model that will read the table, if any."""
    column_names: list[str]
    input_indices: Int64Array | None
    """See `Table.input_indices`."""
    warnings: list[Note] = field(default_factory=list)
    unreadable_cells: dict[str, list[str]] = field(default_factory=dict)
    """By column name, the distinct cells that failed to parse and became missing values."""

    def get_reference_column(self, name: str) -> ColumnFormat | None:
        return self.reference_format.column_formats.get(name) if self.reference_format else None

    def get_specified_type(self, name: str) -> ColumnType | None:
        """Return the column's type in the option `types`, or else in the reference format."""
        if name in self.options.types:
            return self.options.types[name]
        reference_column = self.get_reference_column(name)
        return reference_column.type if reference_column else None

    @property
    def keeps_text(self) -> bool:
        return bool(self.reference_format and self.reference_format.keeps_text)

    def get_text_type(self, name: str) -> ColumnType | None:
        """Return the type of a column of text cells, or None if it must be inferred."""
        return self.get_specified_type(name) or ("text" if self.keeps_text else None)

    def report_unreadable_cells(
        self, name: str, codes: Int32Array, labels: pl.Series, expected: str, values: Float64Array
    ) -> None:
        """Raise an error for the cells that failed to parse, or record them with a warning.

        `codes` has an index into `labels` for each such row, and MISSING_CODE for the other rows.
        `values` are the column's parsed values, and `expected` describes a valid cell.
        """
        unreadable_rows = np.flatnonzero(codes >= 0)
        unreadable_codes = codes[unreadable_rows]
        reference_column = self.get_reference_column(name)
        has_type_option = name in self.options.types
        if reference_column and not has_type_option:
            # The outcome must not depend on other rows, so only cells seen in training are allowed.
            is_allowed = labels.is_in(reference_column.unreadable or []).to_numpy()[
                unreadable_codes
            ]
            row_index = unreadable_rows[is_allowed.argmin()]
            is_error = not is_allowed.all()
        else:
            row_index = unreadable_rows[0]
            valid_count = int(np.count_nonzero(~np.isnan(values)))
            is_majority = len(unreadable_rows) > valid_count
            is_error = valid_count == 0 or (is_majority and not has_type_option)

        input_index = row_index if self.input_indices is None else self.input_indices[row_index]
        problem = (
            f"Column {format_values([name])} has {format_values([labels[int(codes[row_index])]])} "
            f"in row {input_index + 1:,}; expected {expected}."
        )
        # A model treats a non-boolean cell in a boolean column as an unseen label.
        is_unseen_label = expected == ExpectedValue.BOOLEAN and reference_column is not None
        if is_error and not is_unseen_label:
            raise InvalidInputError(
                "unreadable_column",
                f"{problem} Correct or clear such cells, or list them in the option `missing`.",
            )
        code = "unseen_category" if is_unseen_label else "unreadable_cells"
        detail = f"{problem} Parsed {format_count(len(unreadable_rows), 'such cell')} as missing."
        self.warnings.append(Note(code=code, detail=detail))
        cells = labels.gather(np.unique(unreadable_codes)[:_MAX_UNREADABLE_CELLS]).to_list()
        short_cells = [cell for cell in cells if len(cell) <= _MAX_UNREADABLE_CELL_LENGTH]
        self.unreadable_cells.setdefault(name, []).extend(short_cells)
