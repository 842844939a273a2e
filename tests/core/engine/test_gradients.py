"""Recovers the gradient from one SGD step, and compares it with finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

from app.core.arrays import NetworkInputs
from app.core.engine.activations import ACTIVATIONS
from app.core.losses.objective import Objective
from app.core.losses.registry import LOSSES
from tests.support import reference
from tests.support.engine import (
    CROSSENTROPY,
    create_network,
    create_trainer,
    get_weights,
    make_classification_data,
    to_csr,
)

OUTPUTS = {
    "linear": lambda z: z,
    "sigmoid": expit,
    "softmax": lambda z: softmax(z, axis=1),
    "exponential": np.exp,
}
LEARNING_RATE = 1024  # large, so that float32 rounding of the weights is negligible


def check_gradient(network, x, y, objective=CROSSENTROPY, inputs=None, sample_weights=None):
    y = y.reshape(len(x), -1).astype(np.float64)
    sgd_config = {
        "optimizer": "sgd",
        "optimizer_params": {"learning_rate": LEARNING_RATE},
        "batch_size": len(x),
    }
    trainer = create_trainer(
        network, inputs or x, y, objective=objective, sample_weights=sample_weights, **sgd_config
    )
    *_, progress = trainer.run()

    def compute_loss(values):
        z = reference.compute_outputs(values, x.astype(np.float64), network.activation)
        predictions = OUTPUTS[network.output_activation](
            z * network.output_scale + network.output_shift
        )
        row_losses = objective.compute_row_losses(y, predictions)
        return np.average(row_losses, weights=sample_weights)

    initial_weights = get_weights(network)
    assert progress.loss[0] == pytest.approx(compute_loss(initial_weights), rel=1e-5)
    expected = reference.compute_finite_differences(compute_loss, initial_weights)
    for old, new, gradient in zip(
        initial_weights, get_weights(trainer.get_best_network()), expected, strict=True
    ):
        np.testing.assert_allclose(
            (old - new) / LEARNING_RATE, gradient, atol=2e-5 * abs(gradient).max()
        )


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gradient_matches_finite_differences_for_each_activation(activation):
    x, y = make_classification_data(13, 4)
    check_gradient(create_network([4, 7, 5, 3], activation), 2 * x, y)


@pytest.mark.parametrize("name", [name for name, loss in LOSSES.items() if loss.output])
def test_gradient_matches_finite_differences_for_each_trainable_loss(name):
    objective, rng = Objective(name), np.random.default_rng(1)
    x, classes = make_classification_data(11, 4)
    if objective.output == "softmax":
        y = classes if name.startswith("sparse") else np.eye(3)[classes]
    elif objective.loss.labels == "numbers":
        y = rng.uniform(0.5, 3, (11, 3))
    else:
        y = rng.integers(0, 2, (11, 3))
    check_gradient(create_network([4, 5, 3], output=objective.output), x, y, objective)


@pytest.mark.parametrize(
    "layer_sizes", [[1, 2], [17, 3], [3, 16, 2], [2, 33, 17, 3], [2, 150, 3], [5, 4, 3, 4, 3, 2]]
)
@pytest.mark.parametrize("row_count", [1, 9, 700])
@pytest.mark.slow
def test_gradient_with_unaligned_shapes_and_multi_chunk_batches(layer_sizes, row_count):
    check_gradient(
        create_network(layer_sizes),
        *make_classification_data(row_count, layer_sizes[0], layer_sizes[-1]),
    )


def test_gradient_with_output_scaling_and_sample_weights():
    rng = np.random.default_rng(2)
    network = create_network([3, 4, 2], output="linear")
    network = replace(
        network, output_scale=np.array([50.0, 0.1]), output_shift=np.array([1000.0, -3])
    )
    x, y = make_classification_data(20, 3)[0], rng.normal([1000, -3], [50, 0.1], (20, 2))
    check_gradient(network, x, y, Objective("mse"), sample_weights=rng.uniform(0, 5, 20))


@pytest.mark.parametrize("row_count", [10, 600])
def test_binned_and_sparse_inputs_are_equivalent_to_dense_inputs(row_count):
    rng = np.random.default_rng(3)
    unbinned, y = make_classification_data(row_count, 2)
    bin_positions = rng.uniform(0, [3, 18], (row_count, 2)).astype(np.float32)
    encoded = [np.clip(bin_positions[:, [i]] - np.arange(k), 0, 1) for i, k in enumerate([3, 18])]
    sparse = (rng.random((row_count, 21)) * (rng.random((row_count, 21)) < 0.1)).astype(np.float32)
    inputs = NetworkInputs(
        np.hstack([unbinned, bin_positions]), np.array([3, 18], np.int32), to_csr(sparse)
    )
    x, network = np.hstack([unbinned, *encoded, sparse]), create_network([44, 5, 3])

    check_gradient(network, x, y, inputs=inputs)
    expected = softmax(reference.compute_outputs(get_weights(network), x, "tanh"), axis=1)
    np.testing.assert_allclose(network.predict(inputs), expected, atol=1e-6)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_are_accurate_over_twelve_orders_of_magnitude(activation):
    z = np.geomspace(1e-6, 1e6, 500)
    x = np.concatenate([-z, [0], z]).astype(np.float32)[:, None]
    network = create_network([1, 1, 1], activation, "linear")
    for kernel, bias in network.members[0]:
        kernel[:], bias[:] = 1, 0
    expected = reference.ACTIVATIONS[activation](x.astype(np.float64))
    absolute_tolerance = 1e-6 * np.minimum(abs(x), 1)
    assert (
        abs(network.predict(NetworkInputs(x)) - expected)
        <= 1e-6 * abs(expected) + absolute_tolerance
    ).all()
