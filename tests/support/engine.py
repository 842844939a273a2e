"""Helpers that build networks and trainers from arrays."""

import numpy as np

from app.core.arrays import CsrMatrix, NetworkInputs
from app.core.engine.config import Fold, TrainingConfig, TrainingData
from app.core.engine.network import Layer, Network, initialize_layers
from app.core.engine.trainer import Trainer
from app.core.losses.objective import Objective

CROSSENTROPY = Objective("sparse_categorical_crossentropy")


def create_network(layer_sizes, activation="tanh", output="softmax", member_count=1, seed=0):
    """Create a network with random biases, so that tests detect an omitted bias."""
    rng = np.random.default_rng(seed)
    layers = [
        [
            Layer(kernel, rng.normal(0, 0.2, len(bias)).astype(np.float32))
            for kernel, bias in initialize_layers(layer_sizes, "glorot", seed, member)
        ]
        for member in range(member_count)
    ]
    return Network(layers, activation, output, np.ones(layer_sizes[-1]), np.zeros(layer_sizes[-1]))


def get_weights(network, member=0):
    """Return [kernel, bias, kernel, bias, ...] as float64."""
    return [values.astype(np.float64) for layer in network.members[member] for values in layer]


def make_classification_data(row_count, column_count, class_count=3, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, column_count)).astype(np.float32)
    return x, (x @ rng.normal(size=(column_count, class_count))).argmax(axis=1)


def to_csr(matrix):
    rows, columns = np.nonzero(matrix)
    indptr = np.searchsorted(rows, np.arange(len(matrix) + 1))
    return CsrMatrix(indptr, columns.astype(np.int32), matrix[rows, columns], matrix.shape[1])


def create_trainer(
    network,
    x,
    y,
    *,
    validation_row_count=0,
    folds=None,
    sample_weights=None,
    checkpoint=None,
    **config,
):
    """Create a trainer that validates on the last `validation_row_count` rows."""
    inputs = x if isinstance(x, NetworkInputs) else NetworkInputs(x)
    rows = np.arange(len(inputs))
    folds = folds or [Fold(*np.split(rows, [len(rows) - validation_row_count]))] * len(
        network.members
    )
    data = TrainingData(inputs, y.reshape(len(rows), -1).astype(np.float64), sample_weights, folds)
    config = {"objective": CROSSENTROPY, "shuffle": False} | config
    return Trainer(network, data, TrainingConfig(**config), checkpoint)


def collect_curve(progress):
    slices = list(progress)
    names = ["epoch", "loss", "val_loss", "learning_rate", "gradient_norm"]
    return {
        name: np.concatenate([getattr(result, name) for result in slices])
        for name in names
        if getattr(slices[0], name) is not None
    }


def assert_identical_weights(actual, expected):
    np.testing.assert_array_equal(actual.pack_weights(), expected.pack_weights())
