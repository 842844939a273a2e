"""The drift report of trained models: false alarms, detected shifts and the ranking."""

from functools import cache

import numpy as np
import polars as pl
import pytest

from app.exceptions import InvalidInputError
from app.tables.table import Table
from benchmarks.harness.drift_scenarios import (
    check_drift,
    generate_comments,
    generate_orders,
    read_frame,
    train_model,
)
from tests.support.fitting import SMALL_JOB

OVERFITTING_JOB = SMALL_JOB | {"epochs": 60, "early_stopping": None}


@cache
def get_orders(row_count, seed):
    return generate_orders(row_count, seed)


@pytest.fixture(scope="module")
def model():
    return train_model(read_frame(get_orders(2000, 0)), "days", **SMALL_JOB)


def check_frame(model, frame):
    return check_drift(model, read_frame(frame, model))


def list_drifted_columns(report):
    return [column.column for column in report.columns if column.drifted]


def replace_fifth(name, value):
    return pl.when(pl.int_range(pl.len()) % 5 == 0).then(pl.lit(value)).otherwise(name).alias(name)


@pytest.mark.slow
def test_fresh_rows_rarely_raise_an_alarm():
    population = read_frame(get_orders(6000, 1))
    alarms = []
    for index, target in enumerate(["days", "returned", "kind", ["days", "cost"]] * 2):
        rows = np.roll(np.arange(len(population)), -700 * index)
        row_count = (50, 120, 400)[index % 3]
        model = train_model(population.take(rows[:row_count]), target, **SMALL_JOB)
        for batch in (slice(-100, None), slice(-200, -100), slice(-700, -200), slice(400, 3400)):
            alarms.append(check_drift(model, population.take(rows[batch])).drifted)
    assert np.mean(alarms) < 0.05


@pytest.mark.parametrize(
    ("expression", "measures"),
    [
        (pl.col("noise") + 0.6, {"value"}),
        (pl.col("noise") * 2, {"value"}),
        (replace_fifth("discount", 30), {"value"}),
        (replace_fifth("gift", True), {"value"}),
        (replace_fifth("city", "city 7"), {"value"}),
        (pl.lit("new sku").alias("sku"), {"value"}),
        (pl.time(4).alias("slot"), {"value"}),
        (pl.col("ordered_at") + pl.duration(hours=4), {"hour"}),
        (pl.col("ordered_at").dt.add_business_days(0, roll="forward"), {"weekday"}),
        (replace_fifth("ordered_at", np.datetime64(0, "ms")), {"period", "hour"}),
        (replace_fifth("ordered_at", None), {"period"}),
        (replace_fifth("comment", None), {"length"}),
        (generate_comments(500, 2, prefix="v").alias("comment"), {"uncommon_terms", "terms"}),
    ],
)
def test_shift_is_reported_in_its_column_only(model, expression, measures):
    frame = get_orders(500, 2)
    shifted = frame.with_columns(expression)
    report = check_frame(model, shifted)
    [name] = [name for name in frame.columns if not frame[name].equals(shifted[name])]
    assert list_drifted_columns(report) == [name]
    [column] = [column for column in report.columns if column.drifted]
    assert {item.measure for item in column.distributions if item.drifted} == measures
    assert column.psi == column.distributions[0].psi


def test_bins_and_rates_describe_the_change(model):
    carriers = ["post"] * 200 + ["VAN"] * 150 + ["drone"] * 100 + [None] * 50
    report = check_frame(model, get_orders(500, 2).with_columns(carrier=pl.Series(carriers)))
    column = report.columns[0]
    bins = column.distributions[0].bins
    expected = {"bike": 0, "post": 0.4, "van": 0.3, "(unseen)": 0.2, "(missing)": 0.1}
    assert {item.label: item.current for item in bins} == expected
    assert bins[1].reference == pytest.approx((get_orders(2000, 0)["carrier"] == "post").mean())
    assert (column.unseen_rate.reference, column.unseen_rate.current) == (0, 0.2)
    assert column.unseen_labels == ["drone"]
    assert (column.missing_rate.reference, column.missing_rate.current) == (0, 0.1)


def test_moderate_shift_in_used_column_outranks_large_shift_in_ignored_column(model):
    frame = get_orders(6000, 1).with_columns(pl.col("amount") + 8, pl.col("noise") + 10)
    report = check_frame(model, frame)
    amount, noise = report.columns[:2]
    assert (amount.column, noise.column) == ("amount", "noise")
    assert noise.psi > 10 * amount.psi
    assert amount.importance == pytest.approx(4 / (4 + 0.84 + 0.5), abs=0.2)
    assert report.prediction.drifted


def test_significant_but_small_shift_is_not_drift(model):
    report = check_frame(model, get_orders(6000, 1).with_columns(pl.col("amount") + 4))
    assert report.columns[0].p_value < 1e-3
    assert not report.drifted


@pytest.mark.parametrize("day_count", [1, 7, 10, 31])
def test_later_dates_alone_are_not_drift(model, day_count):
    frame = generate_orders(1500, 3, first_day="2027-07-03", day_count=day_count)
    assert not check_frame(model, frame).drifted


def test_shift_in_dates_of_birth_is_drift():
    frame = generate_orders(600, 4, "1950-01-01", 50 * 365, has_text=False)
    model = train_model(read_frame(frame), "days", **SMALL_JOB)
    younger = generate_orders(600, 5, "1980-01-01", 20 * 365, has_text=False)
    assert list_drifted_columns(check_frame(model, younger)) == ["ordered_at"]


@pytest.mark.parametrize(
    ("target", "fields", "outputs"),
    [
        ("returned", {}, {("value", "true")}),
        ("kind", {}, {("class", "kind"), ("confidence", "kind")}),
        (["days", "cost"], {}, {("value", "days"), ("value", "cost")}),
        (
            "days",
            {"loss": {"name": "quantile", "params": {"quantile": [0.1, 0.9]}}},
            {("value", "0.1"), ("value", "0.9")},
        ),
    ],
)
def test_prediction_drift_for_each_task(target, fields, outputs):
    model = train_model(
        read_frame(get_orders(500, 2).drop("comment")), target, **SMALL_JOB | fields
    )
    frame = get_orders(2000, 0)
    assert not check_frame(model, frame).drifted
    prediction = check_frame(model, frame.with_columns(pl.col("amount") + 30)).prediction
    assert (prediction.drifted, prediction.reference) == (True, "held_out")
    names = {(item.measure, item.output) for item in prediction.distributions}
    assert names == outputs


@pytest.mark.parametrize("validation", [None, {"fraction": 0.5}, {"folds": 2}])
def test_overfitting_is_not_prediction_drift(validation):
    fields = OVERFITTING_JOB | {"validation": validation, "model": {"hidden": [16], "members": 2}}
    training_frame = get_orders(500, 2).head(300).drop("comment", "ordered_at")
    model = train_model(read_frame(training_frame), "returned", **fields)
    frame = get_orders(2000, 0)
    report = check_frame(model, frame)
    assert not report.drifted
    expected_codes = [] if validation else ["prediction_shift_unconfirmed"]
    assert [warning.code for warning in report.warnings] == expected_codes
    assert check_frame(model, frame.with_columns(pl.col("amount") + 60)).prediction.drifted


def test_wide_array_model_ranks_the_used_column_first():
    x = np.random.default_rng(0).normal(size=(3000, 100)).astype(np.float32)
    model = train_model(Table(x=x[:2000], y=x[:2000, 70:71]), None, features="raw", **SMALL_JOB)
    batch = x[2000:]
    assert not check_drift(model, Table(x=batch)).drifted
    batch[:, 70] += 0.5
    batch[:, 3] += 5
    assert list_drifted_columns(check_drift(model, Table(x=batch))) == ["column_71", "column_4"]
    batch[900, 1] = np.nan
    with pytest.raises(InvalidInputError, match="901") as error:
        check_drift(model, Table(x=batch))
    assert error.value.code == "missing_value"


def test_single_row_gets_a_warning(model):
    report = check_frame(model, get_orders(500, 2).head(1))
    assert (report.rows, report.drifted) == (1, False)
    assert [warning.code for warning in report.warnings] == ["few_rows"]
