"""The explanations of a batch of predictions, as JSON objects and as CSV columns."""

from dataclasses import dataclass
from typing import Any, NotRequired

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import Float64Array
from app.schemas import ResponseDict
from app.tables.vocabulary import Label, format_label


class ColumnContribution(ResponseDict):
    column: str
    value: Label | None
    """The row's value in this column, or `null` if it is missing. Dates are in ISO 8601."""
    contribution: float
    """How far this value moves the prediction from `base_value`: its Shapley value."""


class Explanation(ResponseDict):
    """`base_value`, the contributions and `remainder` sum to the prediction or the probability."""

    base_value: float
    """The mean prediction of the model's background rows, which represent its training rows."""
    columns: list[ColumnContribution]
    """The most influential columns, in descending order of absolute contribution."""
    remainder: float
    """The total contribution of the other columns."""
    output: NotRequired[Label]
    """The class, target or quantile that is explained, if the model has several outputs."""


@dataclass(frozen=True)
class ExplanationBatch:
    outputs: list[Label] | None
    base_values: Float64Array  # [rows]
    column_names: NDArray[Any]  # [rows, ranks]
    values: NDArray[Any]  # [rows, ranks]
    contributions: Float64Array  # [rows, ranks]
    remainders: Float64Array  # [rows]

    def build_json_rows(self) -> list[Explanation]:
        explanations = []
        for row, contributions in enumerate(self.contributions):
            cells = zip(
                self.column_names[row], self.values[row], contributions.tolist(), strict=True
            )
            explanation = Explanation(
                base_value=float(self.base_values[row]),
                columns=[
                    ColumnContribution(column=name, value=value, contribution=contribution)
                    for name, value, contribution in cells
                ],
                remainder=float(self.remainders[row]),
            )
            if self.outputs is not None:
                explanation["output"] = self.outputs[row]
            explanations.append(explanation)
        return explanations

    def build_csv_columns(self, row_count: int, decimal_mark: str | None) -> dict[str, list[Any]]:
        """Return columns of `row_count` cells, which are empty after the explained rows."""
        columns: dict[str, list[Any]] = {}
        if self.outputs is not None:
            columns["explained_output"] = [
                _format_cell(cell, decimal_mark) for cell in self.outputs
            ]
        columns["base_value"] = self.base_values.tolist()
        for index, values in enumerate(self.values.T):
            columns[f"column_{index + 1}"] = self.column_names[:, index].tolist()
            columns[f"value_{index + 1}"] = [_format_cell(cell, decimal_mark) for cell in values]
            columns[f"contribution_{index + 1}"] = self.contributions[:, index].tolist()
        columns["remainder"] = self.remainders.tolist()
        padding = [None] * (row_count - len(self.remainders))
        return {name: cells + padding for name, cells in columns.items()}


def _format_cell(cell: Label | None, decimal_mark: str | None) -> str | None:
    """Return text, because one CSV column holds the values of input columns of any type."""
    if isinstance(cell, float):
        # A signed number with an exponent would be escaped as a formula.
        return np.format_float_positional(cell, trim="-").replace(".", decimal_mark or ".")
    return None if cell is None else format_label(cell)
