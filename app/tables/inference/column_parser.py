"""Parses a table's columns in two passes, so that one column can disambiguate another."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from app.tables.dialect_evidence import DialectEvidence
from app.tables.formats import ColumnType, DateOrder, DecimalMark
from app.tables.inference import text_columns
from app.tables.inference.dialect_selection import infer_dialect, verify_dialect
from app.tables.inference.numeric_columns import build_numeric_column
from app.tables.inference.parse_context import ParseContext
from app.tables.inference.raw_columns import NumericCells
from app.tables.inference.text_cells import TextCells
from app.tables.inference.type_detection import detect_type
from app.tables.table import Column

Cells = NumericCells | TextCells


class ColumnParser:
    """Call `analyze_column` for every column of the table, and then `parse_column` for each."""

    def __init__(self, context: ParseContext, separator: str | None) -> None:
        self._context = context
        self._separator = separator
        self._text_column_types: dict[str, ColumnType | None] = {}
        self.decimal_evidence: list[DialectEvidence[DecimalMark]] = []
        self.date_order_evidence: list[DialectEvidence[DateOrder]] = []
        self.inferred_evidence: list[DialectEvidence[Any]] = []
        """See `Table.dialect_evidence`."""

    def analyze_column(self, cells: Cells) -> None:
        """Determine the column's type, and collect its evidence of the table's dialect."""
        if isinstance(cells, NumericCells):
            if mark := cells.decimal:
                examples = {mark: f"the mark {mark}"}
                evidence = DialectEvidence(cells.name, "decimal", Counter([mark]), examples)
                self.decimal_evidence.append(evidence)
            if cells.decimal_evidence:
                cells.decimal_evidence.column_name = cells.name  # readers use positional keys
                self._record_evidence(cells.decimal_evidence)
            return
        column_type = self._context.get_text_type(cells.name)
        if column_type is None:
            has_date_order_option = self._context.options.date_order is not None
            column_type, warning = detect_type(cells, has_date_order_option)
            if warning:
                self._context.warnings.append(warning)
        self._text_column_types[cells.name] = column_type
        if column_type == "number":
            self.decimal_evidence.append(cells.decimal_evidence)
            self._record_evidence(cells.decimal_evidence)
        elif column_type == "date":
            self.date_order_evidence.append(cells.date_order_evidence)
            self._record_evidence(cells.date_order_evidence)

    def _record_evidence(self, evidence: DialectEvidence[Any]) -> None:
        context = self._context
        is_specified = context.reference_format or getattr(context.options, evidence.option_name)
        if not is_specified and (evidence.row_counts or evidence.ambiguous_count):
            self.inferred_evidence.append(evidence)

    def parse_column(self, cells: Cells) -> Column:
        context = self._context
        if isinstance(cells, NumericCells):
            return build_numeric_column(cells, context)
        match self._text_column_types[cells.name]:
            case "number":
                decimal_mark = self._choose_decimal_mark(cells)
                return text_columns.parse_number_column(cells, decimal_mark, context)
            case "date":
                date_order = self._choose_date_order(cells)
                return text_columns.parse_date_column(cells, date_order, context)
            case "time":
                return text_columns.parse_time_column(cells, context)
            case "boolean":
                return text_columns.parse_boolean_column(cells, context)
            case _:
                return text_columns.parse_label_column(cells, context)

    def _choose_decimal_mark(self, cells: TextCells) -> DecimalMark | None:
        if self._context.options.decimal:
            return self._context.options.decimal
        evidence = cells.decimal_evidence
        # Locales that group thousands with a point do not separate fields with commas or spaces.
        is_point_implied = self._separator in (",", " ") and "." in evidence.ambiguous_example
        default_mark: DecimalMark | None = "." if is_point_implied else None
        reference_format = self._context.reference_format

        def get_expected_mark(name: str) -> DecimalMark | None:
            reference_mark = reference_format.get_decimal_mark(name) if reference_format else None
            return reference_mark or default_mark

        return self._choose_dialect(evidence, self.decimal_evidence, get_expected_mark)

    def _choose_date_order(self, cells: TextCells) -> DateOrder | None:
        if self._context.options.date_order:
            return self._context.options.date_order
        # Evidence distinguishes only dmy from mdy, so it cannot contradict ymd.
        if self._get_expected_order(cells.name) == "ymd":
            return "ymd"
        return self._choose_dialect(
            cells.date_order_evidence, self.date_order_evidence, self._get_expected_order
        )

    def _get_expected_order(self, name: str) -> DateOrder | None:
        reference_format = self._context.reference_format
        return reference_format.get_date_order(name) if reference_format else None

    def _choose_dialect[Dialect: str](
        self,
        evidence: DialectEvidence[Dialect],
        table_evidence: list[DialectEvidence[Dialect]],
        get_expected_dialect: Callable[[str], Dialect | None],
    ) -> Dialect | None:
        if self._context.get_reference_column(evidence.column_name) is None:
            default = get_expected_dialect(evidence.column_name)
            return infer_dialect(evidence, table_evidence, default)
        return verify_dialect(evidence, table_evidence, get_expected_dialect)
