"""The loss with `"learning_rate": "auto"`, relative to the best of a sweep of full runs."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from benchmarks import sweeps
from benchmarks.harness.reporting import format_proportion, print_table

MAX_LOSS_RATIO = 1.05


class SearchResult(NamedTuple):
    matches_coarse_sweep: bool
    """Whether the loss is within MAX_LOSS_RATIO of the best among the 7 powers of ten."""
    matches_fine_sweep: bool
    """The same, among all 13 rates."""
    relative_cost: float
    """The epochs of the search divided by those of the job, or NaN if the job failed."""


def evaluate_search(job):
    losses = [job.compute_loss(job.build_spec(rate)) for rate in job.list_learning_rates()]
    auto_run = job.train_model(job.build_spec("auto"))
    relative_cost = np.nan
    if result := auto_run.outcome.result:
        search_epoch_count = sum(trial.epoch[-1] for trial in result.rate_trials if trial.epoch)
        relative_cost = search_epoch_count / result.epochs_run
    return SearchResult(
        matches_coarse_sweep=auto_run.loss <= MAX_LOSS_RATIO * min(losses[::2]),
        matches_fine_sweep=auto_run.loss <= MAX_LOSS_RATIO * min(losses),
        relative_cost=relative_cost,
    )


def summarize_results(results):
    return [
        format_proportion([result.matches_coarse_sweep for result in results]),
        format_proportion([result.matches_fine_sweep for result in results]),
        f"{np.nanmedian([result.relative_cost for result in results]):.1f}",
    ]


def main():
    options = sweeps.parse_options(__doc__, default_job_count=15)
    all_results = []
    results_by_table = defaultdict(list)
    results_by_optimizer = defaultdict(list)
    for job in sweeps.generate_jobs(options):
        result = evaluate_search(job)
        all_results.append(result)
        results_by_table[job.table_name].append(result)
        results_by_optimizer[job.spec.optimizer.name].append(result)
    groups = [
        ("all", all_results),
        *sorted(results_by_table.items()),
        *sorted(results_by_optimizer.items()),
    ]
    print_table(
        "Automatic learning rates whose loss is within 5% of a sweep's best",
        ["Jobs", "Sweep of 7 powers of ten", "Sweep of 13 half powers", "Search cost, in jobs"],
        ([name, *summarize_results(results)] for name, results in groups),
    )


if __name__ == "__main__":
    main()
