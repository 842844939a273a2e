"""The types that describe a loss in the registry, and their validation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.core.arrays import BoolArray, Float64Array
from app.exceptions import InvalidInputError
from app.formatting import suggest_name

Task = Literal["regression", "binary", "multiclass", "multilabel"]
Output = Literal["linear", "sigmoid", "softmax", "exponential"]
Labels = Literal["numbers", "binary", "one_hot", "indices", "vectors"]
Param = bool | float | list[float] | None


def locate_first_true(name: str, mask: BoolArray) -> tuple[str, tuple[int, ...]]:
    """Return the path, such as `y_pred[3][1]`, and the index of the first true element."""
    index = tuple(int(i) for i in np.unravel_index(mask.argmax(), mask.shape))
    displayed_index = index[:1] if mask.shape[1:] == (1,) else index
    return name + "".join(f"[{i}]" for i in displayed_index), index


@dataclass(frozen=True)
class Range:
    low: float = -math.inf
    high: float = math.inf
    is_open: bool = False

    def __str__(self) -> str:
        if self.high == math.inf:
            if self.low == -math.inf:
                return "any number"
            return f"a number {'above' if self.is_open else 'of at least'} {self.low:g}"
        left, right = "()" if self.is_open else "[]"
        return f"a number in {left}{self.low:g}, {self.high:g}{right}"

    def contains_interval(self, low: float, high: float) -> bool:
        if self.is_open:
            return self.low < low and high < self.high
        return self.low <= low and high <= self.high

    def mask_outside(self, values: Float64Array) -> BoolArray:
        if self.is_open:
            return (values <= self.low) | (values >= self.high)
        return (values < self.low) | (values > self.high)

    def check_values(self, values: Float64Array, name: str, loss: str, fix: str) -> None:
        """Raise `out_of_range` for the first element of `values` that is outside this range."""
        if self is ANY or self.contains_interval(values.min(), values.max()):
            return
        field_path, index = locate_first_true(name, self.mask_outside(values))
        detail = f"{field_path} must be {self} for {loss}, got {values[index]:.10g}. {fix}"
        raise InvalidInputError("out_of_range", detail)


ANY = Range()


@dataclass(frozen=True)
class Parameter:
    name: str
    default: Param
    description: str
    range: Range = ANY
    takes_list: bool = False

    @property
    def expected(self) -> str:
        if isinstance(self.default, bool):
            return "true or false"
        return f"{self.range}, or a list of them" if self.takes_list else str(self.range)

    def accepts(self, value: object) -> bool:
        if isinstance(self.default, bool) or isinstance(value, bool):
            return type(value) is type(self.default)
        if value is None:
            return self.default is None
        numbers = value if self.takes_list and isinstance(value, list) and value else [value]
        return all(
            isinstance(x, int | float) and abs(x) < 1e300 and self.range.contains_interval(x, x)
            for x in numbers
        )


@dataclass(frozen=True)
class Loss:
    name: str
    code: int
    summary: str
    formula: str
    """The loss of one row, with labels y and predictions p."""
    output: Output | None
    """The matching output activation, or None if the loss cannot be used for training."""
    labels: Labels = "numbers"
    targets: Range = ANY
    predictions: Range = ANY
    parameters: tuple[Parameter, ...] = ()
    aliases: tuple[str, ...] = ()

    @property
    def takes_margins(self) -> bool:
        """Whether predictions are unbounded scores whose sign is the class."""
        return self.labels == "binary" and self.predictions == ANY

    def resolve_params(self, params: Mapping[str, object]) -> dict[str, Param]:
        """Validate `params`, and return them with defaults for the unspecified ones."""
        parameters_by_name = {parameter.name: parameter for parameter in self.parameters}
        resolved = {name: parameter.default for name, parameter in parameters_by_name.items()}
        for name, value in params.items():
            if name not in parameters_by_name:
                detail = f"params: {self.name} has no parameter '{name[:100]}'. "
                raise InvalidInputError(
                    "unknown_parameter", detail + suggest_name(name, parameters_by_name)
                )
            if not parameters_by_name[name].accepts(value):
                expected = parameters_by_name[name].expected
                detail = f"params.{name} must be {expected}, got {value!r:.100}."
                raise InvalidInputError("invalid_parameter", detail)
            resolved[name] = value  # type: ignore[assignment]
        return resolved
