"""Compares training curves from fixed initial weights with the float64 reference."""

import math

import numpy as np
import pytest

from app.core.arrays import NetworkInputs
from app.core.engine.optimizers import OPTIMIZERS
from app.core.engine.schedules import SCHEDULES
from app.core.losses.objective import Objective
from tests.support import reference
from tests.support.engine import (
    collect_curve,
    create_network,
    create_trainer,
    get_weights,
    make_classification_data,
    to_csr,
)

ROW_COUNT, BATCH_SIZE, EPOCHS = 100, 32, 10  # four updates an epoch, the last on four rows
LEARNING_RATES = {"sgd": 0.2, "momentum": 0.05, "nesterov": 0.05, "adagrad": 0.1, "adadelta": 10}


def assert_matches_reference(
    optimizer,
    get_multiplier=lambda update: 1,
    batch_size=BATCH_SIZE,
    row_count=ROW_COUNT,
    sparse=False,
    **config,
):
    x, y = make_classification_data(row_count, 5)
    if sparse:
        x *= abs(x) > 1
    network, learning_rate = create_network([5, 20, 3]), LEARNING_RATES.get(optimizer, 0.01)
    inputs = NetworkInputs(x[:, :2].copy(), sparse=to_csr(x[:, 2:])) if sparse else x
    config |= {
        "optimizer_params": {"learning_rate": learning_rate},
        "epochs": EPOCHS,
        "batch_size": batch_size,
    }
    curve = collect_curve(create_trainer(network, inputs, y, optimizer=optimizer, **config).run())
    regularization = [
        config.get(name, 0) for name in ("weight_decay", "clip_norm", "clip_value", "input_l1")
    ]
    losses, norms = reference.train_network(
        get_weights(network),
        x,
        y,
        optimizer,
        lambda t: learning_rate * get_multiplier(t),
        EPOCHS,
        batch_size,
        *regularization,
    )
    assert losses[-1] < 0.95 * losses[0]
    np.testing.assert_allclose(curve["loss"], losses, rtol=1e-4)
    np.testing.assert_allclose(curve["gradient_norm"], norms, rtol=1e-3)
    first_updates = np.arange(EPOCHS) * math.ceil(row_count / batch_size)
    np.testing.assert_allclose(
        curve["learning_rate"], [learning_rate * get_multiplier(t) for t in first_updates]
    )


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("sparse", [False, True])
def test_optimizer_matches_reference(optimizer, sparse):
    assert_matches_reference(
        optimizer, sparse=sparse, weight_decay=OPTIMIZERS[optimizer].weight_decay
    )


@pytest.mark.parametrize(
    ("row_count", "batch_size"), [(20, 1), (100, 100), (1500, 700), (1500, 1500)]
)
def test_single_row_full_and_multi_chunk_batches_match_reference(row_count, batch_size):
    assert_matches_reference("adam", row_count=row_count, batch_size=batch_size, sparse=True)


@pytest.mark.parametrize(
    "option", [{"weight_decay": 0.3}, {"input_l1": 0.1}, {"clip_norm": 0.2}, {"clip_value": 0.02}]
)
@pytest.mark.parametrize("sparse", [False, True])
def test_regularization_and_clipping_match_reference(option, sparse):
    assert_matches_reference("momentum", sparse=sparse, **option)


def get_one_cycle_multiplier(t):
    if t <= 11:
        return 0.04 + 0.96 * np.sin(np.pi / 2 * t / 11) ** 2
    return 4e-6 + (1 - 4e-6) * np.cos(np.pi / 2 * (t - 11) / 28) ** 2


SCHEDULE_CASES = {
    "constant": ({}, lambda t: 1),
    "step": ({"every": 3, "factor": 0.5}, lambda t: 0.5 ** (t // 12)),
    "exponential": ({"factor": 0.8}, lambda t: 0.8 ** (t // 4)),
    "cosine": ({"final_fraction": 0.1}, lambda t: 0.1 + 0.9 * np.cos(np.pi * t / 80) ** 2),
    "one_cycle": ({}, get_one_cycle_multiplier),
}


@pytest.mark.parametrize("schedule", sorted(SCHEDULES.keys() - {"plateau"}))
def test_step_based_schedule_matches_reference(schedule):
    params, get_multiplier = SCHEDULE_CASES[schedule]
    assert_matches_reference("adam", get_multiplier, schedule=schedule, schedule_params=params)


def test_schedule_starts_after_warmup():
    def get_multiplier(t):
        return (t + 1) / 8 if t < 8 else np.cos(np.pi / 2 * (t - 8) / 32) ** 2

    assert_matches_reference("adam", get_multiplier, schedule="cosine", warmup_epochs=2)


def test_plateau_schedule_reduces_learning_rate_to_final_fraction():
    x, y = make_classification_data(120, 5)
    params = {"factor": 0.5, "patience": 2, "final_fraction": 0.1}
    config = {
        "schedule": "plateau",
        "schedule_params": params,
        "epochs": 60,
        "validation_row_count": 60,
    }
    config["optimizer_params"] = {"learning_rate": 0.1}
    curve = collect_curve(create_trainer(create_network([5, 20, 3]), x, y, **config).run())

    expected, learning_rate, best, wait_count = [], 0.1, np.inf, 0
    for loss in curve["val_loss"]:
        expected.append(learning_rate)
        best, wait_count = (loss, 0) if loss * 1.0001 < best else (best, wait_count + 1)
        if wait_count == 2:
            learning_rate, wait_count = max(learning_rate / 2, 0.01), 0
    np.testing.assert_allclose(curve["learning_rate"], expected)
    assert expected[-1] == 0.01


def test_rmsprop_adds_epsilon_outside_the_square_root():
    network = create_network([1, 1], output="linear")
    network.members[0][0].kernel[:] = network.members[0][0].bias[:] = 0
    x, y = np.ones((1, 1), np.float32), np.array([0.5e-4])  # the gradient is -1e-4
    trainer = create_trainer(network, x, y, objective=Objective("mse"), optimizer="rmsprop")
    list(trainer.run())
    assert trainer.get_best_network().members[0][0].kernel[0, 0] == pytest.approx(
        0.00315231, rel=1e-5
    )


def test_lazy_updates_skip_features_absent_from_the_batch():
    x, y = np.eye(4, dtype=np.float32), np.array([0, 1, 2, 0])
    inputs, network = NetworkInputs(x[:, :0], sparse=to_csr(x)), create_network([4, 3])

    def measure_weight_change(lazy):
        trainer = create_trainer(network, inputs, y, batch_size=1, lazy_sparse_updates=lazy)
        list(trainer.run())
        return abs(get_weights(trainer.get_best_network())[0] - get_weights(network)[0])[0]

    np.testing.assert_allclose(
        measure_weight_change(True), 0.001, rtol=1e-3
    )  # only Adam's first step
    assert (measure_weight_change(False) > 0.002).all()
