"""The sentences that explain a verdict. Their readers need not be ML experts."""

import math

from app.formatting import format_count
from app.learning.training.diagnosis.context import DiagnosisContext
from app.learning.training.diagnosis.rules import Finding
from app.learning.training.diagnosis.run_summary import RunSummary


def describe_divergence(context: DiagnosisContext) -> str:
    return (
        f"Training diverged: the loss grew without bound in epoch {context.diverged_at:,}, at a "
        f"learning rate of {context.learning_rate:g}. Use a lower learning rate, such as "
        f"{context.learning_rate / 1000:g}."
    )


def describe_finding(finding: Finding, context: DiagnosisContext) -> str:
    """Explain the `finding` of a job that did not diverge."""
    run, result = context.run_summary, context.result
    assert run is not None and result is not None
    model_loss = _format_loss(run.model_loss)
    outcome = f"{result.scored_on} loss reached {model_loss}"
    probe_loss = context.probe_losses.get(finding.probe, math.nan) if finding.probe else math.nan
    match finding.verdict:
        case "rate_too_high" | "rate_too_low":
            evidence = _describe_wrong_rate(finding, run, probe_loss)
            return f"At a learning rate of {run.learning_rate:g} the {outcome}{evidence}."
        case "overfitting":
            return (
                f"The validation loss was lowest in epoch {result.best_epoch:,}, at {model_loss}, "
                f"and rose to {_format_loss(run.monitored_losses[-1])} while the training loss "
                f"fell to {_format_loss(run.training_losses[-1])}: the network is overfitting "
                "(memorizing its training rows). The best epoch's model was saved."
            )
        case "still_improving" if finding.symptom == "interrupted":
            return (
                f"The {outcome}, but the job was stopped after {result.epochs_run:,} of "
                f"{format_count(context.spec.epochs, 'epoch')}, so it may not have converged."
            )
        case "still_improving":
            return f"The {outcome}{_describe_recent_decrease(run, probe_loss)}."
        case "no_better_than_baseline":
            evidence = _describe_failure(finding, run, context)
            return f"The {outcome}, not clearly below {_describe_baseline(run)}{evidence}."
        case _:
            caveat = "" if context.spec.validation else " There were no validation rows to test on."
            return (
                f"The {outcome}, against {_describe_baseline(run)}. Nothing indicates a wrong "
                f"learning rate or too few epochs.{caveat}"
            )


def _describe_wrong_rate(finding: Finding, run: RunSummary, probe_loss: float) -> str:
    probe_rate = finding.probe.learning_rate if finding.probe else math.nan
    typical_rate = f"a typical learning rate is {run.typical_learning_rate:g}"
    match finding.symptom:
        case "better_probe":
            return f", but a trial at {probe_rate:g} reached {_format_loss(probe_loss)}"
        case "noisy_plateau":
            return (
                " and fluctuated on a plateau; brief further training at a lower learning rate "
                f"reduced it to {_format_loss(probe_loss)}"
            )
        case "inactive_units":
            return f", and {run.inactive_unit_fraction:.0%} of one layer's units stopped learning"
        case "slow_descent":
            return f" and was decreasing slowly and steadily; {typical_rate}"
        case "faster_descent":
            return (
                f" and was still decreasing; brief further training at {probe_rate:g} reduced it "
                f"to {_format_loss(probe_loss)}"
            )
        case _:
            return f", no better than {_describe_baseline(run)}; {typical_rate}"


def _describe_recent_decrease(run: RunSummary, probe_loss: float) -> str:
    if math.isfinite(probe_loss):
        return (
            " and was still decreasing: brief further training reduced it to "
            f"{_format_loss(probe_loss)}"
        )
    if len(run.monitored_losses) < 2:
        return ", and training ended before it could converge"
    decrease = run.last_quarter_decrease * run.loss_scale
    return f" and decreased by {_format_loss(decrease)} in the last quarter of the epochs"


def _describe_failure(finding: Finding, run: RunSummary, context: DiagnosisContext) -> str:
    if context.outlier_count:
        return (
            f": most of it comes from {format_count(context.outlier_count, 'outlier')} (rows with "
            "an extreme target), which can hide a pattern in the other rows"
        )
    conclusion = "these columns do not appear to predict the target"
    if finding.symptom == "validation_loss_increase":
        training_loss = _format_loss(run.training_losses[-1])
        return f", although the training loss fell to {training_loss}: {conclusion}"
    if rates := [probe.learning_rate for probe in context.probe_losses]:
        return (
            f", and trials at learning rates from {min(rates):g} to {max(rates):g} were no "
            f"better: with this network, {conclusion}"
        )
    return ", and no other learning rate was tried"


def _describe_baseline(run: RunSummary) -> str:
    return f"the baseline of {_format_loss(run.baseline_loss)} (one prediction for all rows)"


def _format_loss(loss: float) -> str:
    return f"{loss:,.0f}" if 1e3 <= abs(loss) < 1e15 else f"{loss:.4g}"
