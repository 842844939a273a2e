"""Maps the scored rows of a report to the rows of the request."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from app.core.arrays import Float64Array, Int64Array
from app.exceptions import InvalidInputError


@dataclass(frozen=True)
class RowMapping:
    """Scored rows can be a subset or a permutation of the input rows."""

    input_indices: Int64Array
    """[scored rows] the index of each scored row in the input."""
    input_row_count: int

    def align_values(self, values: Float64Array, fill_value: float = np.nan) -> Float64Array:
        """Scatter `values` [scored rows, ...] to the input rows. NaN is serialized as null."""
        aligned = np.full((self.input_row_count, *values.shape[1:]), fill_value)
        aligned[self.input_indices] = values
        return aligned


@contextmanager
def translate_error_indices(
    row_mapping: RowMapping | None, fields: Iterable[str]
) -> Iterator[None]:
    """In an InvalidInputError, replace the scored row's index in `field[index]` by the input's."""
    try:
        yield
    except InvalidInputError as error:
        if row_mapping is None:
            raise
        indices = row_mapping.input_indices

        def translate_index(match: re.Match[str]) -> str:
            index = int(match[2])
            return f"{match[1]}[{indices[index] if index < len(indices) else index}]"

        pattern = rf"(?<!\S)({'|'.join(map(re.escape, fields))})\[([0-9]{{1,18}})\]"
        raise InvalidInputError(
            error.code, re.sub(pattern, translate_index, error.detail)
        ) from None
