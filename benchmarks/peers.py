"""Classifier training in other libraries, each in its fastest configuration.

Each `prepare_*` function takes a TrainingWorkload, does the untimed setup, and returns a function
that trains from the initial weights and returns the mean loss of the last epoch.
"""

import math
import os
import warnings
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

MOMENTUM = 0.9
ADAM_EPSILON = 1e-7


@dataclass(frozen=True)
class TrainingWorkload:
    x: np.ndarray | sparse.csr_array
    y: np.ndarray
    """Class indices."""
    hidden_sizes: list[int]
    batch_size: int
    epoch_count: int
    learning_rate: float = 0.001
    optimizer: str = "adam"
    """Either "adam" or "momentum"."""
    activation: str = "relu"
    is_binary: bool = False
    """Whether the output is one sigmoid unit instead of a softmax."""

    @property
    def layer_sizes(self):
        output_size = 1 if self.is_binary else int(self.y.max()) + 1
        return [self.x.shape[1], *self.hidden_sizes, output_size]

    @property
    def steps_per_epoch(self):
        return math.ceil(len(self.y) / self.batch_size)

    @property
    def step_count(self):
        return self.epoch_count * self.steps_per_epoch

    @property
    def dense_x(self):
        return self.x.toarray() if sparse.issparse(self.x) else self.x

    def initialize_kernels(self):
        """Return Glorot-uniform weights of shape (fan_in, fan_out) for each layer."""
        rng = np.random.default_rng(0)
        kernels = []
        for fan_in, fan_out in pairwise(self.layer_sizes):
            limit = np.float32(np.sqrt(6 / (fan_in + fan_out)))
            kernels.append(rng.uniform(-1, 1, (fan_in, fan_out)).astype(np.float32) * limit)
        return kernels


def pad_sparse_rows(x):
    """Return the column indices and values of CSR matrix `x`, zero-padded to its longest row."""
    row_lengths = np.diff(x.indptr)
    mask = np.arange(row_lengths.max()) < row_lengths[:, None]
    column_indices = np.zeros(mask.shape, np.int32)
    values = np.zeros(mask.shape, np.float32)
    column_indices[mask] = x.indices
    values[mask] = x.data
    return column_indices, values


def shuffle_batches(workload):
    """Return row indices of shape (step_count, batch_size). A short last batch wraps around."""
    rng = np.random.default_rng(0)
    padded_row_count = workload.steps_per_epoch * workload.batch_size
    permutations = [
        np.resize(rng.permutation(len(workload.y)), padded_row_count)
        for _ in range(workload.epoch_count)
    ]
    return np.array(permutations, np.int32).reshape(-1, workload.batch_size)


def prepare_jax(workload, gather=False):
    """Compile the whole run as one `scan`. With `gather`, the first layer is a sparse lookup."""
    import jax
    import optax

    activation = getattr(jax.nn, workload.activation)
    if workload.optimizer == "adam":
        optimizer = optax.adam(workload.learning_rate, eps=ADAM_EPSILON)
    else:
        optimizer = optax.sgd(workload.learning_rate, MOMENTUM)
    is_full_batch = workload.batch_size >= len(workload.y)

    def compute_loss(layers, inputs, labels):
        (kernel, bias), *later_layers = layers
        if gather:
            column_indices, values = inputs
            outputs = bias + (kernel[column_indices] * values[..., None]).sum(1)
        else:
            outputs = bias + inputs @ kernel
        for kernel, bias in later_layers:
            outputs = activation(outputs) @ kernel + bias
        if workload.is_binary:
            return optax.sigmoid_binary_cross_entropy(outputs[:, 0], labels).mean()
        return optax.softmax_cross_entropy_with_integer_labels(outputs, labels).mean()

    @jax.jit
    def run_steps(initial_layers, data, batches):
        def run_step(state, row_indices):
            layers, optimizer_state = state
            batch = data if is_full_batch else jax.tree.map(lambda array: array[row_indices], data)
            loss, gradients = jax.value_and_grad(compute_loss)(layers, *batch)
            updates, optimizer_state = optimizer.update(gradients, optimizer_state)
            return (optax.apply_updates(layers, updates), optimizer_state), loss

        initial_state = (initial_layers, optimizer.init(initial_layers))
        _, step_losses = jax.lax.scan(run_step, initial_state, batches, length=workload.step_count)
        return step_losses

    initial_layers = [
        (kernel, np.zeros(kernel.shape[1], np.float32)) for kernel in workload.initialize_kernels()
    ]
    inputs = pad_sparse_rows(workload.x) if gather else workload.dense_x
    data = jax.device_put((inputs, workload.y.astype(np.int32)))
    batches = None if is_full_batch else jax.device_put(shuffle_batches(workload))

    def train_model():
        step_losses = np.array(run_steps(initial_layers, data, batches))
        return float(step_losses[-workload.steps_per_epoch :].mean())

    return train_model


def prepare_torch(workload):
    """Use eager mode with a fused optimizer."""
    import torch

    x, y = torch.from_numpy(workload.dense_x), torch.from_numpy(workload.y)
    activation_class = {"relu": torch.nn.ReLU, "sigmoid": torch.nn.Sigmoid}[workload.activation]
    loss_function = torch.nn.CrossEntropyLoss()
    if workload.is_binary:
        loss_function = torch.nn.BCEWithLogitsLoss()
        y = y[:, None].float()

    def train_model():
        model = torch.nn.Sequential()
        for kernel in workload.initialize_kernels():
            layer = torch.nn.Linear(*kernel.shape)
            layer.weight.data = torch.from_numpy(kernel.T.copy())
            layer.bias.data.zero_()
            model.extend([layer, activation_class()])
        model = model[:-1]  # The loss takes logits.
        options = {"lr": workload.learning_rate, "fused": True}
        if workload.optimizer == "adam":
            optimizer = torch.optim.Adam(model.parameters(), eps=ADAM_EPSILON, **options)
        else:
            optimizer = torch.optim.SGD(model.parameters(), momentum=MOMENTUM, **options)
        for _ in range(workload.epoch_count):
            loss_sum = 0.0
            for row_indices in torch.randperm(len(y)).split(workload.batch_size):
                optimizer.zero_grad()
                loss = loss_function(model(x[row_indices]), y[row_indices])
                loss.backward()
                optimizer.step()
                loss_sum += loss.item() * len(row_indices)
        return loss_sum / len(y)

    return train_model


def prepare_keras(workload):
    """Use `fit` on the JAX backend. Resetting the variables avoids recompilation between runs."""
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    input_size, *hidden_sizes, output_size = workload.layer_sizes
    hidden_layers = [keras.layers.Dense(size, workload.activation) for size in hidden_sizes]
    model = keras.Sequential(
        [keras.Input((input_size,)), *hidden_layers, keras.layers.Dense(output_size)]
    )
    if workload.optimizer == "adam":
        optimizer = keras.optimizers.Adam(workload.learning_rate)
    else:
        optimizer = keras.optimizers.SGD(workload.learning_rate, MOMENTUM)
    if workload.is_binary:
        loss = keras.losses.BinaryCrossentropy(from_logits=True)
    else:
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer, loss)
    model.optimizer.build(model.trainable_variables)
    variables = [*model.variables, *model.optimizer.variables]
    initial_values = [variable.numpy() for variable in variables]
    x, y = workload.dense_x, workload.y.astype(np.int32)

    def train_model():
        for variable, value in zip(variables, initial_values, strict=True):
            variable.assign(value)
        history = model.fit(x, y, workload.batch_size, workload.epoch_count, verbose=0)
        return history.history["loss"][-1]

    return train_model


def prepare_sklearn(workload):
    from sklearn.neural_network import MLPClassifier

    model = MLPClassifier(
        workload.hidden_sizes,
        activation="logistic" if workload.activation == "sigmoid" else workload.activation,
        solver="adam" if workload.optimizer == "adam" else "sgd",
        nesterovs_momentum=False,
        alpha=0,
        batch_size=workload.batch_size,
        learning_rate_init=workload.learning_rate,
        max_iter=workload.epoch_count,
        n_iter_no_change=workload.epoch_count,
        random_state=0,
    )

    def train_model():
        with warnings.catch_warnings(action="ignore"):  # ConvergenceWarning at `max_iter`
            return model.fit(workload.x, workload.y).loss_

    return train_model


PEERS = {
    "JAX": prepare_jax,
    "PyTorch": prepare_torch,
    "Keras": prepare_keras,
    "scikit-learn": prepare_sklearn,
}
