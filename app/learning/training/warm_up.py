"""Compiles or loads the kernels of training and prediction at startup, before any request."""

from contextlib import suppress

from app.core import metrics
from app.core.engine import trainer
from app.exceptions import LimitExceededError
from app.learning.planning.job_inputs import JobInputs
from app.learning.planning.resolver import resolve_job
from app.learning.schemas.request import JobRequest
from app.learning.training.session import TrainingSession
from app.tables import features
from app.tables.readers.json_rows.reader import read_json_rows


def warm_up_training() -> None:
    trainer.compile_kernels()
    metrics.compile_kernels()
    features.warm_up()
    with suppress(LimitExceededError):  # A low limit on jobs must not prevent startup.
        _run_small_job()


def _run_small_job() -> None:
    """Trigger the lazy imports and build the schemas."""
    rows = [{"number": index, "kind": "abc"[index % 3], "y": index % 2} for index in range(40)]
    job_inputs = JobInputs(read_json_rows(rows))
    plan = resolve_job(JobRequest(target="y", epochs=1, seed=0), job_inputs)
    session = TrainingSession(plan.spec, job_inputs)
    list(session.run())
    session.build_outcome()
