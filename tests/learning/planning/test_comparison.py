"""Expanding a comparison into job plans."""

import math
import random

import numpy as np
import pytest

from app.exceptions import InvalidInputError, TalwegError
from app.learning.planning.comparison import expand_comparison
from app.learning.schemas.comparison import ComparisonRequest
from tests.support.fitting import (
    SMALL_JOB,
    build_orders_request,
    load_job_inputs,
    preview_job,
    train_job,
)


@pytest.fixture(scope="module")
def start_model():
    return train_job(build_orders_request("days", **SMALL_JOB | {"epochs": 1})).model


def expand_specs(body, vary, start_model=None, **options):
    comparison = ComparisonRequest.model_validate({"job": body, "vary": vary, **options})
    _, job_inputs = load_job_inputs(body, start_model=start_model)
    return [plan.spec for plan in expand_comparison(comparison, job_inputs)]


@pytest.mark.parametrize("seed", range(6))
def test_order_of_varied_values_does_not_change_specs(seed):
    rng, body = random.Random(seed), build_orders_request("days")
    grid = {
        "optimizer": ["sgd", "adam"],
        "loss": ["mse", "poisson"],
        "hidden": [[], [8]],
        "learning_rate": [0.1, "auto"],
    }
    vary = dict(rng.sample(list(grid.items()), seed % 3))
    vary["batch_size"] = rng.sample(["full", 16, 64], 3)
    reversed_vary = {field: values[::-1] for field, values in vary.items()}

    def serialize_specs(specs):
        return sorted(spec.model_dump_json(exclude={"data"}) for spec in specs)

    expected = serialize_specs(expand_specs(body, vary))
    assert serialize_specs(expand_specs(body, reversed_vary)) == expected


def test_warm_start_comparison_inherits_like_single_jobs(start_model):
    body = build_orders_request("days", start_from="model")
    expected = [
        preview_job(body | {"learning_rate": learning_rate}, start_model=start_model).spec
        for learning_rate in (0.1, 0.2)
    ]
    vary = {"learning_rate": [0.1, 0.2], "hidden": [start_model.spec.model.hidden]}
    assert expand_specs(body, vary, start_model) == expected


def test_warm_start_comparison_rejects_other_hidden_sizes(start_model):
    body = build_orders_request("days", start_from="model")
    with pytest.raises(InvalidInputError, match=r"model\.hidden") as error:
        expand_specs(body, {"hidden": [[16], [8]]}, start_model)
    assert error.value.code == "conflicting_fields"


@pytest.mark.parametrize(
    ("vary", "expected_fields"),
    [
        ({"optimizer": ["sgd", "adam"], "learning_rate": [0.1, 0.01]}, {"optimizer"}),
        ({"learning_rate": [0.1, "auto"]}, {"optimizer"}),
        ({"batch_size": [4, "full"]}, {"batch_size"}),
        ({"hidden": [[], [8], [8, 8]]}, {"model"}),
        ({"loss": ["mse", "mae"]}, {"loss"}),
        ({"loss": ["mse", "poisson"], "hidden": [[4]]}, {"loss", "model"}),
    ],
)
def test_specs_differ_only_in_varied_fields(vary, expected_fields):
    specs = expand_specs(build_orders_request("days") | {"seed": None}, vary)
    combination_count = math.prod(len(values) for values in vary.values())
    assert len({spec.model_dump_json() for spec in specs}) == combination_count
    differing_fields = set()
    for spec in specs:
        differing_fields |= {field for field, value in spec if value != getattr(specs[0], field)}
    assert differing_fields == expected_fields
    assert len({(spec.model.members, spec.model.dropout) for spec in specs}) == 1


def test_varied_optimizer_inherits_only_unspecified_learning_rate():
    optimizer = {"name": "adam", "learning_rate": 0.5, "beta_1": 0.1}
    vary = {"optimizer": ["sgd", {"name": "adam", "learning_rate": 0.2}]}
    specs = expand_specs(build_orders_request("days", optimizer=optimizer), vary)
    assert [spec.optimizer.learning_rate for spec in specs] == [0.5, 0.2]
    assert specs[1].optimizer.beta_1 == 0.9


def test_jobs_share_initial_weights_split_and_row_order():
    # At this rate the weights do not change, so only those three determine the curve.
    request = build_orders_request("days", model={"hidden": [8]}, learning_rate=1e-30, epochs=2)
    specs = expand_specs(request | {"seed": None}, {"optimizer": ["sgd", "adam"]})
    sgd_curve, adam_curve = (train_job(spec.model_dump(mode="json")).curve for spec in specs)
    for column in ("loss", "val_loss", "gradient_norm"):
        np.testing.assert_equal(sgd_curve[column], adam_curve[column])
    assert sgd_curve["gradient_norm"][0] != sgd_curve["gradient_norm"][1]


@pytest.mark.parametrize(
    ("vary", "options", "code"),
    [
        ({}, {}, "nothing_to_compare"),
        ({"optimizer": []}, {}, "nothing_to_compare"),
        ({"batch_size": [1] * 11, "learning_rate": [1] * 10}, {}, "too_many_jobs"),
        ({"optimizer": ["adam", "adma"]}, {}, "unknown_optimizer"),
        ({"hidden": [[8], [10**6, 10**6]]}, {}, "too_many_parameters"),
        ({"loss": ["mse", "mae"]}, {"rank_by": "loss"}, "conflicting_fields"),
        ({"loss": ["mse", "mae"]}, {"rank_by": "accuracy"}, "wrong_metric"),
    ],
)
def test_invalid_grid_or_ranking_rejects_whole_comparison(vary, options, code):
    with pytest.raises(TalwegError) as error:
        expand_specs(build_orders_request("days"), vary, **options)
    assert error.value.code == code
