"""The thresholds of the diagnosis rules, tuned with `python -m benchmarks.diagnosis --tuning`."""

# Improvement of a probe over the job's loss. Unit: fraction of `RunSummary.loss_scale`.
SIGNIFICANT_IMPROVEMENT = 0.06
WEAK_IMPROVEMENT = 0.03  # suffices if the curve and the learning rate support the same verdict
MARGINAL_IMPROVEMENT = 0.02  # of a higher learning rate over the same one, from the same weights

# Decrease of the loss over the last half of the epochs. Unit: fraction of `loss_scale`.
MINIMAL_DECREASE = 0.003
SLOW_DECREASE = 0.01

# Decrease of the loss over the last quarter of the epochs. Unit: fraction of `loss_scale`.
MODERATE_DECREASE = 0.03
STEEP_DECREASE = 0.12

# Levels of `RunSummary.noise_level`. Unit: fraction of `loss_scale`.
MODERATE_NOISE = 0.01
HIGH_NOISE = 0.04

# Levels of `RunSummary.validation_loss_increase`. Unit: fraction of the final excess loss.
OVERFITTING_INCREASE = 0.08
# Talweg's defaults train past the best epoch by design, and restore its weights.
TUNED_OVERFITTING_INCREASE = 2.5 * OVERFITTING_INCREASE

# Below this, the network has fitted its training rows. Unit: last training loss / first.
FITTED_TRAINING_LOSS_RATIO = 0.9

# Unit: fraction of the units of one hidden layer that are dead or saturated.
MAX_INACTIVE_UNIT_FRACTION = 0.95

# Levels of `RunSummary.log_learning_rate_ratio`. Unit: decades (log10) from the typical rate.
VERY_LOW_LOG_RATIO = -1.25
LOW_LOG_RATIO = -0.75
SLIGHTLY_LOW_LOG_RATIO = -0.25
HIGH_LOG_RATIO = 0.25
VERY_HIGH_LOG_RATIO = 1.25

# A better probe above this shows that the rate is too low. Unit: the probe's rate / the job's.
HIGHER_LEARNING_RATE_FACTOR = 1.5

# The margin by which a loss must be below the baseline is BASELINE_MARGIN_ROWS / scored rows,
# within these bounds. Unit: fraction of the baseline's excess loss.
BASELINE_MARGIN_ROWS = 20
MIN_BASELINE_MARGIN = 0.005
MAX_BASELINE_MARGIN = 0.02
