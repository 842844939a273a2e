"""The statistics of a training run that the diagnosis rules test."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.core.arrays import Float64Array
from app.learning.schemas.results import StoppedBy
from app.learning.training.diagnosis import thresholds

_SMOOTHING_SEGMENT_COUNT = 10


@dataclass(frozen=True)
class RunSummary:
    """A finished run that did not diverge. An excess loss is a loss minus `min_loss`."""

    training_losses: Float64Array
    """[epochs]"""
    monitored_losses: Float64Array
    """[epochs] validation losses, or the training losses if there is no validation."""
    model_loss: float
    """The loss of the saved model."""
    baseline_loss: float
    min_loss: float
    """The loss of perfect predictions."""
    scored_row_count: int
    learning_rate: float
    typical_learning_rate: float
    """The optimizer's entry in TYPICAL_LEARNING_RATES."""
    is_learning_rate_tuned: bool
    """Whether the rate is a default or a search result. It is then probed only on failure."""
    has_unscaled_inputs: bool
    """With raw inputs, the best learning rate may be far from the typical one."""
    is_cheap_to_rerun: bool
    """Whether a few full reruns add no noticeable latency."""
    inactive_unit_fraction: float
    """The largest fraction of dead or of saturated units in any hidden layer."""
    stopped_by: StoppedBy = "epochs"
    has_short_schedule: bool = False
    """Whether the learning rate decays within fewer epochs than the default. The decay flattens
    the curve, even if the loss is far from converged."""

    @property
    def log_learning_rate_ratio(self) -> float:
        """log10(learning_rate / typical_learning_rate)."""
        return math.log10(self.learning_rate) - math.log10(self.typical_learning_rate)

    @property
    def loss_scale(self) -> float:
        """The unit of changes in the loss: the model's excess loss.

        It is at least a tenth of the baseline's, because near `min_loss` even a large relative
        change is negligible.
        """
        model_excess = self.model_loss - self.min_loss
        baseline_excess = self.baseline_loss - self.min_loss
        return max(model_excess, baseline_excess / 10) or 1.0

    @cached_property
    def last_half_decrease(self) -> float:
        return self._compute_recent_decrease(1 / 2)

    @cached_property
    def last_quarter_decrease(self) -> float:
        return self._compute_recent_decrease(1 / 4)

    @cached_property
    def noise_level(self) -> float:
        """The median absolute second difference of the curve's second half, in `loss_scale`."""
        second_half = self.monitored_losses[len(self.monitored_losses) // 2 :]
        differences = np.abs(np.diff(second_half, 2))
        return float(np.median(differences)) / self.loss_scale if len(differences) else 0.0

    @cached_property
    def validation_loss_increase(self) -> float:
        """The increase of the smoothed validation loss while the training loss decreased.

        It is a fraction of the final excess loss, or of `loss_scale` if that is larger.
        """
        training = _smooth_curve(self.training_losses)
        validation = _smooth_curve(self.monitored_losses)
        final_loss = validation[-1]
        lowest_loss = validation[training > training[-1]].min(initial=final_loss)
        return float((final_loss - lowest_loss) / max(final_loss - self.min_loss, self.loss_scale))

    def compute_improvement(self, loss: float) -> float:
        """Return how far `loss` is below `model_loss`, in `loss_scale`."""
        return (self.model_loss - loss) / self.loss_scale

    def is_better_than_baseline(self, loss: float) -> bool:
        """Require a margin for sampling noise, which shrinks as the row count grows."""
        margin = thresholds.BASELINE_MARGIN_ROWS / self.scored_row_count
        margin = min(max(margin, thresholds.MIN_BASELINE_MARGIN), thresholds.MAX_BASELINE_MARGIN)
        return self.baseline_loss - loss > margin * (self.baseline_loss - self.min_loss)

    def _compute_recent_decrease(self, epoch_fraction: float) -> float:
        """Return the decrease of the best loss in the last `epoch_fraction`, in `loss_scale`.

        It is infinite for a single epoch, which cannot show convergence.
        """
        losses = self.monitored_losses
        if len(losses) < 2:
            return math.inf
        start = max(int(len(losses) * (1 - epoch_fraction)), 1)
        return float(losses[:start].min() - losses.min()) / self.loss_scale


def _smooth_curve(losses: Float64Array) -> Float64Array:
    """Return the medians of up to ten consecutive segments of `losses`."""
    segments = np.array_split(losses, min(_SMOOTHING_SEGMENT_COUNT, len(losses)))
    return np.array([np.median(segment) for segment in segments])
