"""Validates `class_weight`, for loss requests and for jobs.

The two report an invalid value under different stable codes, which they pass as `error_code`.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from app.core.arrays import Float64Array
from app.core.losses import Task
from app.exceptions import InvalidInputError
from app.formatting import format_values, suggest_name


def check_class_weight_task(task: Task, error_code: str) -> None:
    """Raise unless each row of `task` has exactly one class."""
    if task not in ("binary", "multiclass"):
        raise InvalidInputError(
            error_code,
            f"class_weight requires a binary or multiclass task, but the task is {task}. "
            "Omit it, or use `sample_weight`.",
        )


def build_class_weights(
    class_weight: Mapping[str, float],
    class_indices: Sequence[int],
    class_names: Sequence[str],
    error_code: str,
) -> Float64Array:
    """Return the weight of each of `class_names`, which defaults to 1.

    `class_indices` has the index of each key of `class_weight`, negative if it matches no class.
    """
    specified: dict[int, float] = {}
    for (key, weight), index in zip(class_weight.items(), class_indices, strict=True):
        if index < 0:
            raise InvalidInputError(
                "unknown_class",
                f"class_weight has the unknown class {format_values([key])}. "
                f"{suggest_name(key, class_names)}",
            )
        if specified.setdefault(index, weight) != weight:
            raise InvalidInputError(
                error_code,
                f"class_weight has two weights for the class "
                f"{format_values([class_names[index]])}. Specify one.",
            )
    return np.array([specified.get(index, 1.0) for index in range(len(class_names))])
