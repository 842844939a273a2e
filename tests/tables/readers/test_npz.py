"""An `.npz` file gives the arrays `x` and `y`."""

import numpy as np
import pytest

from app.tables.profile import profile_table
from tests.support.tables import capture_error, read_content
from tests.tables.readers.samples import write_bytes


def test_images_are_flattened_and_keep_their_dtype():
    x = np.arange(5 * 4 * 4, dtype=np.uint8).reshape(5, 4, 4)
    table = read_content(write_bytes(np.savez_compressed, x=x, y=np.array(list("ababa"))))
    assert table.x.dtype == np.uint8
    assert np.array_equal(table.x, x.reshape(5, 16))
    assert profile_table(table).shapes == {"x": [5, 16], "y": [5, 1]}


@pytest.mark.parametrize(
    ("arrays", "expected_code", "expected_value"),
    [
        ({"a": np.ones(3)}, "invalid_array", "'x' and 'y'"),
        ({"x": np.ones((3, 2)), "y": np.ones(2)}, "shape_mismatch", "3 rows"),
        ({"x": np.array([[1, np.inf]])}, "invalid_array", "x[0][1]"),
        ({"x": np.array([{}], object)}, "invalid_array", "x.npy"),
    ],
    ids=["no x", "different lengths", "infinity", "pickled objects"],
)
def test_invalid_arrays_are_rejected(arrays, expected_code, expected_value):
    error = capture_error(read_content, write_bytes(np.savez, **arrays))
    assert error.code == expected_code
    assert expected_value in error.detail
