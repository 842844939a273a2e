"""The diagnosis rules, on synthetic curves and stubbed probes."""

import math
from typing import NamedTuple

import numpy as np
import pytest

from app.learning.training.diagnosis.rules import classify_run, find_next_probe
from app.learning.training.diagnosis.run_summary import RunSummary

EPOCH_FRACTIONS = np.linspace(0, 1, 40)
CONVERGED_CURVE = 0.4 + 0.6 * np.exp(-20 * EPOCH_FRACTIONS)
LINEAR_CURVE = 1 - 0.6 * EPOCH_FRACTIONS
NOISY_CURVE = CONVERGED_CURVE + 0.08 * (np.arange(40) % 2)
CONSTANT_CURVE = np.ones(40)


class RuleOutcome(NamedTuple):
    verdict: str
    probe_count: int


def summarize_curve(losses, learning_rate=0.01, training_losses=None, offset=0.0, **overrides):
    """Before `offset` is added to all losses, the baseline is 1 and the minimum is 0."""
    defaults = {
        "is_learning_rate_tuned": False,
        "has_unscaled_inputs": False,
        "is_cheap_to_rerun": False,
        "inactive_unit_fraction": 0.0,
    }
    return RunSummary(
        training_losses=(losses if training_losses is None else training_losses) + offset,
        monitored_losses=losses + offset,
        model_loss=losses.min() + offset,
        baseline_loss=1 + offset,
        min_loss=offset,
        scored_row_count=500,
        learning_rate=learning_rate,
        typical_learning_rate=0.01,
        **defaults | overrides,
    )


def apply_rules(run, run_probe=lambda probe: math.inf):
    probe_losses = {}
    while probe := find_next_probe(run, probe_losses):
        probe_losses[probe] = run_probe(probe)
    return RuleOutcome(classify_run(run, probe_losses).verdict, len(probe_losses))


def stub_probes(kind, loss):
    """Probes of `kind` reach `loss`, and all others diverge."""
    return lambda probe: loss if probe.kind == kind else math.inf


def test_converged_curve_at_typical_rate_needs_no_probe():
    assert apply_rules(summarize_curve(CONVERGED_CURVE)) == ("healthy", 0)


@pytest.mark.parametrize("learning_rate", [1e-6, 0.01, 10])
def test_near_minimal_loss_needs_no_probe_at_any_rate(learning_rate):
    run = summarize_curve(np.exp(-8 * EPOCH_FRACTIONS), learning_rate, offset=-3.0)
    assert apply_rules(run) == ("healthy", 0)


def test_noisy_plateau_is_rate_too_high_only_if_annealing_reduces_loss():
    run = summarize_curve(NOISY_CURVE, 0.03)
    assert apply_rules(run, stub_probes("anneal", 0.3)).verdict == "rate_too_high"
    assert apply_rules(run, stub_probes("anneal", 0.4)).verdict == "healthy"


def test_linear_descent_is_rate_too_low_only_if_higher_rate_reduces_loss():
    def run_probe_unstable_at_other_rates(probe):
        return 0.2 if probe.learning_rate == 0.01 else 9

    run = summarize_curve(LINEAR_CURVE)
    assert apply_rules(run, stub_probes("fine_tune", 0.2)).verdict == "rate_too_low"
    assert apply_rules(run, run_probe_unstable_at_other_rates).verdict == "still_improving"


def test_linear_descent_at_very_low_rate_needs_no_probe():
    assert apply_rules(summarize_curve(LINEAR_CURVE, 1e-5)) == ("rate_too_low", 0)


def test_slow_descent_is_rate_too_low_only_if_higher_rate_outperforms_same_rate():
    def run_probe_favoring_higher_rates(probe):
        return 0.478 if probe.learning_rate > 0.01 else 0.49

    run = summarize_curve(0.5 - 0.01 * EPOCH_FRACTIONS, 0.003)
    assert apply_rules(run, run_probe_favoring_higher_rates).verdict == "rate_too_low"
    assert apply_rules(run, lambda probe: 0.478).verdict == "healthy"


@pytest.mark.parametrize(
    ("learning_rate", "verdict"), [(1e-9, "rate_too_low"), (100, "rate_too_high")]
)
def test_constant_curve_is_attributed_to_data_only_if_no_rate_learns(learning_rate, verdict):
    run = summarize_curve(CONSTANT_CURVE, learning_rate)
    assert apply_rules(run, stub_probes("short_rerun", 0.5)).verdict == verdict
    assert apply_rules(run, stub_probes("short_rerun", 0.995)).verdict == "no_better_than_baseline"
    assert classify_run(run, {}).verdict == verdict


@pytest.mark.parametrize(
    ("better_rate", "verdict"), [(0.003, "rate_too_high"), (0.03, "rate_too_low")]
)
def test_cheap_job_is_diagnosed_by_full_reruns(better_rate, verdict):
    def run_probe(probe):
        return 0.3 if probe == (pytest.approx(better_rate), "full_rerun") else 0.4

    run = summarize_curve(CONVERGED_CURVE, is_cheap_to_rerun=True)
    assert apply_rules(run, run_probe) == (verdict, 2)


def test_rising_validation_loss_is_overfitting_only_if_training_loss_decreases():
    rising_curve = CONVERGED_CURVE + 0.3 * EPOCH_FRACTIONS
    overfitted_run = summarize_curve(rising_curve, training_losses=LINEAR_CURVE)
    assert apply_rules(overfitted_run).verdict == "overfitting"
    unstable_run = summarize_curve(rising_curve, training_losses=rising_curve)
    assert apply_rules(unstable_run).verdict != "overfitting"


def test_tuned_rate_is_not_probed_if_loss_is_below_baseline():
    run = summarize_curve(NOISY_CURVE, 0.03, is_learning_rate_tuned=True)
    assert apply_rules(run, lambda probe: 0.1) == ("healthy", 0)


@pytest.mark.parametrize("seed", range(50))
def test_verdict_is_invariant_to_loss_offset(seed):
    rng = np.random.default_rng(seed)
    curve = rng.uniform(0.5, 1.5) * np.exp(rng.normal(-0.02, 0.05, 1 + seed % 25).cumsum())
    learning_rate, probe_loss = 10 ** rng.uniform(-6, 2), rng.uniform(0.2, 1.2)
    outcome = apply_rules(summarize_curve(curve, learning_rate), lambda probe: probe_loss)
    offset_run = summarize_curve(curve, learning_rate, offset=-50)
    assert apply_rules(offset_run, lambda probe: probe_loss - 50) == outcome
    assert outcome.probe_count <= 4


@pytest.mark.parametrize("curve", [CONVERGED_CURVE, np.exp(-8 * EPOCH_FRACTIONS)])
def test_cancelled_run_is_never_healthy(curve):
    assert classify_run(summarize_curve(curve), {}).verdict == "healthy"
    run = summarize_curve(curve, stopped_by="cancel")
    assert classify_run(run, {}).verdict == "still_improving"


def test_run_at_time_limit_is_healthy_only_after_plateau():
    fields = {"stopped_by": "max_seconds", "is_learning_rate_tuned": True}
    assert classify_run(summarize_curve(CONVERGED_CURVE, **fields), {}).verdict == "healthy"
    run = summarize_curve(0.4 + 0.6 * np.exp(-5 * EPOCH_FRACTIONS), **fields)
    assert classify_run(run, {}).verdict == "still_improving"


def test_short_schedule_is_healthy_only_if_further_training_does_not_help():
    run = summarize_curve(CONVERGED_CURVE, is_learning_rate_tuned=True, has_short_schedule=True)
    assert apply_rules(run, stub_probes("fine_tune", 0.3)) == ("still_improving", 1)
    assert apply_rules(run, stub_probes("fine_tune", 0.4)) == ("healthy", 1)
