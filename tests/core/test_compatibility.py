from itertools import chain

import numpy as np
import pytest

from app.core.compatibility import PAIRS, find_pair
from app.core.losses import LOSSES
from app.exceptions import InvalidInputError
from tests.support.fitting import SMALL_JOB, train_job

X = np.random.default_rng(0).normal(size=(200, 3))
SIGNAL = X @ [1, -0.5, 0.2]
TARGETS = {
    "regression": (20 * np.exp(SIGNAL / 2)).round(),
    "binary": (SIGNAL > 0) * 1,
    "multiclass": np.digitize(SIGNAL, [-0.5, 0.5]),
    "multilabel": (X > 0) * 1,
}


@pytest.mark.parametrize(
    ("task", "output", "loss"),
    [(task, pair.output_activation, pair.loss) for task in PAIRS for pair in PAIRS[task]],
)
@pytest.mark.slow
def test_every_compatible_pair_trains_below_the_baseline_loss(task, output, loss):
    request = SMALL_JOB | {
        "data": {"x": X.tolist(), "y": TARGETS[task].tolist()},
        "task": task,
        "loss": loss,
        "model": {"hidden": [16], "output_activation": output},
        "seed": 0,
    }
    result = train_job(request).outcome.result
    assert result.loss < result.baseline.value
    if task == "regression":
        assert result.metrics["mae"] < result.baseline.metrics["mae"] / 3
    else:
        assert result.metrics["accuracy"] > 0.8


@pytest.mark.parametrize(
    ("task", "loss", "output", "code", "fragment"),
    [
        ("binary", "bce", "softmax", "wrong_pair", "sigmoid output with binary_crossentropy"),
        ("multiclass", "bce", "softmax", "wrong_pair", "softmax output with sparse_categorical"),
        ("multiclass", "cce", "sigmoid", "wrong_pair", "softmax output with categorical"),
        ("regression", "poisson", "linear", "wrong_pair", "exponential output with poisson"),
        ("binary", "accuracy", None, "metric_as_loss", "`metrics`"),
        ("binary", "hinge", None, "loss_does_not_train", "hinge"),
    ],
)
def test_incompatible_pair_error_names_alternative(task, loss, output, code, fragment):
    with pytest.raises(InvalidInputError, match=fragment) as caught:
        find_pair(task, loss, output)
    assert caught.value.code == code


@pytest.mark.parametrize("loss", ["mse", "quadratic_cost", "euclidean_distance"])
@pytest.mark.parametrize("output", ["sigmoid", "softmax"])
def test_distance_loss_for_classifier_recommends_cross_entropy(loss, output):
    assert "Cross-entropy" in find_pair("multiclass", loss, output).caution


def test_only_hinge_and_cosine_losses_lack_trainable_pair():
    pairs = {(pair.loss, pair.output_activation) for pair in chain.from_iterable(PAIRS.values())}
    unpaired = {loss.name for loss in LOSSES.values() if (loss.name, loss.output) not in pairs}
    assert unpaired == {"hinge", "cosine_similarity"}
