"""Ranking the jobs of a comparison."""

from dataclasses import replace

import numpy as np
import pytest

from app.learning.evaluation.leaderboard import ComparedJob, build_leaderboard
from app.learning.planning.comparison import expand_comparison
from app.learning.schemas.comparison import ComparisonRequest
from tests.support.curves import InMemoryCurve
from tests.support.fitting import SMALL_JOB, build_orders_request, load_job_inputs, train_job


def run_comparison(job_request, vary, **options):
    """Return the comparison request and its trained jobs, whose ids are their indices."""
    comparison = ComparisonRequest.model_validate({"job": job_request, "vary": vary, **options})
    _, job_inputs = load_job_inputs(job_request)
    specs = [plan.spec for plan in expand_comparison(comparison, job_inputs)]
    jobs = []
    for index, spec in enumerate(specs):
        job = train_job(spec.model_dump(mode="json"))
        status = "failed" if job.outcome.error else "succeeded"
        curve = InMemoryCurve(job.curve)
        jobs.append(ComparedJob(str(index), status, spec, job.result, job.outcome.diagnosis, curve))
    return comparison, jobs


@pytest.fixture(scope="module")
def learning_rate_comparison():
    """Job 0 diverges, job 1 barely learns, and job 2 converges."""
    request = build_orders_request("days", **SMALL_JOB | {"optimizer": "sgd"})
    vary = {"learning_rate": [1e6, 1e-5, 0.03]}
    return run_comparison(request, vary, at_epochs=[5, 99], target=1.5)


def test_jobs_are_ranked_by_validation_loss_with_diverged_job_last(learning_rate_comparison):
    standings = build_leaderboard(*learning_rate_comparison).root
    ranks = [(standing.job_id, standing.rank) for standing in standings]
    assert ranks == [("2", 1), ("1", 2), ("0", None)]
    assert (standings[2].verdict, standings[2].score) == ("diverged", None)


def test_standing_reports_losses_and_time_to_target(learning_rate_comparison):
    comparison, jobs = learning_rate_comparison
    best, second, _ = build_leaderboard(comparison, jobs).root
    losses = jobs[2].curve["val_loss"]
    assert (best.ranked_by, best.varied) == ("val_loss", {"learning_rate": 0.03})
    assert best.score == best.best_loss == pytest.approx(losses.min())
    assert best.loss_at == {5: losses[4], 99: None}
    target_index = best.epochs_to_target - 1
    assert losses[target_index] <= 1.5
    assert (losses[:target_index] > 1.5).all()
    assert 0 < best.seconds_to_target < jobs[2].result.seconds
    assert second.epochs_to_target is second.seconds_to_target is None


def test_unfinished_jobs_are_ranked_by_best_loss_so_far(learning_rate_comparison):
    comparison, jobs = learning_rate_comparison
    queued = replace(jobs[1], status="queued", result=None, diagnosis=None, curve=InMemoryCurve())
    running = replace(jobs[2], status="running", result=None, diagnosis=None)
    standings = build_leaderboard(comparison, [queued, running]).root
    scores = [(standing.rank, standing.score) for standing in standings]
    assert scores == [(1, running.curve["val_loss"].min()), (None, None)]


def test_jobs_with_different_losses_are_ranked_by_common_metric():
    x = np.random.default_rng(0).normal(size=(300, 4))
    request = {"data": {"x": x.tolist(), "y": x.argmax(axis=1).tolist()}, "seed": 0, "metrics": []}
    vary = {"loss": ["mse", "cce"], "learning_rate": [0.01, 1e-4]}
    comparison, jobs = run_comparison(request | SMALL_JOB, vary)
    standings = build_leaderboard(comparison, jobs).root

    assert {job.spec.task for job in jobs} == {"multiclass"}
    assert {standing.ranked_by for standing in standings} == {"accuracy"}
    accuracies = [job.result.metrics["accuracy"] for job in jobs]
    assert [standing.score for standing in standings] == sorted(accuracies, reverse=True)
    losses = [standing.best_loss for standing in standings]
    assert losses != sorted(losses)
    assert standings[0].epochs_to_target
    assert standings[0].target < standings[0].score


def test_bias_ranks_by_magnitude():
    request = build_orders_request("days", **SMALL_JOB)
    vary = {"loss": [{"name": "quantile", "params": {"quantile": q}} for q in (0.02, 0.5, 0.98)]}
    standings = build_leaderboard(*run_comparison(request, vary, rank_by="bias")).root
    scores = {standing.job_id: standing.score for standing in standings}
    assert scores["0"] < scores["1"] < scores["2"]
    assert standings[0].job_id == "1"
    assert standings[0].target is standings[0].epochs_to_target is None
