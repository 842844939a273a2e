"""Exact Shapley values by brute force, through the model's ordinary prediction path."""

import math
from itertools import product

import numpy as np

from app.core.arrays import NetworkInputs


def to_dense_matrix(inputs):
    """Return every network input of every row, [rows, inputs.width]."""
    unbinned_count = inputs.dense.shape[1] - len(inputs.bin_counts)
    parts = [inputs.dense[:, :unbinned_count]]
    for positions, bin_count in zip(
        inputs.dense.T[unbinned_count:], inputs.bin_counts, strict=True
    ):
        parts.append(np.clip(positions[:, None] - np.arange(bin_count), 0, 1))
    if sparse := inputs.sparse:
        parts.append(np.zeros((len(inputs), sparse.column_count)))
        rows = np.repeat(np.arange(len(inputs)), np.diff(sparse.indptr))
        parts[-1][rows, sparse.indices] = sparse.data
    return np.hstack(parts).astype(np.float32)


def compute_exact_values(model, background, row_table, output_index=0):
    """Return the base value, and each column's interventional Shapley value by name."""
    names = model.features.required_columns
    row = to_dense_matrix(model.features.transform(row_table)[0])
    background_rows = to_dense_matrix(background)
    input_columns = [names.index(name) for name in model.features.get_source_columns()]
    values = {}
    for coalition in product([False, True], repeat=len(names)):
        rows = np.where(np.array(coalition)[input_columns], row, background_rows)
        outputs = model.objective.to_probabilities(model.compute_outputs(NetworkInputs(rows)))
        values[coalition] = outputs[:, output_index].mean()
    contributions = dict.fromkeys(names, 0.0)
    for coalition, value in values.items():
        for index, name in enumerate(names):
            if not coalition[index]:
                joined = (*coalition[:index], True, *coalition[index + 1 :])
                weight = 1 / (len(names) * math.comb(len(names) - 1, sum(coalition)))
                contributions[name] += weight * (values[joined] - value)
    return values[(False,) * len(names)], contributions
