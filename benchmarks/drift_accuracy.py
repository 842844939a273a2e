"""False alarms and power of the drift report, on synthetic orders and on public tables."""

from collections import Counter
from itertools import cycle

import numpy as np
import polars as pl

from app.tables.formats import ReadOptions
from app.tables.readers.dispatch import read_table
from benchmarks.harness.drift_scenarios import (
    check_drift,
    generate_comments,
    generate_orders,
    read_frame,
    train_model,
)
from benchmarks.harness.reporting import (
    create_argument_parser,
    format_outcome,
    format_proportion,
    print_table,
)

MAX_FALSE_ALARM_RATE = 0.05
BATCH_SIZES = [100, 1000, 10_000]
POWER_BATCH_SIZES = [100, 300, 1000]
QUICK_JOB = {"epochs": 20}
TARGET_BY_FILE = {
    "Telco-Customer-Churn.csv": "Churn",
    "bank.csv": "y",
    "bike_hour.csv": "cnt",
    "coil2000.csv": None,
    "diamonds.csv": "price",
    "hr_job_change.csv": None,
    "kc_houses.csv": "price",
    "text/banking77.csv": "label",
}


def replace_fraction(name, fraction, value):
    is_replaced = pl.int_range(pl.len()).hash() % 1000 < 1000 * fraction
    return pl.when(is_replaced).then(pl.lit(value)).otherwise(pl.col(name)).alias(name)


def list_shifts(row_count):
    """Return the expression that shifts one column, for each description."""
    amount = pl.col("amount")
    return {
        "mean +0.25 SD (PSI 0.06)": amount + 5,
        "mean +0.5 SD": amount + 10,
        "mean +1 SD": amount + 20,
        "SD x2": (amount - 100) * 2 + 100,
        "10% missing": replace_fraction("amount", 0.1, None),
        "boolean, 4% to 23%": replace_fraction("gift", 0.2, True),
        "category, 10% to 28%": replace_fraction("carrier", 0.2, "bike"),
        "10% unseen labels": replace_fraction("carrier", 0.1, "drone"),
        "one of 40 labels to 22%": replace_fraction("city", 0.2, "city 7"),
        "timestamps 3 hours later": pl.col("ordered_at") + pl.duration(hours=3),
        "texts 50% longer": generate_comments(row_count, 5, mean_length=12).alias("comment"),
        "texts in other words": generate_comments(row_count, 5, prefix="v").alias("comment"),
    }


def sample_batches(table, batch_size, batch_count, rng):
    for _ in range(batch_count):
        yield table.take(rng.choice(len(table), min(batch_size, len(table)), replace=False))


def measure_false_alarms(models_and_tables, batch_sizes, batch_count):
    """Return the cells of one row: the rate for each batch size, the verdict and the causes."""
    rng = np.random.default_rng(0)
    alarms, causes = {size: [] for size in batch_sizes}, Counter()
    for model, table in models_and_tables:
        for size in batch_sizes:
            for batch in sample_batches(table, size, batch_count if size < 10_000 else 1, rng):
                report = check_drift(model, batch)
                alarms[size].append(report.drifted)
                causes.update(column.column for column in report.columns if column.drifted)
                causes.update(["prediction"] * report.prediction.drifted)
    rate = np.mean([np.mean(flags) for flags in alarms.values()])
    verdict = format_outcome(rate < MAX_FALSE_ALARM_RATE)
    cause_text = ", ".join(f"{name} {count}" for name, count in causes.most_common(3))
    return [*map(format_proportion, alarms.values()), verdict, cause_text]


def train_on_samples(population, row_count, model_count, targets, **fields):
    """Yield models of independent training sets, each with the rows that it did not see."""
    for seed, target in zip(range(model_count), cycle(targets)):
        rows = np.random.default_rng([row_count, seed]).permutation(len(population))
        table = population.take(np.sort(rows[:row_count]))
        yield train_model(table, target, **fields), population.take(rows[row_count:])


def simulate_synthetic_tables(model_count):
    orders = read_frame(generate_orders(40_000, seed=0))
    wide_frame = pl.DataFrame(np.random.default_rng(0).lognormal(size=(12_000, 200)))
    targets = ["days", "returned", "kind", ["days", "cost"]]
    by_time = {"validation": {"by": "time", "column": "ordered_at"}}
    scenarios = {
        "orders, 50 rows": (orders, 50, targets, {}),
        "orders, 300 rows": (orders, 300, targets, {}),
        "orders, 3,000 rows": (orders, 3000, targets, {}),
        "orders, 300 rows, split by time": (orders, 300, targets, by_time),
        "orders, 300 rows, no validation": (orders, 300, targets, {"validation": None}),
        "200 columns, 100 rows": (read_frame(wide_frame), 100, ["column_0"], {}),
    }
    for name, (population, row_count, targets, fields) in scenarios.items():
        models = train_on_samples(population, row_count, model_count, targets, **QUICK_JOB | fields)
        yield [name, *measure_false_alarms(models, BATCH_SIZES, batch_count=2)]


def simulate_public_tables(directory, model_count):
    for file_name, target in TARGET_BY_FILE.items():
        with (directory / file_name).open("rb") as file:
            population = read_table(file, ReadOptions(), None)
        targets = [target or list(population.columns)[-1]]
        models = train_on_samples(population, 1000, model_count, targets, **QUICK_JOB)
        yield [file_name, *measure_false_alarms(models, BATCH_SIZES, batch_count=2)]


def simulate_million_rows(model_count):
    population = read_frame(generate_orders(1_003_000, seed=1, has_text=False))
    for row_count in (50, 3000):
        models = train_on_samples(population, row_count, model_count, ["days"], **QUICK_JOB)
        yield [row_count, *measure_false_alarms(models, [1_000_000], batch_count=1)]


def simulate_shifts(batch_count):
    model = train_model(read_frame(generate_orders(3000, seed=2)), "days", **QUICK_JOB)
    frame, rng = generate_orders(20_000, seed=3), np.random.default_rng(0)
    for name, expression in list_shifts(len(frame)).items():
        shifted = frame.select(expression)
        table = read_frame(frame.with_columns(shifted), model)
        rates = []
        for size in POWER_BATCH_SIZES:
            batches = sample_batches(table, size, batch_count, rng)
            columns = [item for batch in batches for item in check_drift(model, batch).columns]
            flags = [item.drifted for item in columns if item.column == shifted.columns[0]]
            rates.append(format_proportion(flags))
        yield [name, *rates]


def main():
    parser = create_argument_parser(__doc__)
    parser.add_argument("--models", type=int, default=8, help="training sets in each scenario")
    options = parser.parse_args()
    result_names = ["Target: under 5%", "Causes"]
    header = ["Training table", *(f"{size:,} rows" for size in BATCH_SIZES), *result_names]
    print_table("False alarms", header, simulate_synthetic_tables(options.models))
    if options.data:
        rows = simulate_public_tables(options.data, options.models // 2)
        print_table("False alarms on public tables, with 1,000 training rows", header, rows)
    header = ["Training rows", "1,000,000 rows", *result_names]
    print_table("False alarms on large batches", header, simulate_million_rows(options.models // 4))
    header = ["Shift", *(f"{size:,} rows" for size in POWER_BATCH_SIZES)]
    print_table("Power, with 3,000 training rows", header, simulate_shifts(options.models))


if __name__ == "__main__":
    main()
