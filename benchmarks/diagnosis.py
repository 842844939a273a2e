"""The accuracy of the diagnosis, against a ground truth from learning rate sweeps.

A run's expected verdict is the first of these whose condition holds:

    diverged                 the run diverged
    no_better_than_baseline  no rate of the sweep improves on the baseline by half the margin
    rate_too_high, _too_low  the sweep's best rate is lower, or higher, and improves by the margin
    overfitting              some tenth of the epochs has a higher training loss than the last
                             tenth, and a validation loss that is lower by the margin
    still_improving          three times as many epochs improve the loss by the margin
    healthy                  otherwise

A run is unambiguous if margins of 5% and 10% give the same expected verdict.
"""

import math
from collections import Counter
from functools import partial
from typing import NamedTuple, get_args

import numpy as np

from app.learning.schemas.results import Verdict
from benchmarks import sweeps
from benchmarks.harness.reporting import format_duration, format_proportion, print_table

MARGINS = (0.05, 0.10)
# In a shorter run, the diagnosis's probes are long relative to training, and so more informative.
MIN_LONG_RUN_SECONDS = 0.02


class Case(NamedTuple):
    table_name: str
    expected_verdicts: dict[float, str]
    """By margin."""
    actual_verdict: str
    is_improved: bool | None
    """Whether the suggestion lowers the validation loss. None unless the run has a validation
    set and is unambiguously unhealthy."""
    run: sweeps.TrainingRun

    @property
    def expected_verdict(self):
        """The verdict at all margins, or None if the run is ambiguous."""
        verdicts = set(self.expected_verdicts.values())
        return verdicts.pop() if len(verdicts) == 1 else None


def compute_improvement(loss, new_loss, baseline_loss):
    """Return the relative decrease. The divisor has a floor: large ratios near 0 are irrelevant."""
    return (loss - new_loss) / max(loss, baseline_loss / 10)


def compute_segment_medians(losses):
    """Return the median loss of each tenth of the epochs."""
    segments = np.array_split(losses, min(10, len(losses)))
    return np.array([np.median(segment) for segment in segments])


def find_best_rate(runs_by_rate):
    return min(runs_by_rate, key=lambda rate: runs_by_rate[rate].loss)


def derive_expected_verdict(rate, runs_by_rate, compute_extended_loss, margin):
    """`compute_extended_loss()` returns the loss after three times as many epochs."""
    run = runs_by_rate[rate]
    if run.outcome.error:
        return "diverged"
    baseline_loss = run.outcome.result.baseline.value
    best_rate = find_best_rate(runs_by_rate)
    best_loss = runs_by_rate[best_rate].loss
    if compute_improvement(baseline_loss, best_loss, baseline_loss) < margin / 2:
        return "no_better_than_baseline"
    if compute_improvement(run.loss, best_loss, baseline_loss) >= margin:
        return "rate_too_high" if best_rate < rate else "rate_too_low"
    if "val_loss" in run.curve:
        training_losses = compute_segment_medians(run.curve["loss"])
        validation_losses = compute_segment_medians(run.curve["val_loss"])
        final_loss = validation_losses[-1]
        is_less_fitted = training_losses > training_losses[-1]
        less_fitted_loss = validation_losses[is_less_fitted].min(initial=final_loss)
        if compute_improvement(final_loss, less_fitted_loss, baseline_loss) >= margin:
            return "overfitting"
    if compute_improvement(run.loss, compute_extended_loss(), baseline_loss) >= margin:
        return "still_improving"
    return "healthy"


def is_improved_by_suggestion(job, run):
    suggestion = run.outcome.diagnosis.suggestion
    best_validation_loss = run.curve.get("val_loss", np.zeros(0)).min(initial=math.inf)
    return bool(suggestion) and job.compute_loss(suggestion) < best_validation_loss


def generate_cases(job):
    """Yield the runs within a factor of 100 of the best rate. The others are trivial cases."""
    rates = job.list_learning_rates()
    runs_by_rate = {rate: job.train_model(job.build_spec(rate)) for rate in rates}
    best_index = rates.index(find_best_rate(runs_by_rate))
    for rate in rates[max(best_index - 4, 0) : best_index + 5]:
        run = runs_by_rate[rate]
        spec = job.build_spec(rate)
        extended_spec = spec.model_copy(update={"epochs": 3 * spec.epochs})
        compute_extended_loss = partial(job.compute_loss, extended_spec)
        expected_verdicts = {
            margin: derive_expected_verdict(rate, runs_by_rate, compute_extended_loss, margin)
            for margin in MARGINS
        }
        case = Case(job.table_name, expected_verdicts, run.outcome.diagnosis.verdict, None, run)
        if spec.validation and case.expected_verdict not in (None, "healthy"):
            case = case._replace(is_improved=is_improved_by_suggestion(job, run))
        yield case


def format_improved_proportion(cases):
    return format_proportion([case.is_improved for case in cases if case.is_improved is not None])


def summarize_unambiguous_cases(cases):
    unambiguous = [case for case in cases if case.expected_verdict]
    healthy = [case for case in unambiguous if case.expected_verdict == "healthy"]
    learnable = [case for case in unambiguous if case.expected_verdict != "no_better_than_baseline"]
    detected = [case for case in learnable if case.actual_verdict != "healthy"]
    return [
        format_proportion([case.actual_verdict == case.expected_verdict for case in unambiguous]),
        format_proportion([case.actual_verdict != "healthy" for case in healthy]),
        format_improved_proportion(unambiguous),
        format_improved_proportion(learnable),
        format_improved_proportion(detected),
    ]


def print_accuracy(cases_by_group):
    header = ["Runs", "Correct", "False positives", "Unhealthy runs that the suggestion improves"]
    header += ["...of those with a signal", "...and diagnosed as unhealthy"]
    rows = ([name, *summarize_unambiguous_cases(cases)] for name, cases in cases_by_group.items())
    print_table("Diagnosis of unambiguous runs", header, rows)


def print_confusion_matrix(cases):
    verdicts = get_args(Verdict)
    rows = []
    for expected_verdict in verdicts:
        matching_cases = [case for case in cases if case.expected_verdict == expected_verdict]
        counts = Counter(case.actual_verdict for case in matching_cases)
        cells = [counts[verdict] for verdict in verdicts]
        rows.append([expected_verdict, *cells, format_improved_proportion(matching_cases)])
    print_table("Confusion matrix", ["Expected", *verdicts, "Suggestion improves"], rows)


def print_accuracy_by_margin(cases):
    rows = []
    for margin in MARGINS:
        is_correct = [case.actual_verdict == case.expected_verdicts[margin] for case in cases]
        healthy = [case for case in cases if case.expected_verdicts[margin] == "healthy"]
        is_false_positive = [case.actual_verdict != "healthy" for case in healthy]
        rows.append(
            [f"{margin:.0%}", format_proportion(is_correct), format_proportion(is_false_positive)]
        )
    print_table(
        "All runs, including ambiguous ones", ["Margin", "Correct", "False positives"], rows
    )


def print_cpu_times(cases_by_group):
    rows = (
        [
            name,
            format_duration(np.median([case.run.training_cpu_seconds for case in cases])),
            format_duration(np.median([case.run.evaluation_cpu_seconds for case in cases])),
        ]
        for name, cases in cases_by_group.items()
    )
    print_table("Median CPU time", ["Runs", "Training", "Evaluation and probes"], rows)


def print_default_job_verdicts(options):
    jobs = (sweeps.create_job(table) for table in sweeps.load_tables(options))
    rows = ([job.table_name, job.train_model(job.spec).outcome.diagnosis.verdict] for job in jobs)
    print_table("Jobs with default hyperparameters", ["Table", "Verdict"], rows)


def main():
    options = sweeps.parse_options(__doc__, default_job_count=10)
    cases = []
    cases_by_table = {}
    for job in sweeps.generate_jobs(options):
        job_cases = list(generate_cases(job))
        cases += job_cases
        cases_by_table.setdefault(job.table_name, []).extend(job_cases)
    long_cases = [case for case in cases if case.run.training_cpu_seconds >= MIN_LONG_RUN_SECONDS]
    cases_by_length = {"all": cases, "20 ms of training or more": long_cases}

    print_accuracy(cases_by_length | cases_by_table)
    print_confusion_matrix(cases)
    print_accuracy_by_margin(cases)
    print_cpu_times(cases_by_length)
    print_default_job_verdicts(options)


if __name__ == "__main__":
    main()
