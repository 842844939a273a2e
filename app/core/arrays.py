"""Array type aliases and the input format of a network."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

BoolArray = NDArray[np.bool_]
Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]
Int32Array = NDArray[np.int32]
Int64Array = NDArray[np.int64]


@dataclass(frozen=True)
class CsrMatrix:
    """Compressed sparse rows, with SciPy's field names.

    Row `r` holds `data[i]` in column `indices[i]` for `indptr[r] <= i < indptr[r + 1]`.
    """

    indptr: Int64Array
    indices: Int32Array
    data: Float32Array
    column_count: int


@dataclass(frozen=True)
class NetworkInputs:
    """Input features in network order: unbinned dense, binned dense, then sparse.

    The last `len(bin_counts)` columns of `dense` hold fractional bin indices. A value `t` in a
    column with `k` bins represents the `k` features `clip(t - j, 0, 1)` for `j in range(k)`. The
    engine expands this piecewise-linear encoding one batch at a time.
    """

    dense: Float32Array
    bin_counts: Int32Array = field(default_factory=lambda: np.zeros(0, np.int32))
    sparse: CsrMatrix | None = None

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def dense_width(self) -> int:
        """The number of dense features after the binned columns are expanded."""
        return int(self.dense.shape[1] - len(self.bin_counts) + self.bin_counts.sum())

    @property
    def width(self) -> int:
        """The total number of features."""
        return self.dense_width + (self.sparse.column_count if self.sparse else 0)
