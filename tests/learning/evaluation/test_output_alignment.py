"""A reference's outputs are converted to the classes, targets and scale of the model's loss."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from app.exceptions import InvalidInputError
from app.learning.evaluation.compatibility import list_output_differences
from app.learning.evaluation.output_alignment import align_outputs
from app.learning.schemas.request import LossChoice
from app.tables.target import Target
from tests.support.fitting import SMALL_JOB, build_orders_request, train_job

pytestmark = pytest.mark.slow

MSE = {"task": "regression", "loss": "mse", "output": "linear"}
BAND = MSE | {"loss": "quantile", "params": {"quantile": [0.9, 0.5, 0.1]}}
BINARY = {"task": "binary", "loss": "binary_crossentropy", "output": "sigmoid", "classes": "ab"}
HINGE = BINARY | {"loss": "squared_hinge", "output": "linear"}
SOFTMAX = {"task": "multiclass", "loss": "kl_divergence", "output": "softmax", "classes": "abc"}
SIGMOIDS = SOFTMAX | {"loss": "mse", "output": "sigmoid"}
TAGS = BINARY | {"task": "multilabel"}
FLIPPED = {"classes": "ba"}


@cache
def train_template_model():
    return train_job(build_orders_request("days", **SMALL_JOB | {"epochs": 1})).model


def build_model(task, loss, output, classes=None, columns="y", params=None):
    """Return a model with the given target and objective. Its network is not used."""
    model = train_template_model()
    spec = model.spec.model_copy(
        update={
            "loss": LossChoice(name=loss, params=params or {}),
            "model": model.spec.model.model_copy(update={"output_activation": output}),
        }
    )
    target = Target(columns=list(columns), task=task, classes=classes and list(classes))
    return replace(model, spec=spec, target=target)


@pytest.mark.parametrize(
    ("model", "reference", "outputs", "expected"),
    [
        (MSE | {"columns": "uv"}, MSE | {"columns": "VU"}, [1, 2], [2, 1]),
        (MSE, BAND, [9, 5, 1], [5]),
        (BAND | {"params": {"quantile": 0.1}}, BAND, [9, 5, 1], [1]),
        (BAND | {"params": {"quantile": [0.1, 0.9]}}, BAND, [9, 5, 1], [1, 9]),
        (BINARY, BINARY | FLIPPED, [0.2], [0.8]),
        (BINARY | {"classes": ["no", "yes"]}, BINARY | {"classes": [True, False]}, [0.2], [0.8]),
        (BINARY, HINGE | FLIPPED, [0.5], [0.25]),
        (HINGE, BINARY, [0.25], [-0.5]),
        (HINGE, HINGE | FLIPPED, [3], [-3]),
        (BINARY, SOFTMAX | FLIPPED, [0.3, 0.7], [0.3]),
        (SOFTMAX | FLIPPED, BINARY, [0.3], [0.3, 0.7]),
        (SOFTMAX, SOFTMAX | {"classes": "bca"}, [0.1, 0.2, 0.7], [0.7, 0.1, 0.2]),
        (SOFTMAX, SIGMOIDS, [0.5, 0.5, 1], [0.25, 0.25, 0.5]),
        (SIGMOIDS, SIGMOIDS, [0.5, 0.5, 1], [0.5, 0.5, 1]),
        (TAGS, TAGS | FLIPPED, [0.9, 0.8], [0.8, 0.9]),
    ],
)
def test_outputs_are_converted(model, reference, outputs, expected):
    alignment = align_outputs(build_model(**model), build_model(**reference))
    assert alignment.convert_outputs(np.array([outputs], float))[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "reference", "fragment"),
    [
        (MSE, BINARY, "'binary'"),
        (TAGS, BINARY, "'multilabel'"),
        (MSE, MSE | {"columns": "z"}, "'z'"),
        (SOFTMAX, SOFTMAX | {"classes": "abd"}, "'d'"),
        (SOFTMAX, SOFTMAX | {"classes": "abcd"}, "'d'"),
        (BAND, MSE, "'0.9'"),
        (MSE | {"loss": "poisson", "output": "exponential"}, MSE, "-2"),
    ],
)
def test_incomparable_models_are_rejected(model, reference, fragment):
    model, reference = build_model(**model), build_model(**reference)
    with pytest.raises(InvalidInputError, match=fragment) as caught:
        align_outputs(model, reference).convert_outputs(np.array([[-2.0]]))
    assert caught.value.code == "incomparable_models"


@pytest.mark.parametrize(
    ("current", "replacement", "expected_fields"),
    [
        (MSE, MSE | {"loss": "mae", "columns": "Y"}, []),
        (BINARY | {"classes": [0, 1]}, HINGE | {"classes": [0.0, 1.0]}, []),
        (MSE, MSE | {"columns": "z"}, ["target"]),
        (MSE, BAND, ["quantiles"]),
        (BINARY, BINARY | FLIPPED, ["classes", "positive_class"]),
        (TAGS | {"classes": [0, 1]}, TAGS | {"classes": [False, True]}, ["classes"]),
        (SOFTMAX, SOFTMAX | {"classes": "bca"}, ["classes"]),
        (SOFTMAX, TAGS | {"classes": "abc"}, ["task"]),
    ],
)
def test_output_differences_name_their_fields(current, replacement, expected_fields):
    differences = list_output_differences(
        build_model(**current).card, build_model(**replacement).card
    )
    assert [difference.split("`")[1] for difference in differences] == expected_fields
