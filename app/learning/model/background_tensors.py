"""Stores the background rows of explanations as optional tensors of the model file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import CsrMatrix, NetworkInputs
from app.learning.model.tensor_io import Tensors
from app.tables.features import FeatureTransformer
from app.tables.features.numeric import NumericEncoder

MAX_BACKGROUND_ROWS = 128
MAX_TEXT_TERMS = 64  # in one text of one background row


def encode_background(background: NetworkInputs | None) -> Tensors:
    if background is None:
        return {}
    tensors: Tensors = {"background.dense": background.dense}
    if sparse := background.sparse:
        tensors["background.indptr"] = sparse.indptr
        tensors["background.indices"] = sparse.indices
        tensors["background.data"] = sparse.data
    return tensors


def decode_background(tensors: Tensors, features: FeatureTransformer) -> NetworkInputs | None:
    """Return None if `tensors` has no background. Raise ValueError if it is invalid."""
    if "background.dense" not in tensors:
        return None
    encoder = NumericEncoder(features.numeric_features, features.soft_clip_limit)
    row_count = next(iter(tensors["background.dense"].shape), 0)
    if not 1 <= row_count <= MAX_BACKGROUND_ROWS:
        raise ValueError(f"background.dense must have 1 to {MAX_BACKGROUND_ROWS} rows")
    dense = _get_tensor(tensors, "background.dense", np.float32, row_count, encoder.column_count)
    if not features.sparse_input_count:
        return NetworkInputs(dense, encoder.bin_counts)

    indptr = _get_tensor(tensors, "background.indptr", np.int64, row_count + 1)
    max_length = len(features.categorical_features) + MAX_TEXT_TERMS * len(features.text_features)
    lengths = np.diff(indptr)
    if indptr[0] != 0 or lengths.min() < 0 or lengths.max() > max_length:
        raise ValueError(f"background.indptr must start at 0 and increase by 0 to {max_length}")
    indices = _get_tensor(tensors, "background.indices", np.int32, int(indptr[-1]))
    if ((indices < 0) | (indices >= features.sparse_input_count)).any():
        raise ValueError(f"background.indices must be in [0, {features.sparse_input_count})")
    data = _get_tensor(tensors, "background.data", np.float32, len(indices))
    sparse = CsrMatrix(indptr, indices, data, features.sparse_input_count)
    return NetworkInputs(dense, encoder.bin_counts, sparse)


def _get_tensor(tensors: Tensors, key: str, dtype: type[np.generic], *shape: int) -> NDArray[Any]:
    tensor = tensors[key]
    if tensor.shape != shape or tensor.dtype != dtype or not np.isfinite(tensor).all():
        raise ValueError(f"{key} must be finite {np.dtype(dtype)} of shape {list(shape)}")
    return tensor
