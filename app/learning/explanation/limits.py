"""Bounds the computation and estimates the memory of a request for explanations."""

from app.core.engine.allocation import estimate_later_layer_cost
from app.exceptions import LimitExceededError
from app.formatting import format_count
from app.learning.explanation.estimators import choose_background_count, count_max_coalitions
from app.learning.explanation.forward_pass import WORKSPACE_CAPACITY
from app.learning.model.model import Model
from app.tables.table import Column, Table

MAX_EXPLAINED_ROWS = 10_000
# Costs are in multiply-adds.
_MAX_COST = 5 * 10**12
_TERM_DIFFERENCE_COST = 2_000  # of merging one term of a text with one background row

_BYTES_PER_ENTRY = 64  # an entry of a sparse matrix, with its sort keys and copies
_BYTES_PER_COALITION = 128
_BYTES_PER_OUTPUT = 24
_BYTES_PER_STEP = 48


def check_explanation_cost(model: Model, columns: dict[str, Column], row_count: int) -> None:
    """Raise if `row_count` rows of the model's required `columns` exceed the limits."""
    network, features = model.network, model.features
    background_count = _get_background_count(model)
    coalition_count = count_max_coalitions(background_count, len(columns))
    term_count = 0
    if row_count <= MAX_EXPLAINED_ROWS:
        for feature in features.text_features:
            term_count += feature.estimate_entry_count(columns[feature.column]) // row_count
    input_count = network.layer_sizes[0] - features.sparse_input_count + term_count
    # A coalition changes the inputs of one column in the first layer.
    first_layer_cost = network.layer_sizes[1] * (1 + input_count // len(columns))
    coalition_cost = len(network.members) * (first_layer_cost + estimate_later_layer_cost(network))
    row_cost = coalition_count * coalition_cost
    row_cost += term_count * background_count * _TERM_DIFFERENCE_COST
    max_row_count = min(MAX_EXPLAINED_ROWS, _MAX_COST // row_cost)
    if row_count > max_row_count:
        raise LimitExceededError(
            "too_many_explanations",
            f"`explain` is limited to {format_count(max_row_count, 'row')} per request for this "
            f"model, got {row_count:,}. Send fewer rows, or set `explain_rows`.",
        )


def estimate_working_bytes(model: Model, table: Table, thread_count: int) -> int:
    """Return an upper bound on the memory of explaining `table`, excluding the result."""
    features, layer_sizes = model.features, model.network.layer_sizes
    background_count = _get_background_count(model)
    coalition_count = count_max_coalitions(background_count, len(features.required_columns))
    # A categorical column differs from a background row in at most two inputs.
    entry_count = layer_sizes[0] - sum(
        feature.input_count - 2 for feature in features.categorical_features
    )
    thread_bytes = (
        _BYTES_PER_ENTRY * background_count * entry_count
        + coalition_count * (_BYTES_PER_COALITION + _BYTES_PER_OUTPUT * layer_sizes[-1])
        + _BYTES_PER_OUTPUT * WORKSPACE_CAPACITY * sum(layer_sizes[1:])
    )
    # The explainer holds the background's entries, and the permutations of each member.
    explainer_bytes = thread_bytes + len(model.network.members) * coalition_count * _BYTES_PER_STEP
    return features.estimate_block_bytes(table) + explainer_bytes + thread_count * thread_bytes


def _get_background_count(model: Model) -> int:
    if model.background is None:
        return choose_background_count(len(model.features.required_columns))
    return len(model.background)
