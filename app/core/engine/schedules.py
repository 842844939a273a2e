"""Learning-rate schedules, as multipliers of the base learning rate."""

import math
from dataclasses import dataclass

import numpy as np

from app.core.arrays import Float64Array
from app.core.jit import inlined, subroutine

CONSTANT, STEP, EXPONENTIAL, COSINE, ONE_CYCLE, PLATEAU = range(6)


@dataclass(frozen=True)
class Schedule:
    name: str
    code: int
    defaults: dict[str, float]

    def pack_params(self, params: dict[str, float]) -> Float64Array:
        """Return the parameter values in the order of `defaults`."""
        return np.array(
            [params.get(name, default) for name, default in self.defaults.items()], np.float64
        )


SCHEDULES = {
    schedule.name: schedule
    for schedule in (
        Schedule("constant", CONSTANT, {}),
        Schedule("step", STEP, {"factor": 0.5, "every": 10}),
        Schedule("exponential", EXPONENTIAL, {"factor": 0.95}),
        Schedule("cosine", COSINE, {"final_fraction": 0.0}),
        Schedule(
            "one_cycle",
            ONE_CYCLE,
            {"rise_fraction": 0.3, "start_fraction": 0.04, "final_fraction": 4e-6},
        ),
        Schedule("plateau", PLATEAU, {"factor": 0.5, "patience": 5, "final_fraction": 0.0}),
    )
}


@inlined
def _interpolate_cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


@subroutine
def compute_rate_multiplier(
    code: int,
    params: Float64Array,
    update_index: int,
    updates_per_epoch: int,
    epoch_count: int,
    warmup_epochs: float,
    reduction_count: int,
) -> float:
    """Return the multiplier at `update_index` (from 0). The schedule starts after the warmup."""
    warmup_updates = int(warmup_epochs * updates_per_epoch + 0.5)
    if update_index < warmup_updates:
        return (update_index + 1) / warmup_updates
    update_index -= warmup_updates
    update_count = epoch_count * updates_per_epoch - warmup_updates
    if code == STEP:
        factor, every = params[0], params[1]
        return float(factor ** (update_index // updates_per_epoch // every))
    if code == EXPONENTIAL:
        return float(params[0] ** (update_index // updates_per_epoch))
    if code == COSINE:
        return _interpolate_cosine(1.0, params[0], update_index / update_count)
    if code == ONE_CYCLE:
        rise_fraction, start_fraction, final_fraction = params[0], params[1], params[2]
        peak_index = max(rise_fraction * update_count - 1, 0.0)
        if update_index < peak_index:
            return _interpolate_cosine(start_fraction, 1.0, update_index / peak_index)
        progress = (update_index - peak_index) / max(update_count - 1 - peak_index, 1.0)
        return _interpolate_cosine(1.0, final_fraction, progress)
    if code == PLATEAU:
        factor, final_fraction = params[0], params[2]
        return float(max(factor**reduction_count, final_fraction))
    return 1.0


@inlined
def should_reduce_rate(code: int, params: Float64Array, epochs_without_improvement: int) -> bool:
    return bool(code == PLATEAU and epochs_without_improvement >= params[1])
