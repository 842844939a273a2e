"""Predicts and explains the rows of a table, within a limit on the work."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import Float64Array, Int64Array, NetworkInputs
from app.exceptions import InvalidInputError
from app.formatting import format_values
from app.learning.explanation.explainer import get_explainer
from app.learning.explanation.input_entries import get_row_inputs
from app.learning.explanation.limits import check_explanation_cost, estimate_working_bytes
from app.learning.model.explanations import ExplanationBatch
from app.learning.model.model import Model
from app.learning.model.prediction import PredictionBatch, check_finite, predict_table
from app.request_context import raise_if_cancelled, reserve_memory
from app.schemas import Note
from app.tables.features.column_matching import select_required_columns
from app.tables.table import Column, Table
from app.tables.target import build_class_vocabulary
from app.tables.vocabulary import Label, format_label, is_exact_integer

_ROWS_PER_TASK = 8
_BYTES_PER_CONTRIBUTION = 500  # as Python objects and as serialized text
_BYTES_PER_EMPTY_CONTRIBUTION = 48
_BYTES_PER_CHARACTER = 12

_APPROXIMATE_BACKGROUND_WARNING = Note(
    code="approximate_background",
    detail="This model was trained by an earlier version, which stored no background rows. Its "
    "explanations use rows estimated from its feature scaling, so `base_value` may differ from the "
    "average prediction. Train the model again for a representative background.",
)


class ExplanationRequest(NamedTuple):
    column_count: int
    """The number of contributions to return for each row."""
    output: Label | None = None
    """The class, target or quantile to explain, if not the default."""
    row_count: int | None = None
    """The number of leading rows to explain, if not all."""


def explain_table(
    model: Model,
    table: Table,
    request: ExplanationRequest,
    threshold: float | None = None,
    thread_count: int = 1,
) -> PredictionBatch:
    """Return the result of `predict_table`, with explanations."""
    label_index = None if request.output is None else _find_label_index(model, request.output)
    explained = table
    if request.row_count is not None and request.row_count < len(table):
        explained = table.take(slice(request.row_count))
    columns = select_required_columns(table, model.features.table_format)
    columns = {name: column.take(slice(len(explained))) for name, column in columns.items()}
    check_explanation_cost(model, columns, len(explained))
    batch = predict_table(model, table, threshold, thread_count)
    column_count = min(request.column_count, len(columns))
    thread_count = min(thread_count, math.ceil(len(explained) / _ROWS_PER_TASK))
    # In CSV, every row has the cells of an explanation, even if they are empty.
    result_bytes = (column_count + 1) * (
        len(explained) * _BYTES_PER_CONTRIBUTION + len(table) * _BYTES_PER_EMPTY_CONTRIBUTION
    )
    reserve_memory(estimate_working_bytes(model, explained, thread_count) + result_bytes)

    is_binary = model.target.task == "binary"
    output_indices = _select_outputs(
        model, batch.values[: len(explained)], 0 if is_binary else label_index
    )
    predictions = batch.values[np.arange(len(explained)), output_indices]
    base_values, column_indices, contributions = _attribute_rows(
        model, explained, output_indices, column_count, thread_count
    )
    if is_binary and label_index == 0:  # the network predicts the positive class
        predictions, base_values, contributions = 1 - predictions, 1 - base_values, -contributions
    remainders = predictions - base_values - contributions.sum(axis=1)
    check_finite(remainders[:, None], table)

    values = _gather_values(list(columns.values()), column_indices)
    character_count = sum(len(value) for value in values.flat if isinstance(value, str))
    reserve_memory(result_bytes + _BYTES_PER_CHARACTER * character_count)
    labels = np.array(_get_output_labels(model), object)
    explanations = ExplanationBatch(
        outputs=labels[output_indices].tolist() if batch.values.shape[1] > 1 else None,
        base_values=base_values,
        column_names=np.array(list(columns), object)[column_indices],
        values=values,
        contributions=contributions,
        remainders=remainders,
    )
    warnings = [] if model.background is not None else [_APPROXIMATE_BACKGROUND_WARNING]
    return replace(batch, explanations=explanations, warnings=batch.warnings + warnings)


def _attribute_rows(
    model: Model,
    table: Table,
    output_indices: Int64Array,
    column_count: int,
    thread_count: int,
) -> tuple[Float64Array, Int64Array, Float64Array]:
    """Return the base values, and the indices and contributions of each row's top columns."""
    explainer = get_explainer(model)
    base_values = np.empty(len(table))
    column_indices = np.empty((len(table), column_count), np.int64)
    contributions = np.empty((len(table), column_count))

    def attribute_range(block: NetworkInputs, first_row: int, block_rows: tuple[int, ...]) -> None:
        for block_row in block_rows:
            row = first_row + block_row
            base_values[row], values = explainer.explain_row(
                model, get_row_inputs(block, block_row), output_indices[row]
            )
            column_indices[row] = np.argsort(-np.abs(values), kind="stable")[:column_count]
            contributions[row] = values[column_indices[row]]

    first_row = 0
    with ThreadPoolExecutor(thread_count) as pool:
        map_tasks = pool.map if thread_count > 1 else map
        for block in model.features.transform_blocks(table, []):
            tasks = batched(range(len(block)), _ROWS_PER_TASK, strict=False)
            for concurrent_tasks in batched(tasks, thread_count, strict=False):
                raise_if_cancelled()
                list(map_tasks(partial(attribute_range, block, first_row), concurrent_tasks))
            first_row += len(block)
    return base_values, column_indices, contributions


def _get_output_labels(model: Model) -> list[Label]:
    return [*(model.target.classes or model.objective.quantiles or model.target.columns)]


def _find_label_index(model: Model, output: Label) -> int:
    labels = _get_output_labels(model)
    [index] = build_class_vocabulary([*map(format_label, labels)]).get_codes([format_label(output)])
    if index < 0:
        raise InvalidInputError(
            "unknown_output",
            f"`explain_output` is {format_values([output])}, but this model's outputs "
            f"are {format_values(labels, 20)}. Specify one of them, or omit it.",
        )
    return index


def _select_outputs(model: Model, values: Float64Array, output_index: int | None) -> Int64Array:
    """The default is the most probable class, the quantile nearest 0.5, or the first target."""
    if output_index is None and model.target.classes:
        indices: Int64Array = values.argmax(axis=1)
        return indices
    if output_index is None:
        output_index = int(np.abs(np.array(model.objective.quantiles or [0.5]) - 0.5).argmin())
    return np.full(len(values), output_index)


def _gather_values(columns: list[Column], column_indices: Int64Array) -> NDArray[Any]:
    """Return the cell of each row in each of its `column_indices`, as an object array."""
    values = np.empty(column_indices.shape, object)
    for column_index in np.unique(column_indices):
        rows, ranks = (column_indices == column_index).nonzero()
        values[rows, ranks] = _decode_cells(columns[column_index].take(rows))
    return values


def _decode_cells(column: Column) -> list[Any]:
    """Unlike `Column.to_list`, formats each date and number independently of the other cells."""
    if column.type == "date":
        return [cell and cell.removesuffix("T00:00:00") for cell in column.to_list()]
    if column.labels is not None or column.is_temporal:
        return column.to_list()
    return [
        None if math.isnan(cell) else int(cell) if is_exact_integer(cell) else cell
        for cell in column.values.astype(float).tolist()
    ]
