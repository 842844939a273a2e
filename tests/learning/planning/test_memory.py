"""Estimates and reservations cover the memory that is actually allocated."""

import numpy as np
import polars as pl
import pytest

from app.config import get_settings
from app.exceptions import LimitExceededError
from app.learning.evaluation.evaluate import EvaluationOptions, compute_evaluation
from app.learning.evaluation.evaluation_set import build_evaluation_set
from app.learning.evaluation.importance import ImportanceOptions, measure_importance
from app.learning.model.prediction import predict_table
from app.learning.planning.job_inputs import JobInputs
from app.learning.planning.resolver import resolve_job
from app.learning.schemas.request import JobRequest
from app.learning.training.session import TrainingSession
from app.request_context import current_request
from app.tables.features import fit_features, text, tokenizer, transformer
from app.tables.formats import ColumnFormat
from app.tables.table import Column, Table
from tests.support.allocations import trace_allocations
from tests.support.fitting import SMALL_JOB, build_orders_request, train_job

REQUEST = JobRequest(target="y", epochs=1, seed=0, model={"hidden": [8]})


class CancelledError(Exception):
    pass


class RecordingContext:
    reserved_bytes = 0
    is_cancelled = False

    def reserve_memory(self, peak_bytes, unless=None):
        self.reserved_bytes = max(self.reserved_bytes, peak_bytes)

    def raise_if_cancelled(self):
        if self.is_cancelled:
            raise CancelledError


@pytest.fixture
def request_context():
    token = current_request.set(RecordingContext())
    yield current_request.get()
    current_request.reset(token)


def build_text_column(name, texts):
    codes = np.arange(len(texts), dtype=np.int32)
    return Column(ColumnFormat(name=name, type="text"), codes, pl.Series(texts))


def build_table(
    row_count, number_column_count=0, category_column_count=0, max_word_count=0, seed=0
):
    rng = np.random.default_rng(seed)
    columns = [
        Column(ColumnFormat(name=name, type="number"), rng.normal(size=row_count))
        for name in ["y", *(f"n{index}" for index in range(number_column_count))]
    ]
    for index in range(category_column_count):
        codes = rng.integers(200, size=row_count, dtype=np.int32)
        labels = [f"label {code}" for code in range(200)]
        columns.append(Column(ColumnFormat(name=f"c{index}", type="category"), codes, labels))
    if max_word_count:
        vocabulary = np.array([f"w{index}x" for index in range(3000)], object)
        lengths = rng.integers(max_word_count, size=row_count)
        texts = [" ".join(rng.choice(vocabulary, length)) for length in lengths]
        columns.append(build_text_column("text", texts))
    return Table({column.name: column for column in columns})


@pytest.mark.parametrize(
    ("table_options", "hidden_sizes"),
    [
        ({"row_count": 400, "max_word_count": 1500}, [8]),
        ({"row_count": 50_000, "number_column_count": 3}, [8]),
        ({"row_count": 10_000, "category_column_count": 20}, [8]),
        ({"row_count": 60, "number_column_count": 3}, [700, 700]),
    ],
)
@pytest.mark.slow
def test_estimate_is_within_four_times_measured_peak(table_options, hidden_sizes):
    # Load the compiled kernels before tracing.
    train_job(build_orders_request("days", **SMALL_JOB | {"epochs": 1}))
    job_inputs = JobInputs(build_table(**table_options))
    plan = resolve_job(
        JobRequest(**dict(REQUEST) | {"model": {"hidden": hidden_sizes}}), job_inputs
    )
    with trace_allocations() as trace:
        session = TrainingSession(plan.spec, job_inputs)
        for _ in session.run():
            session.create_checkpoint()
        session.build_outcome().model.to_bytes()
    assert trace.peak_bytes <= plan.estimated_bytes <= 4 * trace.peak_bytes
    assert "estimated_bytes" not in plan.preview.model_dump()


def test_estimate_grows_with_text_length(monkeypatch):
    short_text_plan = resolve_job(REQUEST, JobInputs(build_table(600, max_word_count=30)))
    monkeypatch.setattr(get_settings(), "max_job_bytes", short_text_plan.estimated_bytes + 10**7)
    with pytest.raises(LimitExceededError) as error:
        resolve_job(REQUEST, JobInputs(build_table(600, max_word_count=1500)))
    assert error.value.code == "job_too_large"


def test_tag_matrix_above_limit_is_rejected_before_allocation(monkeypatch):
    table = build_table(4000, number_column_count=1)
    table.named_columns["y"] = build_text_column(
        "y", [f"a{index};b{index % 7}" for index in range(4000)]
    )
    monkeypatch.setattr(get_settings(), "max_job_bytes", 10**7)
    with trace_allocations() as trace, pytest.raises(LimitExceededError) as error:
        resolve_job(REQUEST.model_copy(update={"task": "multilabel"}), JobInputs(table))
    assert error.value.code == "job_too_large"
    assert trace.peak_bytes < 10**7


@pytest.mark.parametrize("seed", range(3))
def test_text_features_do_not_depend_on_block_sizes(monkeypatch, seed):
    table = build_table(150, category_column_count=1, max_word_count=60, seed=seed)
    monkeypatch.setattr(text, "_MAX_TERM_COUNT", 500)

    def encode_table():
        features, _ = fit_features(table, np.arange(len(table)), excluded_columns=["y"])
        sparse = features.transform(table)[0].sparse
        arrays = (sparse.indptr, sparse.indices, sparse.data)
        return features.model_dump(), [array.tobytes() for array in arrays]

    expected = encode_table()
    monkeypatch.setattr(tokenizer, "MAX_BLOCK_CHARACTERS", 300 << seed)
    monkeypatch.setattr(text, "_HASHES_PER_PARTITION", 700)
    monkeypatch.setattr(transformer, "_MAX_BLOCK_BYTES", 50_000)
    assert encode_table() == expected


@pytest.fixture(scope="module")
def operations():
    table = build_table(300, number_column_count=2, max_word_count=1500)
    job_inputs = JobInputs(table.take(slice(60)))
    session = TrainingSession(resolve_job(REQUEST, job_inputs).spec, job_inputs)
    list(session.run())
    model, options = session.build_outcome().model, ImportanceOptions(repeats=1)
    return {
        "plan": lambda: resolve_job(REQUEST, JobInputs(table)),
        "predict": lambda: predict_table(model, table),
        "evaluate": lambda: compute_evaluation(
            "model", model, build_evaluation_set(model, table), EvaluationOptions()
        ),
        "importance": lambda: measure_importance(
            "id", model, build_evaluation_set(model, table), options
        ),
    }


@pytest.mark.parametrize("name", ["plan", "predict", "evaluate", "importance"])
@pytest.mark.slow
def test_operation_reserves_peak_memory_and_stops_when_cancelled(operations, request_context, name):
    with trace_allocations() as trace:
        operations[name]()
    assert trace.peak_bytes <= request_context.reserved_bytes
    request_context.is_cancelled = True
    with pytest.raises(CancelledError):
        operations[name]()
