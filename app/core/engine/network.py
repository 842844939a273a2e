"""An ensemble of dense networks: its weights, their initialization, and inference."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from app.core.arrays import Float32Array, Float64Array, NetworkInputs
from app.core.engine.activations import ACTIVATIONS
from app.core.engine.forward_backward import (
    compute_predictions,
    forward_first_layer,
    forward_later_layers,
)
from app.core.engine.lowlevel.array_refs import allocate_aligned, as_array
from app.core.engine.state import Layers, MemberState
from app.core.engine.weight_layout import get_buffer_size, split_buffer
from app.core.engine.workspace import Workspace
from app.core.jit import kernel
from app.core.losses.objective import OUTPUT_CODES

INITIALIZERS = ("glorot", "he")
PREDICTION_CHUNK_ROWS = 256
MIN_ROWS_PER_THREAD = 4 * PREDICTION_CHUNK_ROWS


class Layer(NamedTuple):
    kernel: Float32Array  # [inputs, units]
    bias: Float32Array  # [units]


class UnitHealth(NamedTuple):
    """Fractions of hidden units that pass no gradient. Each is the maximum over the layers."""

    dead_fraction: float
    """Units whose activation has a zero derivative for every row."""
    saturated_fraction: float
    """Units whose derivative is below 4% of its maximum for at least 90% of the rows."""


def initialize_layers(
    layer_sizes: Sequence[int], initializer: str, seed: int, member_index: int = 0
) -> list[Layer]:
    """Return layers initialized like Keras's `glorot_uniform` or `he_uniform`, with zero biases.

    Each layer has its own random stream, so its weights do not depend on the other layers' sizes.
    """
    layers = []
    for layer_index, (input_count, unit_count) in enumerate(pairwise(layer_sizes)):
        fan = input_count if initializer == "he" else input_count + unit_count
        limit = np.float32(np.sqrt(6 / fan))
        rng = np.random.default_rng([seed, member_index, layer_index])
        uniform = rng.random((input_count, unit_count), np.float32)
        layers.append(Layer((2 * uniform - 1) * limit, np.zeros(unit_count, np.float32)))
    return layers


@dataclass(frozen=True, eq=False)
class Network:
    """Members with the same architecture, whose predictions are averaged.

    A member predicts `output_activation(last_layer_output * output_scale + output_shift)`.
    """

    members: list[list[Layer]]
    activation: str
    output_activation: str
    output_scale: Float64Array
    output_shift: Float64Array
    _workspace_pools: dict[int, list[Workspace]] = field(
        default_factory=dict, init=False, repr=False
    )

    @cached_property
    def layer_sizes(self) -> list[int]:
        """The number of features, then the number of units in each layer."""
        return [len(self.members[0][0].kernel), *(len(layer.bias) for layer in self.members[0])]

    def pack_weights(self) -> Float32Array:
        """Return a new parameter buffer [members, buffer size], as `weight_layout` describes."""
        buffer: Float32Array = allocate_aligned(
            len(self.members), get_buffer_size(self.layer_sizes)
        )
        for spec, matrices in split_buffer(self.layer_sizes, buffer):
            for layers, matrix in zip(self.members, matrices, strict=True):
                kernel, bias = layers[spec.layer_index]
                matrix[0, : spec.unit_count] = bias[spec.unit_slice]
                matrix[1 : 1 + spec.input_count, : spec.unit_count] = kernel[:, spec.unit_slice]
        return buffer

    def unpack_weights(self, buffer: Float32Array) -> Network:
        """Return a copy of this network with the weights in `buffer`. Inverts `pack_weights`."""
        members = [[Layer(*map(np.empty_like, layer)) for layer in self.members[0]] for _ in buffer]
        for spec, matrices in split_buffer(self.layer_sizes, buffer):
            for layers, matrix in zip(members, matrices, strict=True):
                kernel, bias = layers[spec.layer_index]
                bias[spec.unit_slice] = matrix[0, : spec.unit_count]
                kernel[:, spec.unit_slice] = matrix[1 : 1 + spec.input_count, : spec.unit_count]
        return replace(self, members=members)

    def create_workspace(
        self, weights: Float32Array, inputs: NetworkInputs, capacity: int, state_count: int
    ) -> Workspace:
        workspace = Workspace(self.layer_sizes, weights, inputs.dense_width, capacity, state_count)
        workspace.state.output_scale.bind(self.output_scale)
        workspace.state.output_shift.bind(self.output_shift)
        workspace.state.activation_code = ACTIVATIONS[self.activation].code
        workspace.state.output_code = OUTPUT_CODES[self.output_activation]
        return workspace

    def check_width(self, inputs: NetworkInputs) -> None:
        """Raise ValueError if the number of features is wrong. Kernels do not check bounds."""
        if inputs.width != self.layer_sizes[0]:
            raise ValueError(f"inputs.width must be {self.layer_sizes[0]}, got {inputs.width}.")

    def predict(self, inputs: NetworkInputs, thread_count: int = 1) -> Float64Array:
        """Return the mean prediction of the members, [rows, outputs]."""
        predictions = np.zeros((len(inputs), self.layer_sizes[-1]))

        def predict_range(start: int, end: int) -> None:
            with self._acquire_workspace(inputs) as workspace:
                state = workspace.state.as_record()
                _predict_rows(state, workspace.member_layers, start, 1, predictions[start:end])

        thread_count = min(thread_count, len(inputs) // MIN_ROWS_PER_THREAD)
        if thread_count > 1:
            boundaries = [len(inputs) * i // thread_count for i in range(thread_count + 1)]
            with ThreadPoolExecutor(thread_count) as pool:
                list(pool.map(predict_range, boundaries, boundaries[1:]))
        else:
            predict_range(0, len(inputs))
        return predictions

    def measure_unit_health(self, inputs: NetworkInputs) -> UnitHealth:
        """Evaluate the first member's hidden units on one chunk of evenly spaced rows."""
        max_derivative = ACTIVATIONS[self.activation].max_derivative
        row_count = min(len(inputs), PREDICTION_CHUNK_ROWS)
        with self._acquire_workspace(inputs) as workspace:
            state, first_member = workspace.state.as_record(), workspace.member_layers[:1]
            predictions = np.zeros((row_count, self.layer_sizes[-1]))
            _predict_rows(state, first_member, 0, len(inputs) // row_count, predictions)
            derivatives = [
                np.abs(layer.derivatives.array[0, :row_count, : layer.unit_count])
                for layer in workspace.layers[: workspace.state.layer_count - 1]
            ]
        if max_derivative is None:
            dead_fractions = [(values.max(axis=0) < 1e-6).mean() for values in derivatives]
            return UnitHealth(float(max(dead_fractions, default=0)), 0.0)
        saturation_rates = [(values < 0.04 * max_derivative).mean(axis=0) for values in derivatives]
        saturated_fractions = [(rates >= 0.9).mean() for rates in saturation_rates]
        return UnitHealth(0.0, float(max(saturated_fractions, default=0)))

    @cached_property
    def packed_weights(self) -> Float32Array:
        """The cached parameter buffer that all predictions share. It must not be modified."""
        return self.pack_weights()

    @contextmanager
    def _acquire_workspace(self, inputs: NetworkInputs) -> Iterator[Workspace]:
        """Take a workspace from a pool, because creating one costs far more than one prediction."""
        self.check_width(inputs)
        pool = self._workspace_pools.setdefault(inputs.dense_width, [])
        try:
            workspace = pool.pop()
        except IndexError:
            workspace = self.create_workspace(
                self.packed_weights, inputs, PREDICTION_CHUNK_ROWS, state_count=1
            )
        workspace.bind_inputs(inputs)
        yield workspace
        workspace.release_inputs()
        pool.append(workspace)


@kernel
def _predict_rows(
    state: MemberState,
    member_layers: Sequence[Layers],
    first_row: int,
    row_step: int,
    out: Float64Array,
) -> None:
    """Add the mean prediction for row `first_row + i * row_step` to `out[i]`, [rows, outputs]."""
    chunk_rows, predictions = as_array(state.chunk_rows), as_array(state.predictions)
    member_weight = 1 / len(member_layers)
    for offset in range(0, len(out), len(chunk_rows)):
        row_count = min(len(chunk_rows), len(out) - offset)
        for r in range(row_count):
            chunk_rows[r] = first_row + (offset + r) * row_step
        for member_index in range(len(member_layers)):
            layers = member_layers[member_index]
            forward_first_layer(state, layers[state.layer_count :], 0, row_count)
            forward_later_layers(state, layers[: state.layer_count], 0, row_count, 0)
            compute_predictions(state, 0, row_count)
            for r in range(row_count):
                for j in range(out.shape[1]):
                    out[offset + r, j] += predictions[r, j] * member_weight
