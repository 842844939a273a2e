"""Plans and trains jobs in the test process, on a synthetic table of orders."""

from functools import cache
from typing import NamedTuple

import numpy as np

from app.learning.planning.job_inputs import JobInputs, read_inline_table
from app.learning.planning.resolver import resolve_job
from app.learning.schemas.request import JobRequest
from app.learning.training.session import TrainingOutcome, TrainingSession
from app.tables.readers.json_rows.reader import read_json_rows

SMALL_JOB = {"model": {"hidden": [16]}, "optimizer": "adam", "learning_rate": 0.01, "epochs": 20}


class TrainedJob(NamedTuple):
    outcome: TrainingOutcome
    curve: dict
    job_inputs: JobInputs

    @property
    def model(self):
        return self.outcome.model

    @property
    def result(self):
        return self.outcome.result


def generate_order_rows(row_count=400, seed=0):
    """Return rows whose targets `days`, `returned` and `kind` depend on `amount` and `carrier`.

    `noise` and `shop` are independent of the targets.
    """
    rng = np.random.default_rng(seed)
    amount, noise, residual = rng.normal(size=(3, row_count))
    carrier = rng.integers(3, size=row_count)
    signal = 2 * amount + np.where(carrier == 1, 2, 0)
    columns = {
        "order_id": [f"A-{seed}-{index}" for index in range(row_count)],
        "amount": (100 + 20 * amount).round(2).tolist(),
        "noise": noise.round(3).tolist(),
        "carrier": np.array(["post", "van", "bike"])[carrier].tolist(),
        "shop": [f"shop {number}" for number in rng.integers(12, size=row_count)],
        "days": (20 + signal + residual / 2).round(2).tolist(),
        "returned": np.where(signal + residual > 1.5, "yes", "no").tolist(),
        "kind": np.array([*"abcd"])[np.digitize(signal + residual / 2, [-1, 0.7, 2.4])].tolist(),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def build_orders_request(target, rows=None, **fields):
    """Return a request body that predicts one of the three targets and ignores the other two."""
    other_targets = sorted({"days", "returned", "kind"} - {target})
    data = {"rows": rows or generate_order_rows()}
    return {"data": data, "target": target, "ignore": other_targets, "seed": 1, **fields}


def load_job_inputs(body, validation_rows=None, start_model=None):
    """Return the `JobRequest` and the `JobInputs` of a request body with inline data."""
    request = JobRequest.model_validate(body)
    table = _read_cached_table(request.model_dump_json(include={"data", "dataset"}))
    validation_table = read_json_rows(validation_rows) if validation_rows else None
    return request, JobInputs(table, validation_table, start_model)


def preview_job(body, validation_rows=None, start_model=None):
    return resolve_job(*load_job_inputs(body, validation_rows, start_model)).preview


def train_job(body, validation_rows=None, start_model=None):
    request, job_inputs = load_job_inputs(body, validation_rows, start_model)
    session = TrainingSession(resolve_job(request, job_inputs).spec, job_inputs)
    curve = concatenate_curve_points(session.run())
    return TrainedJob(session.build_outcome(), curve, job_inputs)


def concatenate_curve_points(steps):
    chunks = [step.points for step in steps if step.points]
    names = chunks[0] if chunks else ()
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in names}


def get_weight_bytes(model):
    return model.network.pack_weights().tobytes()


@cache
def _read_cached_table(request_json):
    """Cached because inferring the column types takes longer than a small job."""
    return read_inline_table(JobRequest.model_validate_json(request_json))
