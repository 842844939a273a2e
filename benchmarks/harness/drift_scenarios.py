"""A synthetic table of orders with every column type, and in-process drift checks on it."""

import io

import numpy as np
import polars as pl

from app.learning.drift.report import measure_drift
from app.learning.planning.job_inputs import JobInputs
from app.learning.planning.resolver import resolve_job
from app.learning.schemas.request import JobRequest
from app.learning.training.session import TrainingSession
from app.tables.formats import ReadOptions
from app.tables.readers.dispatch import read_table

TARGETS = ["days", "cost", "returned", "kind"]
_COLUMN_TYPES = {"sku": "category", "city": "category", "comment": "text", "slot": "time"}


def generate_orders(row_count, seed, first_day="2025-01-01", day_count=365, has_text=True):
    """Return orders whose targets depend only on `amount`, `carrier` and the season."""
    rng = np.random.default_rng(seed)
    amount, noise, residual = rng.normal(size=(3, row_count))
    carrier = rng.choice(3, row_count, p=[0.6, 0.3, 0.1])
    days = np.datetime64(first_day) + rng.integers(day_count, size=row_count)
    seconds = rng.normal(14 * 3600, 3 * 3600, (2, row_count)).clip(0, 86_399).astype(int)
    season = np.cos(days.astype(int) * 2 * np.pi / 365.25)
    signal = 2 * amount + 2 * (carrier == 1) + season
    frame = pl.DataFrame(
        {
            "amount": 100 + 20 * amount,
            "noise": noise,
            "weight": np.where(rng.random(row_count) < 0.1, np.nan, rng.lognormal(size=row_count)),
            "discount": (rng.random(row_count) < 0.1) * rng.exponential(5, row_count),
            "quantity": rng.poisson(1.5, row_count),
            "gift": rng.random(row_count) < 0.04,
            "carrier": pl.Series(["post", "van", "bike"]).gather(carrier),
            "city": "city " + pl.Series(rng.integers(40, size=row_count)).cast(str),
            "sku": "sku " + pl.Series(rng.zipf(1.3, row_count) % 100_000).cast(str),
            "ordered_at": (days + seconds[0].astype("timedelta64[s]")).astype("datetime64[ms]"),
            "slot": pl.Series(seconds[1] * 10**9).cast(pl.Time),
            "days": 20 + signal + residual / 2,
            "cost": 5 + amount + rng.normal(size=row_count),
            "returned": signal + 2 * residual > 2,
            "kind": pl.Series([*"abcd"]).gather(np.digitize(signal + residual, [-1, 0.7, 2.4])),
        }
    ).fill_nan(None)
    return frame.with_columns(comment=generate_comments(row_count, seed)) if has_text else frame


def generate_comments(row_count, seed, prefix="w", mean_length=8):
    rng = np.random.default_rng([seed, 1])
    words = prefix + pl.Series(rng.zipf(1.2, (row_count, 30)).ravel() % 20_000).cast(str)
    lengths = pl.lit(1 + rng.poisson(mean_length - 1, row_count))
    word_lists = pl.lit(words.reshape((row_count, 30))).arr.to_list()
    return pl.select(word_lists.list.head(lengths).list.join(" ")).to_series()


def read_frame(frame, model=None):
    """Read `frame` as an uploaded file: for training, or as the input of `model`."""
    file = io.BytesIO()
    frame.write_parquet(file, compression="uncompressed")
    file.seek(0)
    if model is not None:
        return read_table(file, ReadOptions(), model.features.table_format)
    types = {name: _COLUMN_TYPES[name] for name in frame.columns if name in _COLUMN_TYPES}
    return read_table(file, ReadOptions(types=types), None)


def train_model(table, target, **fields):
    """Train on `table`, ignoring those of TARGETS that are not in `target`."""
    targets = [target] if isinstance(target, str) else target or []
    ignored = [name for name in TARGETS if name in table.columns and name not in targets]
    request = JobRequest.model_validate({"target": target, "ignore": ignored, "seed": 0, **fields})
    job_inputs = JobInputs(table)
    session = TrainingSession(resolve_job(request, job_inputs).spec, job_inputs)
    list(session.run())
    return session.build_outcome().model


def check_drift(model, table):
    return measure_drift("model", model, model.drift_profile, table)
