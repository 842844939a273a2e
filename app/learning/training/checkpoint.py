"""The stored format of a training session's checkpoint: one safetensors file.

state          `SessionState`, as UTF-8 JSON
features       the fitted `FeatureTransformer`, as UTF-8 JSON; absent in older checkpoints
<key>          the current run's trainer; `app.core.engine.checkpoint` lists the keys
curve.<name>   a column of the current run's curve, float64 [epochs]
probe.losses   the best loss of each finished probe, in order, float64 [probes]
probe.<key>    the trainer of the probe in progress
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from app.core.arrays import Float64Array
from app.exceptions import InvalidInputError
from app.learning.schemas.results import RateTrial
from app.schemas import Schema

FORMAT_VERSION = 1
# Increment this with any change to `app.core.engine.weight_layout` or to the trainer's tensors.
WEIGHT_LAYOUT_VERSION = 1
_UNRECORDED_VERSION = 1

_CURVE_PREFIX = "curve."
_PROBE_PREFIX = "probe."

Tensors = Mapping[str, NDArray[Any]]


class SessionState(Schema):
    """The scalar state of a session. Field names are stored keys."""

    format: int = FORMAT_VERSION
    weight_layout: int = WEIGHT_LAYOUT_VERSION
    seconds: float = 0
    """The training time of the trials and the main run, summed over all attempts."""
    trials: list[RateTrial] = []
    """The finished trials of the learning rate search."""
    search_seconds: float | None = None
    """The value of `seconds` when the main run started; None during the search."""


@dataclass(frozen=True)
class ProbeState:
    losses: list[float] = field(default_factory=list)
    trainer_tensors: Tensors = field(default_factory=dict)
    """Empty unless a probe is in progress."""


@dataclass(frozen=True)
class Checkpoint:
    """The defaults describe a session that has not started."""

    state: SessionState = field(default_factory=SessionState)
    features_json: bytes | None = None
    trainer_tensors: Tensors = field(default_factory=dict)
    curve: Mapping[str, Float64Array] = field(default_factory=dict)
    probes: ProbeState = field(default_factory=ProbeState)


def serialize_checkpoint(checkpoint: Checkpoint) -> bytes:
    probe_tensors = {
        **checkpoint.probes.trainer_tensors,
        "losses": np.array(checkpoint.probes.losses, np.float64),
    }
    tensors = {
        "state": np.frombuffer(checkpoint.state.model_dump_json().encode(), np.uint8),
        **checkpoint.trainer_tensors,
        **{_CURVE_PREFIX + name: column for name, column in checkpoint.curve.items()},
        **{_PROBE_PREFIX + key: tensor for key, tensor in probe_tensors.items()},
    }
    if checkpoint.features_json is not None:
        tensors["features"] = np.frombuffer(checkpoint.features_json, np.uint8)
    # safetensors ignores strides, and the trainer's scalars are views into record arrays.
    return safetensors.numpy.save({key: np.ascontiguousarray(tensors[key]) for key in tensors})


def deserialize_checkpoint(data: bytes) -> Checkpoint:
    """Raises `unsupported_checkpoint` if the format or the weight layout has another version."""
    tensors = safetensors.numpy.load(data)
    state_json = tensors.pop("state").tobytes()
    _check_versions(state_json)
    features = tensors.pop("features", None)
    curve = _pop_prefixed_tensors(tensors, _CURVE_PREFIX)
    probe_tensors = _pop_prefixed_tensors(tensors, _PROBE_PREFIX)
    probe_losses = probe_tensors.pop("losses", np.empty(0))
    return Checkpoint(
        state=SessionState.model_validate_json(state_json),
        features_json=None if features is None else features.tobytes(),
        trainer_tensors=tensors,
        curve=curve,
        probes=ProbeState(probe_losses.tolist(), probe_tensors),
    )


def _check_versions(state_json: bytes) -> None:
    """Runs before schema validation, because another version may have other fields."""
    state = json.loads(state_json)
    supported_versions = {"format": FORMAT_VERSION, "weight_layout": WEIGHT_LAYOUT_VERSION}
    for key, supported_version in supported_versions.items():
        version = state.get(key, _UNRECORDED_VERSION)
        if version != supported_version:
            raise InvalidInputError(
                "unsupported_checkpoint",
                f"The job's checkpoint has {key} version {version}, but this worker supports only "
                f"version {supported_version}. Run one version of Talweg on all workers, and "
                "submit the job again.",
            )


def _pop_prefixed_tensors(tensors: dict[str, NDArray[Any]], prefix: str) -> dict[str, NDArray[Any]]:
    keys = [key for key in tensors if key.startswith(prefix)]
    return {key.removeprefix(prefix): tensors.pop(key) for key in keys}
