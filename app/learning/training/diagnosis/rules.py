"""Pure rules that map a run and the losses of its probes to a verdict.

A probe is an additional training run that resolves an ambiguous curve. Rules look up the probes
that they need, so the next probe to run is the first lookup that misses. Checkpoints store probe
losses by position, so the order of the lookups is part of the stored format.
"""

import math
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from app.learning.schemas.results import Verdict
from app.learning.training.diagnosis import thresholds
from app.learning.training.diagnosis.run_summary import RunSummary

Symptom = Literal[
    "better_probe",
    "noisy_plateau",
    "inactive_units",
    "slow_descent",
    "faster_descent",
    "validation_loss_increase",
    "decreasing_loss",
    "plateau",
    "interrupted",
]

# The rates to probe when nothing was learned, in decades from the typical learning rate.
_FAILURE_PROBE_EXPONENTS = (0, -1, 1)
_UNSCALED_FAILURE_PROBE_EXPONENTS = (*_FAILURE_PROBE_EXPONENTS, -3, 2, -5, -7)


class Probe(NamedTuple):
    """An additional training run on the job's rows.

    From the initial weights, `full_rerun` repeats the job and `short_rerun` a fraction of it.
    From the saved model, `fine_tune` measures the remaining improvement, and `anneal` measures
    how much of the loss is due to gradient noise.
    """

    learning_rate: float
    kind: Literal["full_rerun", "short_rerun", "fine_tune", "anneal"]


class Finding(NamedTuple):
    verdict: Verdict
    symptom: Symptom
    probe: Probe | None = None
    """The probe that supports the verdict."""


ProbeLosses = Mapping[Probe, float]
"""The best loss of each finished probe; infinity if it diverged."""
LossLookup = Callable[[Probe], float]
"""Returns a probe's best loss, or NaN if it has not run, which makes every comparison false."""
Rule = Callable[[RunSummary, LossLookup], Finding | None]


def classify_run(run: RunSummary, probe_losses: ProbeLosses) -> Finding:
    return _apply_rules(run, lambda probe: probe_losses.get(probe, math.nan))


def find_next_probe(run: RunSummary, probe_losses: ProbeLosses) -> Probe | None:
    """Return the first probe that the rules look up and that is not in `probe_losses`."""
    requested_probes: list[Probe] = []

    def get_loss(probe: Probe) -> float:
        requested_probes.append(probe)
        return probe_losses.get(probe, math.nan)

    _apply_rules(run, get_loss)
    return next((probe for probe in requested_probes if probe not in probe_losses), None)


def _apply_rules(run: RunSummary, get_loss: LossLookup) -> Finding:
    if not run.is_better_than_baseline(run.model_loss):
        return _classify_failure(run, get_loss)
    for rule in _select_rules(run):
        if finding := rule(run, get_loss):
            return finding
    if _is_interrupted(run):
        return Finding("still_improving", "interrupted")
    return Finding("healthy", "plateau")


def _is_interrupted(run: RunSummary) -> bool:
    """Whether the run stopped too early to be called healthy. Such a run has no probes."""
    if run.stopped_by == "max_seconds":
        return run.last_half_decrease > thresholds.SLOW_DECREASE
    return run.stopped_by == "cancel"


def _select_rules(run: RunSummary) -> list[Rule]:
    """Return the rules for a run that is better than the baseline, by descending priority."""
    if run.compute_improvement(run.min_loss) <= thresholds.SIGNIFICANT_IMPROVEMENT:
        return [_detect_overfitting]  # no other run can be significantly better
    if run.is_learning_rate_tuned:
        return [_detect_overfitting, _detect_undertraining]
    if run.is_cheap_to_rerun:
        return [
            _detect_extreme_rate,
            _detect_wrong_rate_by_reruns,
            _detect_overfitting,
            _detect_undertraining,
        ]
    return [
        _detect_extreme_rate,
        _detect_high_rate,
        _detect_overfitting,
        _detect_low_rate,
        _detect_slow_convergence,
        _detect_undertraining,
    ]


def _classify_failure(run: RunSummary, get_loss: LossLookup) -> Finding:
    """Attribute a loss at the baseline to the data only if no other learning rate improves it."""
    first_loss, last_loss = run.training_losses[0], run.training_losses[-1]
    has_memorized_rows = (
        last_loss < thresholds.FITTED_TRAINING_LOSS_RATIO * first_loss
        and run.validation_loss_increase > thresholds.OVERFITTING_INCREASE
    )
    if run.is_learning_rate_tuned and has_memorized_rows and not run.has_unscaled_inputs:
        return Finding("no_better_than_baseline", "validation_loss_increase")
    exponents = (
        _UNSCALED_FAILURE_PROBE_EXPONENTS if run.has_unscaled_inputs else _FAILURE_PROBE_EXPONENTS
    )
    for exponent in exponents:
        learning_rate = run.typical_learning_rate * 10.0**exponent
        probe = Probe(learning_rate, "full_rerun" if run.is_cheap_to_rerun else "short_rerun")
        loss = get_loss(probe)
        if math.isnan(loss):
            return _classify_failure_without_probes(run)
        if run.is_better_than_baseline(loss):
            return _create_wrong_rate_finding(run, probe)
    return Finding("no_better_than_baseline", "plateau")


def _classify_failure_without_probes(run: RunSummary) -> Finding:
    if run.log_learning_rate_ratio > thresholds.VERY_HIGH_LOG_RATIO:
        return Finding("rate_too_high", "plateau")
    if run.log_learning_rate_ratio < thresholds.VERY_LOW_LOG_RATIO:
        return Finding("rate_too_low", "slow_descent")
    if run.last_half_decrease > thresholds.SLOW_DECREASE:
        return Finding("still_improving", "decreasing_loss")
    return Finding("no_better_than_baseline", "plateau")


def _detect_overfitting(run: RunSummary, get_loss: LossLookup) -> Finding | None:
    max_increase = thresholds.OVERFITTING_INCREASE
    if run.is_learning_rate_tuned:
        max_increase = thresholds.TUNED_OVERFITTING_INCREASE
    if run.validation_loss_increase > max_increase:
        return Finding("overfitting", "validation_loss_increase")
    return None


def _detect_undertraining(run: RunSummary, get_loss: LossLookup) -> Finding | None:
    decrease = run.last_quarter_decrease
    conclusive_decrease = thresholds.STEEP_DECREASE * (1 if run.is_learning_rate_tuned else 2)
    if decrease > conclusive_decrease and run.noise_level < thresholds.HIGH_NOISE:
        return Finding("still_improving", "decreasing_loss")
    is_converged = decrease < thresholds.MODERATE_DECREASE or run.is_learning_rate_tuned
    if is_converged and not run.has_short_schedule:
        return None
    # A loss can decrease until the last epoch and still have converged, so train further.
    probe = Probe(run.learning_rate, "fine_tune")
    if run.compute_improvement(get_loss(probe)) <= thresholds.SIGNIFICANT_IMPROVEMENT:
        return None
    return Finding("still_improving", "decreasing_loss", probe)


def _detect_extreme_rate(run: RunSummary, get_loss: LossLookup) -> Finding | None:
    has_inactive_layer = run.inactive_unit_fraction > thresholds.MAX_INACTIVE_UNIT_FRACTION
    if run.log_learning_rate_ratio > thresholds.HIGH_LOG_RATIO and has_inactive_layer:
        return Finding("rate_too_high", "inactive_units")
    if run.log_learning_rate_ratio > thresholds.VERY_LOW_LOG_RATIO:
        return None
    is_descending_smoothly = (
        run.last_quarter_decrease > thresholds.STEEP_DECREASE
        and run.noise_level < thresholds.HIGH_NOISE
    )
    if is_descending_smoothly and not run.has_unscaled_inputs:
        return Finding("rate_too_low", "slow_descent")
    return _compare_with_probe(run, get_loss, Probe(run.typical_learning_rate, "short_rerun"))


def _detect_wrong_rate_by_reruns(run: RunSummary, get_loss: LossLookup) -> Finding | None:
    if run.log_learning_rate_ratio > thresholds.VERY_HIGH_LOG_RATIO:
        factors = (0.3, 0.1)
    elif run.log_learning_rate_ratio < thresholds.LOW_LOG_RATIO:
        factors = (10, 3)
    else:
        factors = (0.3, 3)
    probes = [Probe(run.learning_rate * factor, "full_rerun") for factor in factors]
    return _compare_with_probe(run, get_loss, min(probes, key=get_loss))


def _detect_high_rate(run: RunSummary, get_loss: LossLookup) -> Finding | None:
    log_ratio = run.log_learning_rate_ratio
    if log_ratio < thresholds.SLIGHTLY_LOW_LOG_RATIO and not run.has_unscaled_inputs:
        return None
    annealing_probe = Probe(run.learning_rate * 0.3, "anneal")
    does_annealing_help = (
        run.noise_level > thresholds.HIGH_NOISE
        and run.compute_improvement(get_loss(annealing_probe)) > thresholds.SIGNIFICANT_IMPROVEMENT
    )
    # In a steep descent any further training helps, so annealing must outperform the same rate.
    if does_annealing_help and (
        run.last_quarter_decrease < thresholds.STEEP_DECREASE
        or get_loss(annealing_probe) < get_loss(Probe(run.learning_rate, "fine_tune"))
    ):
        return Finding("rate_too_high", "noisy_plateau", annealing_probe)
    if log_ratio > thresholds.HIGH_LOG_RATIO or run.noise_level > thresholds.MODERATE_NOISE:
        lower_rate = min(run.learning_rate / 10, run.typical_learning_rate)
        return _compare_with_probe(run, get_loss, Probe(lower_rate, "short_rerun"))
    return None


def _detect_low_rate(run: RunSummary, get_loss: LossLookup) -> Finding | None:
    log_ratio = run.log_learning_rate_ratio
    if log_ratio > thresholds.VERY_HIGH_LOG_RATIO:
        return None
    if run.last_half_decrease < thresholds.SLOW_DECREASE:
        return None
    factor = 10 if log_ratio < thresholds.LOW_LOG_RATIO else 3
    probe = Probe(run.learning_rate * factor, "fine_tune")
    min_improvement = thresholds.SIGNIFICANT_IMPROVEMENT
    if (
        log_ratio < thresholds.SLIGHTLY_LOW_LOG_RATIO
        and run.last_quarter_decrease > thresholds.MODERATE_DECREASE
    ):
        min_improvement = thresholds.WEAK_IMPROVEMENT
    if run.compute_improvement(get_loss(probe)) > min_improvement:
        return Finding("rate_too_low", "faster_descent", probe)
    return None


def _detect_slow_convergence(run: RunSummary, get_loss: LossLookup) -> Finding | None:
    """In a slow descent no short probe improves much, so compare a higher rate with the job's."""
    log_ratio = run.log_learning_rate_ratio
    if log_ratio > thresholds.HIGH_LOG_RATIO:
        return None
    if run.last_half_decrease < thresholds.MINIMAL_DECREASE:
        return None
    factors = (10, 3) if log_ratio < thresholds.SLIGHTLY_LOW_LOG_RATIO else (10,)
    for factor in factors:
        probe = Probe(run.learning_rate * factor, "fine_tune")
        improvement = run.compute_improvement(get_loss(probe))
        if improvement > thresholds.MARGINAL_IMPROVEMENT:
            control_loss = get_loss(Probe(run.learning_rate, "fine_tune"))
            advantage = improvement - run.compute_improvement(control_loss)
            if advantage > thresholds.MARGINAL_IMPROVEMENT:
                return Finding("rate_too_low", "faster_descent", probe)
        if improvement > 0:  # this rate is not too high, so a smaller factor would be no better
            break
    return None


def _compare_with_probe(run: RunSummary, get_loss: LossLookup, probe: Probe) -> Finding | None:
    if run.compute_improvement(get_loss(probe)) > thresholds.SIGNIFICANT_IMPROVEMENT:
        return _create_wrong_rate_finding(run, probe)
    return None


def _create_wrong_rate_finding(run: RunSummary, better_probe: Probe) -> Finding:
    if better_probe.learning_rate > thresholds.HIGHER_LEARNING_RATE_FACTOR * run.learning_rate:
        return Finding("rate_too_low", "better_probe", better_probe)
    return Finding("rate_too_high", "better_probe", better_probe)
