"""The stored format of a session's checkpoint, and resuming from it."""

import json
from itertools import islice

import numpy as np
import pytest
import safetensors.numpy

from app.core.engine.checkpoint import STORED_KEYS
from app.exceptions import InvalidInputError
from app.learning.planning import prepared_data
from app.learning.training.session import TrainingSession
from app.tables.features import FeatureTransformer
from tests.support.fitting import (
    build_orders_request,
    concatenate_curve_points,
    generate_order_rows,
    train_job,
)
from tests.support.training import NOISE, build_array_request, resolve_request

pytestmark = pytest.mark.usefixtures("single_batch_steps")

STEPS_PER_ATTEMPT = 7


def build_request(learning_rate=0.01):
    return build_orders_request(
        "kind",
        generate_order_rows(60),
        model={"hidden": [4], "members": 2, "dropout": 0.2},
        learning_rate=learning_rate,
        epochs=4,
        batch_size=16,
    )


def run_one_attempt(spec, job_inputs):
    """Return the checkpoint of a session that is interrupted during its main run."""
    session = TrainingSession(spec, job_inputs)
    *_, last_step = islice(session.run(), STEPS_PER_ATTEMPT)
    assert 0 < last_step.progress.fraction < 1
    return session.create_checkpoint()


def resume_to_model_bytes(spec, job_inputs, checkpoint):
    session = TrainingSession(spec, job_inputs, checkpoint)
    list(session.run())
    return session.build_outcome().model.to_bytes()


def decode_json(tensor):
    return json.loads(tensor.tobytes())


def encode_json(document):
    return np.frombuffer(json.dumps(document).encode(), np.uint8)


@pytest.mark.parametrize("learning_rate", [0.01, "auto"])
def test_repeatedly_resumed_job_is_bitwise_identical(learning_rate):
    request = build_request(learning_rate)
    expected = train_job(request)
    spec, job_inputs = resolve_request(request)
    steps, checkpoint = [], None
    while True:
        session = TrainingSession(spec, job_inputs, checkpoint)
        attempt_steps = list(islice(session.run(), STEPS_PER_ATTEMPT))
        steps += attempt_steps
        if len(attempt_steps) < STEPS_PER_ATTEMPT:
            break
        checkpoint = session.create_checkpoint()

    assert len(steps) > 2 * STEPS_PER_ATTEMPT
    np.testing.assert_equal(concatenate_curve_points(steps), expected.curve)
    outcome = session.build_outcome()
    assert outcome.model.to_bytes() == expected.model.to_bytes()
    assert outcome.result.rate_trials == expected.result.rate_trials
    assert outcome.diagnosis == expected.outcome.diagnosis


@pytest.mark.slow
def test_job_interrupted_during_probes_has_final_result_and_resumes():
    request = build_array_request(learning_rate=1e-7, y=NOISE, epochs=3, batch_size=400)
    spec, job_inputs = resolve_request(request)
    uninterrupted = TrainingSession(spec, job_inputs)
    steps = list(uninterrupted.run())
    expected = uninterrupted.build_outcome()
    training_step_count = 1 + max(index for index, step in enumerate(steps) if step.points)
    assert len(steps) > training_step_count + 5

    for step_count in range(training_step_count, len(steps) + 1):
        session = TrainingSession(spec, job_inputs)
        list(islice(session.run(), step_count))
        assert session.build_outcome().result.loss == expected.result.loss
        resumed = TrainingSession(spec, job_inputs, session.create_checkpoint())
        assert len(list(resumed.run())) == len(steps) - step_count
        assert resumed.build_outcome().diagnosis == expected.diagnosis


def test_checkpoint_has_stored_keys():
    request = build_array_request(learning_rate=1e-7, y=NOISE, epochs=3, batch_size=400)
    session = TrainingSession(*resolve_request(request))
    steps = session.run()
    next(step for step in steps if step.progress.epoch == 3)
    next(steps)  # the first step of the first probe
    tensors = safetensors.numpy.load(session.create_checkpoint())

    trainer_keys = tensors.keys() & STORED_KEYS.values()
    assert "weights" in trainer_keys
    assert tensors.keys() - trainer_keys == {
        "state",
        "features",
        "curve.loss",
        "curve.val_loss",
        "curve.learning_rate",
        "curve.gradient_norm",
        "probe.losses",
        *(f"probe.{key}" for key in trainer_keys),
    }
    state = decode_json(tensors["state"])
    assert state.pop("seconds") > 0
    assert state == {"format": 1, "weight_layout": 1, "trials": [], "search_seconds": 0}


def test_resumed_job_uses_stored_features(monkeypatch):
    spec, job_inputs = resolve_request(build_request())
    expected = resume_to_model_bytes(spec, job_inputs, checkpoint=None)
    checkpoint = run_one_attempt(spec, job_inputs)
    fit_features = prepared_data.fit_features

    def fit_different_features(*args, **kwargs):
        features, warnings = fit_features(*args, **kwargs)
        return FeatureTransformer(**dict(features) | {"soft_clip_limit": 1.0}), warnings

    monkeypatch.setattr(prepared_data, "fit_features", fit_different_features)
    assert resume_to_model_bytes(spec, job_inputs, checkpoint=None) != expected
    assert resume_to_model_bytes(spec, job_inputs, checkpoint) == expected


def test_features_are_serialized_once_per_job(monkeypatch):
    spec, job_inputs = resolve_request(build_request())
    dump_json, calls = FeatureTransformer.model_dump_json, []

    def record_dump_json(features):
        calls.append(features)
        return dump_json(features)

    monkeypatch.setattr(FeatureTransformer, "model_dump_json", record_dump_json)
    session = TrainingSession(spec, job_inputs)
    checkpoints = [session.create_checkpoint() for _ in islice(session.run(), 3)]
    resumed = TrainingSession(spec, job_inputs, checkpoints[-1])
    assert resumed.create_checkpoint() == checkpoints[-1]
    assert len(calls) == 1


def test_checkpoint_without_features_or_layout_version_resumes_bitwise_identically():
    spec, job_inputs = resolve_request(build_request())
    tensors = safetensors.numpy.load(run_one_attempt(spec, job_inputs))
    state = decode_json(tensors["state"])
    del state["weight_layout"], tensors["features"], tensors["probe.losses"]
    checkpoint = safetensors.numpy.save(tensors | {"state": encode_json(state)})

    expected = resume_to_model_bytes(spec, job_inputs, checkpoint=None)
    assert resume_to_model_bytes(spec, job_inputs, checkpoint) == expected


@pytest.mark.parametrize("version_key", ["format", "weight_layout"])
def test_checkpoint_with_unknown_version_is_rejected(version_key):
    spec, job_inputs = resolve_request(build_request())
    tensors = safetensors.numpy.load(run_one_attempt(spec, job_inputs))
    state = decode_json(tensors["state"]) | {version_key: 99, "future_field": True}
    checkpoint = safetensors.numpy.save(tensors | {"state": encode_json(state)})

    with pytest.raises(InvalidInputError) as error:
        TrainingSession(spec, job_inputs, checkpoint)
    assert error.value.code == "unsupported_checkpoint"
    assert version_key in error.value.detail and "99" in error.value.detail
