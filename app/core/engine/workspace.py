"""The owner of the engine's records and of the buffers that a forward pass needs."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from app.core.arrays import Float32Array, NetworkInputs
from app.core.engine.lowlevel.array_refs import Array2DRef, allocate_aligned
from app.core.engine.lowlevel.simd import LANES
from app.core.engine.state import Layers, LayerState, MemberState
from app.core.engine.weight_layout import (
    MatrixSpec,
    get_matrix_specs,
    get_row_stride,
    pad_to_lanes,
    split_buffer,
)

type FieldSelector = Callable[[LayerState], Array2DRef[np.float32]]


class Workspace:
    """Records and buffers for chunks of up to `capacity` rows.

    `weights` is [members, buffer size]. `state_count` is the number of members for training, where
    they run concurrently, and 1 for prediction, where they use the same buffers in sequence.
    """

    def __init__(
        self,
        layer_sizes: Sequence[int],
        weights: Float32Array,
        dense_width: int,
        capacity: int,
        state_count: int,
    ) -> None:
        self.layer_sizes, self.capacity = layer_sizes, capacity
        self._specs = [
            MatrixSpec(0, layer_sizes[0], 0, layer_sizes[1]),
            *get_matrix_specs(layer_sizes),
        ]
        layer_count, output_count = len(layer_sizes) - 1, layer_sizes[-1]
        self.panel_count = len(self._specs) - layer_count

        state_records = np.zeros(state_count, MemberState.dtype)
        self.state = MemberState(state_records)
        """A view of all members' records: an assignment applies to each member."""
        self.member_states = [MemberState(state_records[i : i + 1]) for i in range(state_count)]
        layer_records = np.zeros((len(weights), len(self._specs)), LayerState.dtype)
        self.layers = [LayerState(records) for records in layer_records.T]
        """For each layer and panel, a view of all members' records."""
        self.member_layers = cast(Sequence[Layers], layer_records)
        """The same records as a kernel argument, [members, layers + panels]."""

        for index, member in enumerate(self.member_states):
            member.member_index = index
        self.state.layer_count = layer_count
        self.state.chunk_rows.allocate(capacity)
        self.state.logits.allocate(capacity, output_count)
        self.state.predictions.allocate(capacity, output_count)

        for layer, spec in zip(self.layers, self._specs, strict=True):
            layer.dense_input_count = spec.input_count if spec.layer_index else dense_width
            layer.unit_count = spec.unit_count
            layer.padded_unit_count = pad_to_lanes(spec.unit_count)
        self.bind_parameters(lambda layer: layer.weights, weights)
        self.allocate_per_unit(lambda layer: layer.outputs)
        self.allocate_per_unit(lambda layer: layer.derivatives)
        for index in range(1, layer_count):
            self.layers[index].inputs.bind_each(self.layers[index - 1].outputs.array)
        # Binned features are stored a vector at a time, so the last store may overrun dense_width.
        input_stride = get_row_stride(dense_width + LANES)
        for panel in self.layers[layer_count:]:
            panel.inputs.bind_each(allocate_aligned(state_count, capacity, input_stride))

    def bind_inputs(self, inputs: NetworkInputs) -> None:
        self.state.dense_inputs.bind(inputs.dense)
        self.state.bin_counts.bind(inputs.bin_counts)
        if (sparse := inputs.sparse) and sparse.column_count:
            self.state.sparse_indptr.bind(sparse.indptr)
            self.state.sparse_indices.bind(sparse.indices)
            self.state.sparse_data.bind(sparse.data)

    def release_inputs(self) -> None:
        self.state.dense_inputs.release()
        self.state.sparse_indptr.release()
        self.state.sparse_indices.release()
        self.state.sparse_data.release()

    def bind_parameters(self, select_field: FieldSelector, buffer: Float32Array) -> None:
        """Bind a field of each layer and panel to its matrix in `buffer` [members, buffer size]."""
        matrices = split_buffer(self.layer_sizes, buffer)
        for layer, (_, views) in zip(self.layers[1:], matrices, strict=True):
            select_field(layer).bind_each(views)

    def allocate_per_unit(self, select_field: FieldSelector) -> None:
        """Allocate a [capacity, units] field in each layer. A panel gets a view of its columns."""
        buffers = [
            allocate_aligned(len(self.member_states), self.capacity, get_row_stride(unit_count))
            for unit_count in self.layer_sizes[1:]
        ]
        for layer, spec in zip(self.layers, self._specs, strict=True):
            select_field(layer).bind_each(buffers[spec.layer_index], spec.first_unit)

    def transpose_weights(self) -> None:
        """Initialize the transposed weights of the backward pass. Updates keep them in sync."""
        for layer in self.layers[1 : self.state.layer_count]:
            input_count, unit_count = layer.dense_input_count, layer.unit_count
            kernels = layer.weights.array[:, 1 : 1 + input_count, :unit_count]
            layer.transposed_weights.array[:, :unit_count, :input_count] = kernels.mT
