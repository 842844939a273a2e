"""Random jobs and their learning rate sweeps, for the `diagnosis` and `learning_rate` benchmarks.

The diagnosis rules and the learning rate search are tuned on TUNING_TABLES, and evaluated on
TEST_TABLES.
"""

import math
import time
import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from app.learning.planning.job_inputs import JobInputs
from app.learning.planning.resolver import resolve_job
from app.learning.schemas.request import JobRequest
from app.learning.schemas.spec import Spec
from app.learning.training.session import TrainingOutcome, TrainingSession
from app.tables.readers.dispatch import read_table
from app.tables.readers.json_rows.reader import read_json_arrays
from app.tables.table import Table
from benchmarks import synthetic_tables
from benchmarks.harness.reporting import create_argument_parser

MAX_ROW_COUNT = 3_000
BIKE_SHARING_FIELDS = {"target": "cnt", "ignore": ["instant", "dteday", "casual", "registered"]}

# A file in --data maps to the request fields that it needs, and a synthetic table to its generator.
# Each name seeds its table's rows and jobs, so renaming one changes the results.
TUNING_TABLES = {
    "Telco-Customer-Churn.csv": {"target": "Churn"},
    "bike_hour.csv": BIKE_SHARING_FIELDS,
    "bike_day.csv": BIKE_SHARING_FIELDS,
    "penguins.csv": {"target": "species"},
    "fraud": synthetic_tables.generate_fraud,
    "clusters": synthetic_tables.generate_clusters,
    "friedman": synthetic_tables.generate_friedman,
    "wide": synthetic_tables.generate_wide,
    "coin_flips": synthetic_tables.generate_binary_noise,
    "static": synthetic_tables.generate_regression_noise,
}
TEST_TABLES = {
    "bank.csv": {"target": "y"},
    "letter-recognition.data": {"target": "column_1"},
    "winequality-white.csv": {"target": "quality"},
    "sao_paulo_traffic.csv": {"target": "Slowness in traffic (%)"},
    "rings": synthetic_tables.generate_rings,
    "teacher": synthetic_tables.generate_teacher,
    "prices": synthetic_tables.generate_prices,
    "dice": synthetic_tables.generate_multiclass_noise,
}

# log10 of the learning rate at the center of each optimizer's sweep.
CENTER_EXPONENTS = {
    "sgd": -1,
    "momentum": -2,
    "nesterov": -2,
    "adagrad": -1,
    "adadelta": 0,
    "lion": -3,
    "rmsprop": -2,
    "adam": -2,
    "adamw": -2,
    "nadam": -2,
}


class SweepTable(NamedTuple):
    name: str
    table: Table
    request_fields: dict


class TrainingRun(NamedTuple):
    outcome: TrainingOutcome
    curve: dict[str, np.ndarray]
    training_cpu_seconds: float
    evaluation_cpu_seconds: float
    """The time after the last epoch: evaluation, and the diagnosis's probes."""

    @property
    def loss(self):
        return self.outcome.result.loss if self.outcome.result else math.inf


@dataclass(frozen=True)
class SweepJob:
    table_name: str
    inputs: JobInputs
    spec: Spec
    _losses_by_request: dict[str, float] = field(default_factory=dict)

    def list_learning_rates(self):
        """Return 13 ascending rates over six decades: 1 and 3 times each power of ten."""
        center = CENTER_EXPONENTS[self.spec.optimizer.name]
        exponents = range(center - 3, center + 4)
        rates = [float(f"{mantissa}e{exponent}") for exponent in exponents for mantissa in (1, 3)]
        return rates[:-1]

    def build_spec(self, learning_rate):
        return self.spec.with_learning_rate(learning_rate)

    def train_model(self, spec):
        session = TrainingSession(spec, self.inputs)
        curve_chunks = []
        start_time = last_epoch_time = time.process_time()
        for step in session.run():
            if step.points:
                curve_chunks.append(step.points)
                last_epoch_time = time.process_time()
        end_time = time.process_time()
        curve = {}
        for name in curve_chunks[0] if curve_chunks else ():
            curve[name] = np.concatenate([chunk[name] for chunk in curve_chunks])
        return TrainingRun(
            session.build_outcome(),
            curve,
            training_cpu_seconds=last_epoch_time - start_time,
            evaluation_cpu_seconds=end_time - last_epoch_time,
        )

    def compute_loss(self, request):
        """Train on `request` as if it were posted. Cached, as many suggestions are identical."""
        body = request.model_dump_json()
        if body not in self._losses_by_request:
            spec = resolve_job(JobRequest.model_validate_json(body), self.inputs).spec
            self._losses_by_request[body] = self.train_model(spec).loss
        return self._losses_by_request[body]


def parse_options(description, default_job_count):
    parser = create_argument_parser(description)
    parser.add_argument("--tuning", action="store_true", help="use the tuning tables")
    parser.add_argument("--jobs", type=int, default=default_job_count, help="jobs per table")
    parser.add_argument("--seed", type=int, default=0, help="seed of the hyperparameters")
    return parser.parse_args()


def load_tables(options):
    """Yield each SweepTable. Without --data, yield only the synthetic ones."""
    for name, source in (TUNING_TABLES if options.tuning else TEST_TABLES).items():
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        if callable(source):
            yield SweepTable(name, read_json_arrays(*source(rng)), request_fields={})
        elif options.data:
            with (options.data / name).open("rb") as file:
                table = read_table(file)
            row_indices = np.sort(rng.permutation(len(table))[:MAX_ROW_COUNT])
            yield SweepTable(name, table.take(row_indices), request_fields=source)


def create_job(sweep_table, **hyperparameters):
    inputs = JobInputs(sweep_table.table)
    fields = {"seed": 0, **sweep_table.request_fields, **hyperparameters}
    request = JobRequest(dataset=sweep_table.name, **fields)
    return SweepJob(sweep_table.name, inputs, resolve_job(request, inputs).spec)


def generate_jobs(options):
    for sweep_table in load_tables(options):
        table_seed = zlib.crc32(sweep_table.name.encode())
        is_numeric = sweep_table.table.x is not None
        for job_index in range(options.jobs):
            rng = np.random.default_rng([table_seed, options.seed, job_index])
            yield create_job(sweep_table, **sample_hyperparameters(rng, is_numeric))


def sample_hyperparameters(rng, is_numeric):
    def choose_one(*choices):
        return choices[rng.integers(len(choices))]

    batch_size = choose_one(16, 32, 32, 64, 128, "full")
    # `epochs: None` enables early stopping.
    epoch_choices = (50, 150, 400) if batch_size == "full" else (4, 10, 20, 40, 80, None)
    return {
        "features": choose_one("standard", "standard", "auto", "raw" if is_numeric else "auto"),
        "model": {
            "hidden": choose_one([8], [32], [64], [32, 16], [64, 32], [32, 32, 32], [128, 128]),
            "activation": choose_one("relu", "relu", "relu", "tanh", "sigmoid", "gelu"),
        },
        "optimizer": choose_one(*CENTER_EXPONENTS, "sgd", "sgd", "momentum", "adam", "adam"),
        "schedule": choose_one(*["constant"] * 6, "cosine", "one_cycle"),
        "batch_size": batch_size,
        "epochs": choose_one(*epoch_choices),
        "validation": choose_one(*[{"fraction": 0.25}] * 9, None),
        "metrics": [],
        "seed": int(rng.integers(2**31)),
    }
