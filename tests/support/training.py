"""Job requests and helpers for the tests of training sessions."""

import numpy as np

from app.learning.planning.resolver import resolve_job
from tests.support.fitting import load_job_inputs

OVERFITTING_JOB = {
    "model": {"hidden": [64]},
    "optimizer": "adam",
    "learning_rate": 0.02,
    "epochs": 40,
}

_rng = np.random.default_rng(0)
X = _rng.normal(size=(1_000, 4))
Y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.4 * _rng.normal(size=len(X))
NOISE = _rng.normal(size=len(X))


def build_array_request(optimizer="adam", learning_rate=0.03, x=X, y=Y, **overrides):
    """With the default arguments, the job is a healthy nonlinear regression."""
    return {
        "data": {"x": x.tolist(), "y": y.tolist()},
        "features": "standard",
        "model": {"hidden": [32]},
        "optimizer": {"name": optimizer, "learning_rate": learning_rate},
        "batch_size": 32,
        "epochs": 60,
        "seed": 1,
        **overrides,
    }


def resolve_request(request):
    """Return the spec and the job inputs that a `TrainingSession` takes."""
    job_request, job_inputs = load_job_inputs(request)
    return resolve_job(job_request, job_inputs).spec, job_inputs
