"""A straightforward float64 NumPy implementation of training, independent of the engine."""

import numpy as np
from scipy.special import erf, expit, log_softmax

ACTIVATIONS = {
    "linear": lambda z: z,
    "relu": lambda z: np.maximum(z, 0),
    "leaky_relu": lambda z: np.where(z > 0, z, 0.2 * z),
    "tanh": np.tanh,
    "sigmoid": expit,
    "gelu": lambda z: z * (1 + erf(z / np.sqrt(2))) / 2,
    "silu": lambda z: z * expit(z),
}


def compute_outputs(weights, x, activation):
    """`weights` is [kernel, bias, kernel, bias, ...]."""
    for kernel, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        x = ACTIVATIONS[activation](x @ kernel + bias)
    return x @ weights[-2] + weights[-1]


def compute_finite_differences(compute_loss, weights, step=1e-6):
    gradients = [np.zeros_like(values) for values in weights]
    for values, gradient in zip(weights, gradients, strict=True):
        for index in np.ndindex(values.shape):
            original = values[index]
            values[index] = original + step
            above = compute_loss(weights)
            values[index] = original - step
            gradient[index] = (above - compute_loss(weights)) / (2 * step)
            values[index] = original
    return gradients


def compute_loss_and_gradients(weights, x, y):
    """Evaluate a tanh network with one hidden layer, a softmax output and cross-entropy."""
    hidden = np.tanh(x @ weights[0] + weights[1])
    log_p = log_softmax(hidden @ weights[2] + weights[3], axis=1)
    delta = (np.exp(log_p) - np.eye(log_p.shape[1])[y]) / len(x)
    hidden_delta = delta @ weights[2].T * (1 - hidden**2)
    gradients = [x.T @ hidden_delta, hidden_delta.sum(0), hidden.T @ delta, delta.sum(0)]
    return -log_p[np.arange(len(x)), y].mean(), gradients


def compute_update(name, g, state, learning_rate, t):
    """Return what update `t` adds to a weight, by the published rule with Keras's defaults."""
    eps = 1e-7
    m, v = state.get("m", 0), state.get("v", 0)
    if name == "sgd":
        return -learning_rate * g
    if name in ("momentum", "nesterov"):
        v = state["v"] = 0.9 * v - learning_rate * g
        return v if name == "momentum" else 0.9 * v - learning_rate * g
    if name == "rmsprop":
        v = state["v"] = 0.9 * v + 0.1 * g**2
        return -learning_rate * g / (np.sqrt(v) + eps)
    if name == "adagrad":
        v = state["v"] = state.get("v", 0.1) + g**2
        return -learning_rate * g / (np.sqrt(v) + eps)
    if name == "adadelta":
        v = state["v"] = 0.95 * v + 0.05 * g**2
        step = np.sqrt(m + eps) / np.sqrt(v + eps) * g
        state["m"] = 0.95 * m + 0.05 * step**2
        return -learning_rate * step
    if name == "lion":
        state["m"] = 0.99 * m + 0.01 * g
        return -learning_rate * np.sign(0.9 * m + 0.1 * g)
    m = state["m"] = 0.9 * m + 0.1 * g
    v = state["v"] = 0.999 * v + 0.001 * g**2
    denominator = np.sqrt(v / (1 - 0.999**t)) + eps
    if name in ("adam", "adamw"):
        return -learning_rate * m / (1 - 0.9**t) / denominator
    assert name == "nadam"
    mu = 0.9 * (1 - 0.5 * 0.96 ** (0.004 * np.arange(1, t + 2)))
    corrected_m = mu[-1] * m / (1 - mu.prod()) + (1 - mu[-2]) * g / (1 - mu[:-1].prod())
    return -learning_rate * corrected_m / denominator


def train_network(
    weights,
    x,
    y,
    optimizer,
    get_learning_rate,
    epochs,
    batch_size,
    weight_decay,
    clip_norm,
    clip_value,
    input_l1,
):
    """Return each epoch's loss and mean gradient norm. Update indices start at 0."""
    states, losses, norms, t = [{} for _ in weights], [], [], 0
    for _ in range(epochs):
        loss_sum, epoch_norms = 0, []
        for start in range(0, len(x), batch_size):
            rows = slice(start, start + batch_size)
            loss, gradients = compute_loss_and_gradients(weights, x[rows], y[rows])
            loss_sum += loss * len(x[rows])
            epoch_norms.append(np.sqrt(sum((g**2).sum() for g in gradients)))
            learning_rate, t = get_learning_rate(t), t + 1
            for values, g, state in zip(weights, gradients, states, strict=True):
                if clip_norm:
                    g = g * min(1, clip_norm / epoch_norms[-1])
                if clip_value:
                    g = np.clip(g, -clip_value, clip_value)
                update = compute_update(optimizer, g, state, learning_rate, t)
                values += update - learning_rate * weight_decay * values
            magnitudes = np.maximum(abs(weights[0]) - learning_rate * input_l1, 0)
            weights[0][:] = np.sign(weights[0]) * magnitudes
        losses.append(loss_sum / len(x))
        norms.append(np.mean(epoch_norms))
    return np.array(losses), np.array(norms)
