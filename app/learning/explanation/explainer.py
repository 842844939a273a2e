"""Computes the Shapley values of one row of network inputs against a model's background."""

from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from app.core.arrays import CsrMatrix, Float32Array, Float64Array, NetworkInputs
from app.core.engine.network import Network
from app.core.engine.workspace import Workspace
from app.learning.explanation.approximate_background import approximate_background
from app.learning.explanation.estimators import (
    MAX_EXACT_COLUMNS,
    Attribution,
    ExactEstimator,
    PermutationEstimator,
)
from app.learning.explanation.forward_pass import WORKSPACE_CAPACITY, Steps, predict_steps
from app.learning.explanation.input_entries import (
    build_csr_matrix,
    concatenate_entries,
    expand_bins,
    get_input_columns,
    get_sparse_entries,
)
from app.learning.model.model import Model
from app.tables.features.blocks import concatenate_sparse_rows
from app.tables.features.text import SparseEntries


class Explainer:
    """The thread-safe state of one model's explanations.

    It does not refer to the model, so that `get_explainer` does not keep the model in memory.
    """

    def __init__(self, model: Model) -> None:
        background = model.background
        if background is None:
            background = approximate_background(model.features)
        self._background = background
        self._idle_workspaces: list[Workspace] = []
        self._column_count = len(model.features.required_columns)
        self._input_columns = get_input_columns(model.features)
        self._estimators = _create_estimators(model, len(background), self._column_count)
        # In this order, the nonzero differences of the dense inputs are already grouped by term.
        self._dense_order = self._input_columns[: background.dense_width].argsort(kind="stable")
        self._dense = expand_bins(background).take(self._dense_order, axis=1)
        self._sparse = get_sparse_entries(background)
        entries = self._merge_entries(self._dense, self._sparse)
        self._background_terms = build_csr_matrix(entries, len(background), background.width)

    def explain_row(self, model: Model, row: NetworkInputs, output_index: int) -> Attribution:
        """Attribute the row's value or probability at `output_index`."""
        terms = concatenate_sparse_rows([self._background_terms, self._compute_differences(row)])
        workspace = self._acquire_workspace(model.network)

        def predict_output(members: slice, steps: Steps) -> Float64Array:
            outputs = model.order_quantiles(predict_steps(workspace, terms, steps, members))
            return model.objective.to_probabilities(outputs[:, output_index])

        is_nonzero = np.diff(terms.indptr) > 0
        with np.errstate(all="ignore"):  # the caller rejects values that are not finite
            attributions = [
                estimator.estimate_values(partial(predict_output, members), is_nonzero)
                for members, estimator in self._estimators
            ]
            self._idle_workspaces.append(workspace)
            base_values, contributions = zip(*attributions, strict=True)
            return Attribution(float(np.mean(base_values)), np.mean(contributions, axis=0))

    def _acquire_workspace(self, network: Network) -> Workspace:
        try:
            return self._idle_workspaces.pop()
        except IndexError:
            return network.create_workspace(
                network.packed_weights, self._background, WORKSPACE_CAPACITY, state_count=1
            )

    def _compute_differences(self, row: NetworkInputs) -> CsrMatrix:
        """Return `row` minus each background row, with one matrix row for each original column."""
        dense = expand_bins(row).take(self._dense_order, axis=1) - self._dense
        rows, indices, values = self._merge_entries(dense, self._subtract_sparse(row))
        entries = SparseEntries(
            rows * self._column_count + self._input_columns[indices], indices, values
        )
        return build_csr_matrix(entries, len(dense) * self._column_count, row.width)

    def _subtract_sparse(self, row: NetworkInputs) -> SparseEntries:
        if row.sparse is None:
            return self._sparse
        background_count, width = len(self._background), row.sparse.column_count
        repeated_row = SparseEntries(
            np.arange(background_count).repeat(len(row.sparse.data)),
            np.tile(row.sparse.indices, background_count),
            np.tile(row.sparse.data, background_count),
        )
        negated = self._sparse._replace(values=-self._sparse.values)
        rows, indices, values = concatenate_entries([repeated_row, negated])
        keys, key_indices = np.unique(rows * width + indices, return_inverse=True)
        sums = np.bincount(key_indices, values).astype(np.float32)
        is_nonzero = sums != 0
        rows, indices = np.divmod(keys[is_nonzero], width)
        return SparseEntries(rows, indices, sums[is_nonzero])

    def _merge_entries(self, dense: Float32Array, sparse: SparseEntries) -> SparseEntries:
        """Return the nonzeros of `dense`, which is in `_dense_order`, then those of `sparse`."""
        positions = np.flatnonzero(dense != 0)
        rows = positions // max(dense.shape[1], 1)
        indices = self._dense_order[positions - rows * dense.shape[1]]
        dense_entries = SparseEntries(rows, indices, dense.take(positions))
        shifted = sparse._replace(indices=sparse.indices + dense.shape[1])
        return concatenate_entries([dense_entries, shifted])


_EXPLAINERS: WeakKeyDictionary[Model, Explainer] = WeakKeyDictionary()


def get_explainer(model: Model) -> Explainer:
    """Return the model's explainer, which is cached because it costs as much as a row does."""
    if (explainer := _EXPLAINERS.get(model)) is None:
        explainer = _EXPLAINERS[model] = Explainer(model)
    return explainer


def _create_estimators(
    model: Model, background_count: int, column_count: int
) -> list[tuple[slice, ExactEstimator | PermutationEstimator]]:
    """Return equally large groups of ensemble members, each with its estimator.

    The Shapley values of a mean are the mean of the Shapley values. So each member samples its own
    permutations, which reduces the variance at no cost, unless the mean is then sorted or clipped.
    """
    if column_count <= MAX_EXACT_COLUMNS:
        return [(slice(None), ExactEstimator(background_count, column_count))]
    groups = [slice(index, index + 1) for index in range(len(model.network.members))]
    if model.objective.quantiles or model.objective.loss.takes_margins:
        groups = [slice(None)]
    return [
        (members, PermutationEstimator(background_count, column_count, seed))
        for seed, members in enumerate(groups)
    ]
