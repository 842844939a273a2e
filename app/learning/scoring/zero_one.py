"""The zero-one loss of predicted class labels. It has no gradient, so it is not in `core`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.core.arrays import Float64Array, Int64Array
from app.core.losses import Loss, Objective
from app.core.losses.codes import LINEAR
from app.core.losses.dispatch import LossFunction
from app.core.losses.objective import Baseline
from app.core.metrics import MetricInputs

ZERO_ONE = Loss(
    name="zero_one",
    code=-1,
    summary="The error rate of predicted class labels, for predictions that have no probabilities.",
    formula="0 if p = y, else 1",
    output=None,
    labels="indices",
    aliases=("zero_one_loss", "error_rate"),
)


class _ZeroOneFunction(LossFunction):
    def compute_losses(
        self,
        y: Float64Array,
        outputs: Float64Array,
        output_code: int = LINEAR,
        gradient: Float64Array | None = None,
    ) -> Float64Array:
        losses: Float64Array = (y[:, 0] != outputs[:, 0]).astype(np.float64)
        return losses


class ZeroOneObjective(Objective):
    """`y` and the outputs are both class indices, [rows, 1]."""

    def __init__(self) -> None:
        self.loss = ZERO_ONE
        self.params = {}
        self.output = "linear"
        self.loss_code = ZERO_ONE.code
        self.output_code = LINEAR
        self.packed_params = np.zeros(0)
        self.loss_function = _ZeroOneFunction(self.loss_code, self.packed_params)

    def compute_baseline(
        self, y: Float64Array, weights: Float64Array | None = None, output_count: int | None = None
    ) -> Baseline:
        """Predict the class with the most weight."""
        totals = np.bincount(y[:, 0].astype(np.intp), weights)
        return Baseline(np.array([totals.argmax()], float), float(1 - totals.max() / totals.sum()))


@dataclass
class HardLabelInputs(MetricInputs):
    """`outputs` holds class indices. In a binary task these are also valid probabilities."""

    label_count: int = 2

    @property
    def class_count(self) -> int:
        return self.label_count

    @cached_property
    def predicted_class(self) -> Int64Array:
        return self.outputs[:, :, 0].astype(np.int64)
