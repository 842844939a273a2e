import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.core.arrays import NetworkInputs
from app.core.engine import allocation, sparsity, weight_layout
from app.core.engine import trainer as trainer_module
from app.core.engine.activations import ACTIVATIONS
from app.core.engine.config import Fold
from app.core.engine.network import initialize_layers
from app.core.engine.optimizers import OPTIMIZERS
from app.core.engine.schedules import SCHEDULES
from app.core.losses.objective import Objective
from tests.support.engine import (
    CROSSENTROPY,
    assert_identical_weights,
    collect_curve,
    create_network,
    create_trainer,
    get_weights,
    make_classification_data,
    to_csr,
)

HIGH_LEARNING_RATE = {"optimizer_params": {"learning_rate": 0.05}}


def compute_crossentropy(network, x, y):
    return CROSSENTROPY.compute_row_losses(
        y[:, None].astype(float), network.predict(NetworkInputs(x))
    )


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    hidden=st.lists(st.integers(1, 70) | st.integers(128, 300), max_size=2),
    member_count=st.integers(1, 3),
    activation=st.sampled_from(list(ACTIVATIONS)),
    config=st.fixed_dictionaries(
        {
            "optimizer": st.sampled_from(list(OPTIMIZERS)),
            "schedule": st.sampled_from(list(SCHEDULES)),
            "batch_size": st.sampled_from([97, 256, 600, 5000]),
            "dropout": st.sampled_from([0, 0.2]),
            "clip_norm": st.sampled_from([None, 0.1]),
            "lazy_sparse_updates": st.booleans(),
            "validation_row_count": st.sampled_from([0, 300]),
        }
    ),
)
@pytest.mark.slow
def test_results_are_identical_across_thread_counts_and_resumes(
    hidden, member_count, activation, config
):
    x, y = make_classification_data(1100, 130)
    x[:, 5:] *= x[:, 5:] > 2.5
    inputs = NetworkInputs(x[:, :5].copy(), sparse=to_csr(x[:, 5:]))
    network = create_network([130, *hidden, 3], activation, member_count=member_count)
    config |= {"epochs": 2, "shuffle": True, "seed": 5}
    uninterrupted = create_trainer(network, inputs, y, **config)
    expected = collect_curve(uninterrupted.run())

    slices, checkpoint = [], None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer_module, "FIRST_SLICE_COST", 1)
        patch.setattr(trainer_module, "MIN_PARTITION_COST", 1)
        while not slices or slices[-1].completed_fraction < 1:
            resumed = create_trainer(network, inputs, y, checkpoint=checkpoint, **config)
            resumed.thread_count = (1, 2, 3, 6)[len(slices) % 4]
            slices.append(next(resumed.run()))
            checkpoint = resumed.get_checkpoint()

    assert len(slices) > 2
    assert np.all(np.diff([result.completed_fraction for result in slices]) > 0)
    np.testing.assert_equal(collect_curve(slices), expected)
    assert_identical_weights(resumed.get_best_network(), uninterrupted.get_best_network())


@pytest.mark.parametrize("member_count", [1, 3])
@pytest.mark.parametrize("layer_sizes", [[100, 128, 64, 3], [130, 520, 3], [130, 128, 200, 3]])
@pytest.mark.slow
def test_long_multithreaded_run_is_bitwise_deterministic(layer_sizes, member_count):
    x, y = make_classification_data(2000, layer_sizes[0])
    network, results = create_network(layer_sizes, "relu", member_count=member_count), []
    for thread_count in (1, 2, 7):
        trainer = create_trainer(
            network,
            x,
            y,
            epochs=10,
            batch_size=100,
            dropout=0.1,
            shuffle=True,
            validation_row_count=200,
        )
        trainer.thread_count = thread_count
        results.append((collect_curve(trainer.run()), trainer.get_best_network().pack_weights()))
    np.testing.assert_equal(results[1], results[0])
    np.testing.assert_equal(results[2], results[0])


def test_sparsified_inputs_give_identical_results(monkeypatch):
    x, y = make_classification_data(200, 90)
    x *= x > 1
    assert sparsity.sparsify_inputs(NetworkInputs(x)).sparse
    network = create_network([90, 20, 3])
    sparsified = create_trainer(network, x, y, epochs=3, lazy_sparse_updates=True)
    monkeypatch.setattr(sparsity, "MAX_DENSITY", 0)
    dense = create_trainer(network, x, y, epochs=3)
    np.testing.assert_equal(
        collect_curve(sparsified.run())["loss"], collect_curve(dense.run())["loss"]
    )
    assert_identical_weights(sparsified.get_best_network(), dense.get_best_network())


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("weight_decay", [0, 0.1])
def test_deferred_sparse_updates_give_identical_results(optimizer, weight_decay, monkeypatch):
    x, y = make_classification_data(330, 300)
    x *= x > 2.3
    inputs, network = (
        NetworkInputs(x[:, :3].copy(), sparse=to_csr(x[:, 3:])),
        create_network([300, 130, 3]),
    )
    config = {
        "optimizer": optimizer,
        "weight_decay": weight_decay,
        "schedule": "cosine",
        "shuffle": True,
    }
    config |= {"epochs": 2, "batch_size": 7, "validation_row_count": 30}
    immediate = create_trainer(network, inputs, y, **config)
    expected = collect_curve(immediate.run())

    monkeypatch.setattr(allocation, "MIN_DEFERRED_WEIGHTS", 1)
    monkeypatch.setattr(allocation, "MIN_DEFERRED_INTERVAL", 1)
    monkeypatch.setattr(trainer_module, "FIRST_SLICE_COST", 2**22)
    monkeypatch.setattr(trainer_module, "MIN_PARTITION_COST", 1)
    slices, checkpoint, pending_counts = [], None, []
    while not slices or slices[-1].completed_fraction < 1:
        deferred = create_trainer(network, inputs, y, checkpoint=checkpoint, **config)
        deferred.thread_count = 1 + len(slices) % 3
        slices.append(next(deferred.run()))
        checkpoint = deferred.get_checkpoint()
        pending_counts.append(checkpoint["pending"][0])
    assert any(pending_counts)
    np.testing.assert_equal(collect_curve(slices)["val_loss"], expected["val_loss"])
    assert_identical_weights(deferred.get_best_network(), immediate.get_best_network())


@pytest.mark.parametrize("layer_sizes", [[150, 200, 5, 3], [128, 530]])
@pytest.mark.parametrize("zero_fraction", [0, 0.9])
def test_first_layer_panels_give_identical_results(layer_sizes, zero_fraction, monkeypatch):
    x, y = make_classification_data(700, layer_sizes[0])
    x *= np.random.default_rng(0).random(x.shape) >= zero_fraction
    results = []
    for max_panels in (weight_layout.MAX_PANELS, 1):
        monkeypatch.setattr(weight_layout, "MAX_PANELS", max_panels)
        assert (len(weight_layout.get_matrix_specs(layer_sizes)) > len(layer_sizes) - 1) == (
            max_panels > 1
        )
        trainer = create_trainer(
            create_network(layer_sizes),
            x,
            y,
            epochs=2,
            batch_size=600,
            dropout=0.1,
            validation_row_count=50,
        )
        curve = collect_curve(trainer.run())
        results.append(
            (
                curve["val_loss"],
                get_weights(trainer.get_best_network()),
                trainer.get_best_network().predict(NetworkInputs(x)),
            )
        )
    np.testing.assert_equal(*results)


def test_early_stopping_restores_the_best_epoch():
    x, y = make_classification_data(200, 10)
    y[::3] = 0
    trainer = create_trainer(
        create_network([10, 40, 3], member_count=2),
        x,
        y,
        epochs=500,
        validation_row_count=80,
        patience=7,
        **HIGH_LEARNING_RATE,
    )
    curve = collect_curve(trainer.run())
    assert trainer.best_epoch == curve["val_loss"].argmin() + 1 == len(curve["epoch"]) - 7
    recomputed = compute_crossentropy(trainer.get_best_network(), x[120:], y[120:]).mean()
    assert recomputed == pytest.approx(curve["val_loss"].min(), rel=1e-12)


def test_validation_row_is_predicted_by_the_members_that_hold_it_out():
    x, y = make_classification_data(61, 4)
    rows = np.arange(61)
    folds = [Fold(rows[rows % 3 != k], rows[rows % 3 == k]) for k in range(3)]
    trainer = create_trainer(
        create_network([4, 6, 3], member_count=3), x, y, folds=folds, keep_predictions=True
    )
    *_, progress = trainer.run()
    for k, fold in enumerate(folds):
        single_member = create_network([4, 6, 3])
        single_member.members[0] = trainer.get_best_network().members[k]
        expected = single_member.predict(NetworkInputs(x[fold.validation_rows]))
        np.testing.assert_array_equal(progress.predictions[0, fold.validation_rows], expected)


def test_shuffling_is_a_permutation_determined_by_the_seed():
    x, y = make_classification_data(101, 4)
    network = create_network([4, 3])
    frozen = create_trainer(
        network, x, y, shuffle=True, epochs=3, optimizer_params={"learning_rate": 0}
    )
    np.testing.assert_allclose(
        collect_curve(frozen.run())["loss"], compute_crossentropy(network, x, y).mean()
    )
    losses = [
        collect_curve(
            create_trainer(network, x, y, shuffle=True, seed=seed, **HIGH_LEARNING_RATE).run()
        )["loss"][0]
        for seed in (1, 1, 2)
    ]
    assert losses[0] == losses[1] != losses[2]


def test_rows_are_shuffled_when_only_the_first_fold_fits_in_one_batch():
    x, y = make_classification_data(600, 4)
    rows = np.arange(600)
    folds = [Fold(rows[:end], rows[end : end + 100]) for end in range(100, 600, 100)]
    network, kernels = create_network([4, 3], member_count=5), []
    for seed in (1, 2):
        trainer = create_trainer(
            network,
            x,
            y,
            folds=folds,
            batch_size=128,
            shuffle=True,
            seed=seed,
            **HIGH_LEARNING_RATE,
        )
        list(trainer.run())
        kernels.append(get_weights(trainer.get_best_network(), member=4)[0])
    assert abs(kernels[0] - kernels[1]).max() > 1e-3


def test_dropout_preserves_the_mean_and_is_disabled_in_validation():
    network = create_network([1, 50, 1], "linear", "linear")
    first, second = network.members[0]
    first.kernel[:], first.bias[:], second.kernel[:], second.bias[:] = 1, 0, 1 / 50, 0
    x, y = np.ones((20_000, 1), np.float32), np.ones(20_000)
    config = {"objective": Objective("mse"), "optimizer_params": {"learning_rate": 0}}
    curve = collect_curve(
        create_trainer(network, x, y, dropout=0.2, validation_row_count=10, **config).run()
    )
    assert curve["loss"][0] == pytest.approx(0.2 / 0.8 / 50, rel=0.25)  # the masks' variance
    assert curve["val_loss"][0] < 1e-10


@pytest.mark.parametrize("baseline", [np.inf, 1.0])
def test_divergence_stops_training_with_a_finite_curve(baseline):
    x, y = np.array([[10]], np.float32), np.array([10])
    config = {"objective": Objective("mse"), "optimizer": "sgd", "baseline_loss": baseline}
    config |= {"optimizer_params": {"learning_rate": 1}, "epochs": 100}
    trainer = create_trainer(create_network([1, 1], output="linear"), x, y, **config)
    curve = collect_curve(trainer.run())
    assert trainer.diverged_at == (3 if baseline == 1 else len(curve["loss"]) + 1) < 20
    assert all(np.isfinite(values).all() for values in curve.values())


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activation_propagates_nan(activation):
    x, y = make_classification_data(10, 2)
    network = create_network([2, 3, 3], activation)
    network.members[0][0].kernel[0, 0] = np.nan
    trainer = create_trainer(network, x, y, epochs=5)
    assert len(collect_curve(trainer.run())["epoch"]) == 0
    assert trainer.diverged_at == 1


def test_prediction_is_independent_of_batch_and_thread_count():
    x, _ = make_classification_data(3001, 20)
    network = create_network([20, 70, 3], "gelu", member_count=2)
    batch_predictions = network.predict(NetworkInputs(x))
    np.testing.assert_array_equal(
        network.predict(NetworkInputs(x), thread_count=2), batch_predictions
    )
    np.testing.assert_array_equal(
        network.predict(NetworkInputs(x[1234:1235])), batch_predictions[1234:1235]
    )
    with pytest.raises(ValueError):
        network.predict(NetworkInputs(x[:, :19]))


@pytest.mark.parametrize(("activation", "expected"), [("relu", (0.25, 0)), ("sigmoid", (0, 0.25))])
def test_dead_and_saturated_units_are_counted(activation, expected):
    network = create_network([3, 8, 2], activation)
    network.members[0][0].bias[:2] = -50
    assert (
        network.measure_unit_health(NetworkInputs(make_classification_data(999, 3)[0])) == expected
    )


@pytest.mark.parametrize(("initializer", "variance"), [("glorot", 2 / 400), ("he", 2 / 300)])
def test_initial_weights_have_the_published_variance(initializer, variance):
    (layer,) = initialize_layers([300, 100], initializer, seed=1)
    assert layer.kernel.var() == pytest.approx(variance, rel=0.03)
    assert abs(layer.kernel.mean()) < 0.002
    assert not layer.bias.any()


def test_training_does_not_mutate_the_initial_network():
    x, y = make_classification_data(50, 3)
    network = create_network([3, 4, 3])
    initial_weights = get_weights(network)
    list(create_trainer(network, x, y, **HIGH_LEARNING_RATE).run())
    np.testing.assert_equal(get_weights(network), initial_weights)
