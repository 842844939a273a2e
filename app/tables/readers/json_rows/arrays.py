"""Converts the nested JSON lists `x` and `y` to NumPy arrays."""

from collections.abc import Sequence
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.exceptions import InvalidInputError

_SCALAR_TYPES = {int, float, bool, str, NoneType}


def convert_to_array(name: str, rows: Sequence[Any] | NDArray[Any]) -> NDArray[Any]:
    """Return booleans, or floats with NaN for null, or an object array if any value is a string."""
    if isinstance(rows, np.ndarray):
        return rows
    try:
        cells = np.array(rows, object)
    except ValueError:
        raise InvalidInputError("ragged_array", _describe_ragged_array(name, rows)) from None
    cell_types = set(map(type, cells.ravel().tolist()))
    if not cell_types <= _SCALAR_TYPES:
        raise InvalidInputError("ragged_array", _describe_ragged_array(name, rows))
    if str in cell_types:
        return cells
    return cells.astype(bool if cell_types == {bool} else float)


def format_labels(labels: NDArray[np.object_]) -> NDArray[np.str_]:
    """Return [rows, columns] strings, with the empty string for null."""
    texts = ["" if label is None else str(label) for label in labels.ravel()]
    return np.array(texts).reshape(len(labels), -1)


def _describe_ragged_array(name: str, rows: Sequence[Any]) -> str:
    """Search breadth-first for an object, or an element whose shape differs from the first's."""
    lists = {name: rows}
    while True:
        elements: dict[str, Any] = {}
        for path, values in lists.items():
            elements |= {f"{path}[{index}]": value for index, value in enumerate(values)}
        if not elements:
            break
        first_path, first_element = next(iter(elements.items()))
        expected_shape = _describe_shape(first_element)
        for path, element in elements.items():
            if isinstance(element, dict):
                return f"`{path}` is an object, but must be numbers. Send objects as `rows`."
            if _describe_shape(element) != expected_shape:
                return (
                    f"`{path}` is {_describe_shape(element)}, but `{first_path}` is "
                    f"{expected_shape}. Give every row the same length, with null for a missing "
                    "value."
                )
        if not isinstance(first_element, list):
            break
        lists = elements
    return f"`{name}` is nested too deeply. Send one list of numbers for each row."


def _describe_shape(value: Any) -> str:
    return f"a list of {len(value)}" if isinstance(value, list) else "a scalar"
