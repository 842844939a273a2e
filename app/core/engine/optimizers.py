"""Optimizers and their update rules.

A rule takes the gradient `g` and the moment estimates `m` and `v`, and returns (the amount to
subtract from the weights, new `m`, new `v`). A rule with a single accumulator stores it in `m`.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from app.core.arrays import Float64Array
from app.core.engine.lowlevel.simd import Vector, select_less_equal, sqrt
from app.core.jit import inlined

SGD, MOMENTUM, NESTEROV, RMSPROP, ADAM, ADAGRAD, ADADELTA, NADAM, LION = range(9)


@dataclass(frozen=True)
class Optimizer:
    name: str
    code: int
    moment_count: int
    """The number of state values per weight."""
    defaults: dict[str, float]
    weight_decay: float = 0.0

    def pack_params(self, params: dict[str, float]) -> Float64Array:
        """Return [beta_1, beta_2, epsilon], with the meanings that `StepCoefficients` lists."""
        resolved = self.defaults | params
        beta_1 = resolved.get("momentum", resolved.get("beta_1", 0.0))
        beta_2 = resolved.get(
            "rho", resolved.get("beta_2", resolved.get("initial_accumulator_value", 0.0))
        )
        return np.array([beta_1, beta_2, resolved.get("epsilon", 0.0)], np.float64)


_MOMENTUM_DEFAULTS = {"learning_rate": 0.01, "momentum": 0.9}
_ADAPTIVE_DEFAULTS = {"learning_rate": 0.001, "epsilon": 1e-7}
_ADAM_DEFAULTS = _ADAPTIVE_DEFAULTS | {"beta_1": 0.9, "beta_2": 0.999}

OPTIMIZERS = {
    optimizer.name: optimizer
    for optimizer in (
        Optimizer("sgd", SGD, 0, {"learning_rate": 0.01}),
        Optimizer("momentum", MOMENTUM, 1, _MOMENTUM_DEFAULTS),
        Optimizer("nesterov", NESTEROV, 1, _MOMENTUM_DEFAULTS),
        Optimizer("rmsprop", RMSPROP, 1, _ADAPTIVE_DEFAULTS | {"rho": 0.9}),
        Optimizer("adam", ADAM, 2, _ADAM_DEFAULTS),
        Optimizer("adamw", ADAM, 2, _ADAM_DEFAULTS, weight_decay=0.004),
        Optimizer("adagrad", ADAGRAD, 1, _ADAPTIVE_DEFAULTS | {"initial_accumulator_value": 0.1}),
        Optimizer("adadelta", ADADELTA, 2, _ADAPTIVE_DEFAULTS | {"rho": 0.95}),
        Optimizer("nadam", NADAM, 2, _ADAM_DEFAULTS),
        Optimizer("lion", LION, 1, {"learning_rate": 0.001, "beta_1": 0.9, "beta_2": 0.99}),
    )
}


class StepCoefficients(NamedTuple):
    """The scalars that are common to all weights in one update."""

    learning_rate: float
    beta_1: float  # momentum, or beta_1
    beta_2: float  # rho, beta_2, or Adagrad's initial accumulator value
    epsilon: float
    # The bias-corrected step sizes that Adam and Nadam apply to m and g
    m_step_size: float
    g_step_size: float


@inlined
def compute_step_coefficients(
    code: int, params: Float64Array, learning_rate: float, step_number: int, momentum_product: float
) -> tuple[StepCoefficients, float]:
    """Return the coefficients of update `step_number` (from 1) and the new `momentum_product`."""
    beta_1, beta_2, epsilon = params[0], params[1], params[2]
    if code != ADAM and code != NADAM:
        return StepCoefficients(learning_rate, beta_1, beta_2, epsilon, 0.0, 0.0), momentum_product
    m_step_size, g_step_size = 1 / (1 - beta_1**step_number), 0.0
    if code == NADAM:
        current_momentum = beta_1 * (1 - 0.96 ** (step_number / 250) / 2)
        next_momentum = beta_1 * (1 - 0.96 ** ((step_number + 1) / 250) / 2)
        momentum_product *= current_momentum
        m_step_size = next_momentum / (1 - momentum_product * next_momentum)
        g_step_size = (1 - current_momentum) / (1 - momentum_product)
    # The bias correction of v is moved out of the square root, into epsilon and the step sizes.
    v_correction = math.sqrt(1 - beta_2**step_number)
    epsilon *= v_correction
    m_step_size *= learning_rate * v_correction
    g_step_size *= learning_rate * v_correction
    step = StepCoefficients(learning_rate, beta_1, beta_2, epsilon, m_step_size, g_step_size)
    return step, momentum_product


StepResult = tuple[Vector, Vector, Vector]


@inlined
def compute_sgd_step(g: Vector, m: Vector, v: Vector, step: StepCoefficients) -> StepResult:
    return step.learning_rate * g, m, v


@inlined
def compute_momentum_step(g: Vector, m: Vector, v: Vector, step: StepCoefficients) -> StepResult:
    m = step.beta_1 * m + step.learning_rate * g
    return m, m, v


@inlined
def compute_nesterov_step(g: Vector, m: Vector, v: Vector, step: StepCoefficients) -> StepResult:
    m = step.beta_1 * m + step.learning_rate * g
    return step.beta_1 * m + step.learning_rate * g, m, v


@inlined
def compute_rmsprop_step(g: Vector, m: Vector, v: Vector, step: StepCoefficients) -> StepResult:
    m = step.beta_2 * m + (1 - step.beta_2) * g * g
    return step.learning_rate * g / (sqrt(m) + step.epsilon), m, v


@inlined
def compute_adam_step(g: Vector, m: Vector, v: Vector, step: StepCoefficients) -> StepResult:
    m = step.beta_1 * m + (1 - step.beta_1) * g
    v = step.beta_2 * v + (1 - step.beta_2) * g * g
    return step.m_step_size * m / (sqrt(v) + step.epsilon), m, v


@inlined
def compute_nadam_step(g: Vector, m: Vector, v: Vector, step: StepCoefficients) -> StepResult:
    _, m, v = compute_adam_step(g, m, v, step)
    return (step.m_step_size * m + step.g_step_size * g) / (sqrt(v) + step.epsilon), m, v


@inlined
def compute_adagrad_step(g: Vector, m: Vector, v: Vector, step: StepCoefficients) -> StepResult:
    m = m + g * g
    return step.learning_rate * g / (sqrt(step.beta_2 + m) + step.epsilon), m, v


@inlined
def compute_adadelta_step(g: Vector, m: Vector, v: Vector, step: StepCoefficients) -> StepResult:
    m = step.beta_2 * m + (1 - step.beta_2) * g * g
    delta = g * sqrt((v + step.epsilon) / (m + step.epsilon))
    return step.learning_rate * delta, m, step.beta_2 * v + (1 - step.beta_2) * delta * delta


@inlined
def compute_lion_step(g: Vector, m: Vector, v: Vector, step: StepCoefficients) -> StepResult:
    interpolated = step.beta_1 * m + (1 - step.beta_1) * g
    is_positive = select_less_equal(interpolated, 0.0, 0.0, 1.0)
    is_negative = select_less_equal(0.0, interpolated, 0.0, 1.0)
    sign = is_positive - is_negative
    return step.learning_rate * sign, step.beta_2 * m + (1 - step.beta_2) * g, v
