"""Predicts a sequence of inputs, each of which differs from an earlier one in a few features.

The first layer is linear, so a step only adds its differences to stored pre-activations.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.core.arrays import CsrMatrix, Float64Array, Int64Array
from app.core.engine.forward_backward import compute_predictions, forward_later_layers
from app.core.engine.lowlevel.array_refs import as_array
from app.core.engine.lowlevel.matmul import multiply_sparse
from app.core.engine.lowlevel.matrix_views import (
    FLOAT_BYTES,
    INDEX_BYTES,
    as_matrix,
    get_address,
    get_submatrix,
)
from app.core.engine.lowlevel.simd import LANES, load, store
from app.core.engine.state import Layers, MemberState
from app.core.engine.workspace import Workspace
from app.core.jit import kernel

BIAS_SLOT = -1
SLOT_COUNT = 8
_CHUNK_ROWS = 64
WORKSPACE_CAPACITY = _CHUNK_ROWS + SLOT_COUNT  # the slots are the rows after the chunk


class Steps(NamedTuple):
    """Step `i` computes `slot[destination_slots[i]] = slot[source_slots[i]] + term @ kernel`.

    A slot holds the first layer's pre-activations, and `term` is row `term_indices[i]` of a matrix.
    """

    term_indices: Int64Array
    source_slots: Int64Array
    destination_slots: Int64Array


def predict_steps(
    workspace: Workspace, terms: CsrMatrix, steps: Steps, members: slice
) -> Float64Array:
    """Return the mean prediction of `members` after each step, [steps, outputs]."""
    predictions = np.zeros((len(steps.term_indices), workspace.layer_sizes[-1]))
    _predict_steps(
        workspace.state.as_record(),
        workspace.member_layers[members],
        terms.indptr,
        terms.indices.ctypes.data,
        terms.data.ctypes.data,
        *steps,
        predictions,
    )
    return predictions


@kernel
def _predict_steps(
    state: MemberState,
    member_layers: Sequence[Layers],
    indptr: Int64Array,
    indices_address: int,
    data_address: int,
    term_indices: Int64Array,
    source_slots: Int64Array,
    destination_slots: Int64Array,
    out: Float64Array,
) -> None:
    predictions = as_array(state.predictions)
    member_weight = 1 / len(member_layers)
    for member_index in range(len(member_layers)):
        layers = member_layers[member_index]
        for offset in range(0, len(out), _CHUNK_ROWS):
            row_count = min(_CHUNK_ROWS, len(out) - offset)
            for panel_index in range(state.layer_count, len(layers)):
                panel = layers[panel_index]
                weights, outputs = as_matrix(panel.weights), as_matrix(panel.outputs)
                for r in range(row_count):
                    step = offset + r
                    source = weights  # its first row is the bias
                    if source_slots[step] != BIAS_SLOT:
                        source = get_submatrix(outputs, _CHUNK_ROWS + source_slots[step], 0)
                    slot = get_submatrix(outputs, _CHUNK_ROWS + destination_slots[step], 0)
                    first_entry = indptr[term_indices[step]]
                    multiply_sparse(
                        slot,
                        source,
                        data_address + first_entry * FLOAT_BYTES,
                        indices_address + first_entry * INDEX_BYTES,
                        indptr[term_indices[step] + 1] - first_entry,
                        get_submatrix(weights, 1, 0),
                        panel.padded_unit_count,
                    )
                    for j in range(0, panel.padded_unit_count, LANES):
                        store(get_address(outputs, r, j), load(get_address(slot, 0, j)))
            forward_later_layers(state, layers[: state.layer_count], 0, row_count, 0)
            compute_predictions(state, 0, row_count)
            for r in range(row_count):
                for j in range(out.shape[1]):
                    out[offset + r, j] += predictions[r, j] * member_weight
