"""Checks the values, gradients, baselines and extreme inputs of every registered loss."""

import os

import numpy as np
import pytest
from sklearn import metrics as reference

from app.core.compatibility import PAIRS
from app.core.losses import LOSSES, OUTPUT_CODES, Objective, kernels
from app.core.losses.dispatch import compute_output_activation, compute_weighted_mean

VARIANTS = [
    ("huber", {"delta": 0.2}),
    ("quantile", {"quantile": 0.9}),
    ("quantile", {"quantile": [0.1, 0.5, 0.9]}),
    *(("tweedie", {"power": power}) for power in (1, 1.9, 2, 3)),
    ("binary_crossentropy", {"label_smoothing": 0.2}),
    ("binary_focal_crossentropy", {"gamma": 0}),
    ("binary_focal_crossentropy", {"gamma": 0.5, "apply_class_balancing": True, "alpha": 0.7}),
    ("binary_focal_crossentropy", {"label_smoothing": 0.1}),
    ("categorical_crossentropy", {"label_smoothing": 0.2}),
    ("sparse_categorical_crossentropy", {"label_smoothing": 0.2}),
    ("categorical_focal_crossentropy", {"gamma": 0.5, "alpha": [0.1, 0.5, 2]}),
    ("categorical_focal_crossentropy", {"gamma": 5, "label_smoothing": 0.1}),
]
CASES = [(name, {}) for name in LOSSES] + VARIANTS
for_each_loss = pytest.mark.parametrize(
    ("name", "params"), CASES, ids=[f"{n}{p or ''}" for n, p in CASES]
)


@pytest.fixture(scope="module")
def keras():
    os.environ |= {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"}
    import jax
    import keras

    jax.config.update("jax_disable_most_optimizations", True)  # each operation runs only once
    return keras


def generate_examples(objective, seed=0, row_count=37):
    """Yield (labels, logits) with hard and soft labels, for one output and for three."""
    rng, loss = np.random.default_rng(seed), objective.loss
    for output_count in (1, 3):
        logits = rng.normal(size=(row_count, output_count)) * 1.5
        indices = rng.choice(3, (row_count, 1), p=[0.6, 0.3, 0.1])
        if objective.quantiles:
            labels = [rng.normal(size=(row_count, 1))] if output_count == 3 else []
        elif loss.labels == "binary":
            labels = [rng.random(logits.shape) < 0.3]
            labels += [labels[0] * 2 - 1] if loss.takes_margins else [rng.random(logits.shape)]
        elif loss.labels == "indices":
            labels = [indices] if output_count == 3 else []
        elif loss.labels == "one_hot":
            labels = (
                [np.eye(3)[indices[:, 0]], rng.dirichlet([1, 2, 3], row_count)]
                if output_count == 3
                else []
            )
        elif loss.output == "exponential":
            zeros = rng.random(logits.shape) < (0.3 if objective.params.get("power", 0) < 2 else 0)
            labels = [rng.gamma(2, size=logits.shape) * ~zeros]
        else:
            labels = [rng.standard_t(2, logits.shape) + 1]
            if loss.labels == "vectors" and output_count == 3:
                labels += [indices, np.eye(3)[indices[:, 0]]]
        yield from ((y.astype(float), logits) for y in labels)


def compute_reference_losses(keras, objective, y, p, **options):
    name, params = objective.loss.name, dict(objective.params)
    if name == "quantile":
        levels = np.broadcast_to(params["quantile"], p.shape[1])
        pairs = zip(np.broadcast_to(y, p.shape).T, p.T, levels, strict=True)
        by_column = [
            reference.mean_pinball_loss([a], [b], alpha=q, multioutput="raw_values")
            for a, b, q in pairs
        ]
        return np.mean(by_column, axis=0)
    if name == "tweedie":
        return [reference.mean_tweedie_deviance(*row, **params) for row in zip(y, p, strict=True)]
    if y.shape != p.shape and (name != "sparse_categorical_crossentropy" or any(params.values())):
        y, name = np.eye(3)[y[:, 0].astype(int)], name.removeprefix("sparse_")
    if objective.loss.labels == "vectors":
        distances = reference.pairwise.paired_euclidean_distances(y, p)
        return distances if name == "euclidean_distance" else distances**2 / 2
    params.pop("ignore_class", None)
    if name == "sparse_categorical_crossentropy":
        params = {}
    if isinstance(params.get("alpha"), list):
        params["alpha"] = np.array(params["alpha"])
    return np.asarray(getattr(keras.losses, KERAS_NAMES.get(name, name))(y, p, **params, **options))


KERAS_NAMES = {n: LOSSES[n].aliases[0] for n in ("mse", "mae", "mape", "msle")}


@for_each_loss
@pytest.mark.slow
def test_values_match_keras_or_scikit_learn(keras, name, params):
    objective = Objective(name, params)
    for y, logits in generate_examples(objective):
        p = compute_output_activation(objective.output_code, logits)
        expected = pytest.approx(
            compute_reference_losses(keras, objective, y, p), rel=1e-4, abs=5e-6
        )
        assert objective.compute_row_losses(y, p) == expected
        assert objective.loss_function.compute_losses(y, logits, objective.output_code) == expected
        if name.endswith("crossentropy"):
            assert (
                compute_reference_losses(keras, objective, y, logits, from_logits=True) == expected
            )


@pytest.mark.slow
def test_names_and_defaults_match_keras(keras):
    non_keras_names = {"quantile", "tweedie", "euclidean_distance", "quadratic_cost"}
    for loss in (loss for loss in LOSSES.values() if loss.name not in non_keras_names):
        long_name = KERAS_NAMES.get(loss.name, loss.name)
        assert keras.losses.get(loss.name) is getattr(keras.losses, long_name)
        class_name = long_name.title().replace("_", "").replace("Kl", "KL")
        config = getattr(keras.losses, class_name)().get_config()
        for parameter in loss.parameters:
            if (loss.labels, parameter.name) != ("indices", "label_smoothing"):
                assert config[parameter.name] == parameter.default


def assert_gradient(objective, y, logits, output_code):
    gradient = np.empty_like(logits)
    objective.loss_function.compute_losses(y, logits, output_code, gradient)
    for j, step in enumerate(np.eye(logits.shape[1]) * 1e-7):
        above, below = (
            objective.loss_function.compute_losses(y, logits + s, output_code)
            for s in (step, -step)
        )
        assert gradient[:, j] == pytest.approx((above - below) / 2e-7, rel=1e-4, abs=1e-6)


@for_each_loss
def test_gradients_match_finite_differences(name, params):
    objective = Objective(name, params)
    outputs = {p.output_activation for pairs in PAIRS.values() for p in pairs if p.loss == name}
    for y, logits in generate_examples(objective):
        assert_gradient(
            objective,
            y,
            compute_output_activation(objective.output_code, logits),
            OUTPUT_CODES["linear"],
        )
        for output in outputs:
            assert_gradient(objective, y, logits, OUTPUT_CODES[output])


@for_each_loss
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.slow
def test_baseline_minimizes_the_loss_over_constants(name, params, weighted):
    objective, rng = Objective(name, params), np.random.default_rng(1)
    for y, logits in [
        *generate_examples(objective, 1),
        *generate_examples(objective, 2, row_count=4),
    ]:
        weights = rng.exponential(size=len(y)) * (np.arange(len(y)) != 2) if weighted else None

        def compute_mean_loss(constant, y=y, logits=logits, weights=weights):
            losses = objective.compute_row_losses(y, np.broadcast_to(constant, logits.shape))
            return compute_weighted_mean(losses, weights)

        best, min_loss = objective.compute_baseline(y, weights, logits.shape[1])
        assert compute_mean_loss(best) == pytest.approx(min_loss)
        for size in np.repeat([1e-4, 1e-2, 0.3, 3], 8):
            perturbed = best + size * rng.normal(size=len(best))
            if objective.loss.predictions.low == 0:
                perturbed = perturbed.clip(1e-9, objective.loss.predictions.high)
            if objective.output == "softmax":
                perturbed /= perturbed.sum()
            assert compute_mean_loss(perturbed) >= min_loss - 2e-7 * max(1, abs(min_loss))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", ["huber", "log_cosh"])
def test_baseline_converges_with_extreme_outliers(name, seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=(101, 2)) * 10.0 ** rng.integers(-3, 13, (101, 2))
    objective = Objective(name)
    gradient = objective.loss_function.compute_constant_gradient(
        y, None, objective.compute_baseline(y).prediction
    )
    assert abs(gradient).max() < 1e-6


@for_each_loss
def test_extreme_logits_give_finite_losses_and_nan_propagates(name, params):
    objective = Objective(name, params)
    size = 60 if objective.output == "exponential" else 1e6
    for y, logits in generate_examples(objective):
        gradient, logits = np.empty_like(logits), np.sign(logits) * size
        losses = objective.loss_function.compute_losses(y, logits, objective.output_code, gradient)
        assert np.isfinite(losses).all() and np.isfinite(gradient).all()
        assert losses.min() >= 0 or name in ("poisson", "cosine_similarity", "kl_divergence")
        if objective.loss.predictions.high == 1:
            assert np.isfinite(
                objective.compute_row_losses(
                    y, compute_output_activation(objective.output_code, logits)
                )
            ).all()
        logits[5, -1] = np.nan
        is_nan = np.isnan(objective.loss_function.compute_losses(y, logits, objective.output_code))
        assert is_nan.nonzero()[0].tolist() == [5]


@pytest.mark.parametrize(
    ("name", "output", "y", "logits", "expected"),
    [
        ("bce", "sigmoid", [1], [-1e4], 1e4),
        ("bce", "sigmoid", [1], [40], np.exp(-40)),
        ("cce", "softmax", [1, 0], [-1e4, 1e4], 2e4),
        ("log_cosh", "linear", [0], [1e300], 1e300),
        ("log_cosh", "linear", [0], [1e-6], 0.5e-12),
        ("huber", "linear", [0], [-1e300], 1e300),
        ("msle", "linear", [1e300], [1e299], np.log(10) ** 2),
    ],
)
def test_extreme_values_are_accurate(name, output, y, logits, expected):
    losses = Objective(name).loss_function.compute_losses(
        np.array([y]), np.array([logits]), OUTPUT_CODES[output]
    )
    assert losses[0] == pytest.approx(expected, rel=1e-9, abs=0)


def test_tweedie_is_continuous_at_powers_one_and_two():
    y, p = np.array([[3.0]]), np.array([[2.0]])
    for power in (1, 2):
        at_power, near_power = (
            Objective("tweedie", {"power": power + d}).compute_row_losses(y, p) for d in (0, 1e-13)
        )
        assert near_power == pytest.approx(at_power, rel=1e-10)


def test_vectorized_exp_and_log_have_full_precision():
    logits = np.linspace(-708, 709, 100_001)[:, None]
    np.testing.assert_allclose(
        compute_output_activation(OUTPUT_CODES["exponential"], logits), np.exp(logits), rtol=1e-15
    )
    softplus = Objective("bce").loss_function.compute_losses(
        np.zeros_like(logits), logits, OUTPUT_CODES["sigmoid"]
    )
    np.testing.assert_allclose(softplus, np.logaddexp(0, logits[:, 0]), rtol=2e-15)
    extremes = compute_output_activation(
        OUTPUT_CODES["exponential"], np.array([[-np.inf, -1e9, 1e9, np.inf]])
    )
    assert extremes.tolist() == [[0, 0, np.inf, np.inf]]


def test_any_memory_layout_gives_the_same_losses_without_recompilation():
    y, p = np.random.default_rng(0).random((2, 50_001, 3)).astype(np.float32)
    expected = np.abs(y.astype(float) - p).mean(axis=1)
    read_only = y.astype(float)
    read_only.flags.writeable = False
    for labels in (y, np.asfortranarray(y), read_only):
        np.testing.assert_allclose(Objective("mae").compute_row_losses(labels, p), expected)
    assert len(kernels.compute_loss_from_logits.signatures) == 1


@pytest.mark.parametrize("name", ["mse", "mae", "mape", "quantile", "poisson", "tweedie"])
def test_scaling_makes_the_gradient_independent_of_the_unit(name):
    objective, rng = Objective(name), np.random.default_rng(0)
    y, last_layer = rng.gamma(2, size=(50, 1)), rng.normal(size=(50, 1))
    gradients = np.empty((2, 50, 1))
    for unit, gradient in zip((1, 1e4), gradients, strict=True):
        scale, shift, factor = objective.compute_scaling(y * unit)
        objective.loss_function.compute_losses(
            y * unit, last_layer * scale + shift, objective.output_code, gradient
        )
        gradient *= scale * factor
    np.testing.assert_allclose(*gradients, rtol=1e-4)
    if name == "mse":
        np.testing.assert_allclose(gradient, 2 * (last_layer - (y - y.mean()) / y.std()))
