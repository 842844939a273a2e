"""Hidden-layer activations. Each returns its value and its derivative at the pre-activation z."""

from dataclasses import dataclass

from app.core.engine.lowlevel.simd import (
    Vector,
    absolute,
    broadcast,
    exp,
    select_less_equal,
    split_exp,
)
from app.core.jit import inlined

LINEAR, RELU, LEAKY_RELU, TANH, SIGMOID, GELU, SILU = range(7)


@dataclass(frozen=True)
class Activation:
    name: str
    code: int
    initializer: str
    """The default weight initializer."""
    max_derivative: float | None = None
    """Set only for activations that saturate at both ends."""


ACTIVATIONS = {
    activation.name: activation
    for activation in (
        Activation("linear", LINEAR, "glorot"),
        Activation("relu", RELU, "he"),
        Activation("leaky_relu", LEAKY_RELU, "he"),
        Activation("tanh", TANH, "glorot", max_derivative=1.0),
        Activation("sigmoid", SIGMOID, "glorot", max_derivative=0.25),
        Activation("gelu", GELU, "he"),
        Activation("silu", SILU, "he"),
    )
}


@inlined
def compute_relu(z: Vector) -> tuple[Vector, Vector]:
    return select_less_equal(z, 0.0, 0.0, z), select_less_equal(z, 0.0, 0.0, 1.0)


@inlined
def compute_leaky_relu(z: Vector) -> tuple[Vector, Vector]:
    derivative = select_less_equal(z, 0.0, 0.2, 1.0)
    return z * derivative, derivative


@inlined
def compute_tanh(z: Vector) -> tuple[Vector, Vector]:
    power, remainder = split_exp(z + z)
    expm1_2z = (power - 1.0) + remainder
    value = expm1_2z / (expm1_2z + 2.0)
    return value, 1.0 - value * value


@inlined
def compute_sigmoid(z: Vector) -> tuple[Vector, Vector]:
    value = 1.0 / (1.0 + exp(0.0 - z))
    return value, value * (1.0 - value)


@inlined
def compute_gelu(z: Vector) -> tuple[Vector, Vector]:
    """z * Phi(z), with the normal tail of Abramowitz and Stegun 26.2.17 (error under 1e-7)."""
    density = 0.39894228 * exp(-0.5 * z * z)
    u = 1.0 / (1.0 + 0.2316419 * absolute(z))
    series = 0.31938153 + u * (-0.35656378 + u * (1.7814779 + u * (-1.821256 + u * 1.3302744)))
    tail = density * u * series
    cdf = select_less_equal(z, 0.0, tail, 1.0 - tail)
    return z * cdf, cdf + z * density


@inlined
def compute_silu(z: Vector) -> tuple[Vector, Vector]:
    gate, gate_derivative = compute_sigmoid(z)
    return z * gate, gate + z * gate_derivative


@inlined
def compute_activation(code: int, z: Vector) -> tuple[Vector, Vector]:
    if code == RELU:
        return compute_relu(z)
    if code == LEAKY_RELU:
        return compute_leaky_relu(z)
    if code == TANH:
        return compute_tanh(z)
    if code == SIGMOID:
        return compute_sigmoid(z)
    if code == GELU:
        return compute_gelu(z)
    if code == SILU:
        return compute_silu(z)
    return z, broadcast(1.0)
