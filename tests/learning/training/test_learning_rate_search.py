"""Jobs with `"learning_rate": "auto"`."""

import numpy as np
import pytest

from app.learning.training.session import TrainingSession
from tests.support.fitting import train_job
from tests.support.training import build_array_request, resolve_request


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adadelta", "lion"])
@pytest.mark.slow
def test_search_is_within_five_percent_of_grid_sweep(optimizer):
    requests = [build_array_request(optimizer, 10.0**exponent) for exponent in range(-4, 3)]
    results = [train_job(request).result for request in requests]
    best_loss = min(result.loss for result in results if result)
    assert train_job(build_array_request(optimizer, "auto")).result.loss < 1.05 * best_loss


def test_best_trial_curve_is_prefix_of_main_run_curve():
    job = train_job(build_array_request(learning_rate="auto", epochs=500, batch_size="full"))
    trials = job.result.rate_trials
    coarse_rates = {trial.learning_rate for trial in trials if trial.epochs == 50}
    assert coarse_rates >= {1e-4, 1e-3, 0.01, 0.1}
    fine_trials = [trial for trial in trials if trial.epochs == 250]
    best_trial = min(fine_trials, key=lambda trial: trial.best_loss or np.inf)
    assert best_trial.learning_rate == job.outcome.spec.optimizer.learning_rate
    assert (len(best_trial.epoch), best_trial.epoch[-1]) == (200, 250)
    assert best_trial.val_loss == job.curve["val_loss"][np.array(best_trial.epoch) - 1].tolist()


def test_job_cancelled_during_search_has_no_model(single_batch_steps):
    session = TrainingSession(*resolve_request(build_array_request(learning_rate="auto")))
    assert next(session.run()).progress.trying_rate == 0.01
    assert session.build_outcome().model is None
