"""Hashes of the rows that a model was trained on.

A warm start often uses a newer export that contains the old rows too. The hashes let it hold out
only rows that the start model was not trained on.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import CsrMatrix, NetworkInputs
from app.tables.features import FeatureTransformer
from app.tables.features.blocks import split_by_size
from app.tables.table import Table

_NONZEROS_PER_BLOCK = 2**18

RowHashes = NDArray[np.uint32]


@dataclass(frozen=True)
class TrainingRowHashes:
    inherited: RowHashes
    """The training rows of the models that this model was warm-started from, transitively."""
    current: RowHashes
    """The training rows of this model's job, in table order."""

    def merge(self) -> RowHashes:
        """Return the sorted union of `inherited` and `current`."""
        return np.union1d(self.inherited, self.current)


def hash_rows(inputs: NetworkInputs) -> RowHashes:
    """Return a multiply-shift hash of each row. Model files store these, so it must not change."""
    dense_bits = inputs.dense.view(np.uint32)
    dense_count = dense_bits.shape[1]
    sparse_count = inputs.sparse.column_count if inputs.sparse else 0
    multipliers = np.random.PCG64(0).random_raw(dense_count + sparse_count)
    sums = np.einsum("ij,j->i", dense_bits, multipliers[:dense_count])  # modulo 2**64
    if inputs.sparse:
        _add_sparse_products(sums, inputs.sparse, multipliers[dense_count:])
    hashes: RowHashes = (sums >> 32).astype(np.uint32)
    return hashes


def hash_table_rows(features: FeatureTransformer, table: Table) -> RowHashes:
    return np.concatenate([hash_rows(inputs) for inputs in features.transform_blocks(table, [])])


def _add_sparse_products(
    sums: NDArray[np.uint64], matrix: CsrMatrix, multipliers: NDArray[np.uint64]
) -> None:
    """Add to `sums` [rows] the dot product of each row's bit patterns and `multipliers`."""
    for block in split_by_size(np.diff(matrix.indptr), _NONZEROS_PER_BLOCK):
        indptr = matrix.indptr[block.start : block.stop + 1]
        nonzeros = slice(indptr[0], indptr[-1])
        products = multipliers[matrix.indices[nonzeros]]
        products *= matrix.data[nonzeros].view(np.uint32)
        prefix_sums = np.insert(products.cumsum(), 0, 0)
        sums[block.start : block.stop] += np.diff(prefix_sums[indptr - indptr[0]])
