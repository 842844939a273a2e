"""Test loss of default models, versus scikit-learn's gradient boosting and MLP."""

import statistics
import time
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets, metrics
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import public_tables
from benchmarks.harness.client import assert_success
from benchmarks.harness.deployment import run_temporary_server
from benchmarks.harness.reporting import create_argument_parser, format_duration, print_table
from benchmarks.public_tables import LabeledTable

SEEDS = (0, 1, 2)
MODEL_NAMES = ("Talweg", "Boosting", "MLP")
MAX_TEST_TABLE_ROW_COUNT = 50_000


class Split(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame
    target: str


class FitResult(NamedTuple):
    test_loss: float
    seconds: float


def load_main_tables(data_directory):
    for name in public_tables.MAIN_TABLES:
        yield public_tables.read_main_table(data_directory, name)


def load_additional_tables(data_directory):
    """Yield tables of 344 to 50,000 rows, which extend the sizes of the five main tables."""
    yield LabeledTable("Diabetes", datasets.load_diabetes(as_frame=True).frame, "target")
    loaders = {"Breast cancer": datasets.load_breast_cancer, "Digits": datasets.load_digits}
    for name, load_dataset in loaders.items():
        frame = load_dataset(as_frame=True).frame
        frame["target"] = "class " + frame["target"].astype(str)
        yield LabeledTable(name, frame, "target")

    yield LabeledTable("Penguins", pd.read_csv(data_directory / "penguins.csv"), "body_mass_g")

    frame = pd.read_csv(data_directory / "bike_day.csv")
    frame = frame.drop(columns=public_tables.BIKE_SHARING_DROPPED_COLUMNS)
    yield LabeledTable("Bike sharing, daily", frame, "cnt")

    x, y = datasets.make_friedman1(5_000, n_features=20, noise=1, random_state=0)
    yield LabeledTable("Friedman 1 (generated)", pd.DataFrame(x).add_prefix("x").assign(y=y), "y")

    x, y = datasets.make_classification(
        50_000, 30, n_informative=10, n_clusters_per_class=4, weights=[0.9], random_state=0
    )
    frame = pd.DataFrame(x).add_prefix("x").assign(y=np.where(y, "yes", "no"))
    yield LabeledTable("Clusters (generated)", frame, "y")


def load_test_tables(data_directory):
    """Yield the tables that were not used for tuning. A missing file is skipped."""
    for name, (target, *dropped_columns) in public_tables.TEST_TABLES.items():
        path = data_directory / f"{name}.csv"
        if not path.exists():
            continue
        frame = pd.read_csv(path).drop(columns=["rownames", *dropped_columns]).dropna(subset=target)
        if frame[target].nunique() == 2:
            frame[target] = "class " + frame[target].astype(str)
        sample = frame.sample(min(len(frame), MAX_TEST_TABLE_ROW_COUNT), random_state=0)
        yield LabeledTable(name, sample, target)


def split_table(table):
    """Hold out every fifth labelled row."""
    frame = table.frame.dropna(subset=table.target)
    is_test_row = np.arange(len(frame)) % 5 == 4
    return Split(frame[~is_test_row], frame[is_test_row], table.target)


def compute_test_loss(split, predictions, classes=None):
    """Return the RMSE, or the log loss if `predictions` are probabilities of `classes`."""
    y_true = split.test[split.target]
    if classes is None:
        return metrics.root_mean_squared_error(y_true, predictions)
    probabilities = np.array(predictions)[:, np.argsort(classes)]
    return metrics.log_loss(y_true, probabilities, labels=sorted(classes))


def create_boosting(is_regression, seed):
    model_class = HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier
    return model_class(max_iter=1000, early_stopping=True, random_state=seed)


def create_mlp(is_regression, seed):
    if not is_regression:
        return MLPClassifier(early_stopping=True, random_state=seed)
    regressor = MLPRegressor(early_stopping=True, random_state=seed)
    return TransformedTargetRegressor(regressor, transformer=StandardScaler())


def fit_peer(create_model, split, seed):
    x, y = split.train.drop(columns=split.target), split.train[split.target]
    is_regression = pd.api.types.is_numeric_dtype(y)
    model = make_pipeline(public_tables.create_preprocessor(), create_model(is_regression, seed))
    start_time = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):  # The MLP's ConvergenceWarning
        model.fit(x, y if is_regression else y.astype("category").cat.codes)
    seconds = time.perf_counter() - start_time
    if is_regression:
        test_loss = compute_test_loss(split, model.predict(split.test))
    else:
        test_loss = compute_test_loss(split, model.predict_proba(split.test), sorted(set(y)))
    return FitResult(test_loss, seconds)


def fit_talweg(client, split, seed):
    """Time from the start of the upload to the job's `end` event."""
    content = split.train.to_csv(index=False)
    start_time = time.perf_counter()
    dataset_id = client.upload_dataset(content)["id"]
    job_id = client.submit_job({"dataset": dataset_id, "target": split.target, "seed": seed})["id"]
    *_, end_event = client.stream_events(f"/v1/jobs/{job_id}/events")
    seconds = time.perf_counter() - start_time
    path = f"/v1/models/{end_event.data['result']['model_id']}/predict"
    response = assert_success(client.post(path, files={"file": split.test.to_csv(index=False)}))
    predictions = response.get("probabilities") or response["predictions"]
    return FitResult(compute_test_loss(split, predictions, response.get("classes")), seconds)


def compare_models(client, tables):
    fit_functions = [  # In the order of MODEL_NAMES
        partial(fit_talweg, client),
        partial(fit_peer, create_boosting),
        partial(fit_peer, create_mlp),
    ]
    loss_ratios = []
    total_seconds = np.zeros(len(MODEL_NAMES))
    for table in tables:
        split = split_table(table)
        results = []  # Shape (seed, model, FitResult field)
        for seed in SEEDS:
            results.append([fit_model(split, seed) for fit_model in fit_functions])
        mean_losses, mean_seconds = np.mean(results, axis=0).T
        talweg_loss, boosting_loss, _ = mean_losses
        loss_ratios.append(talweg_loss / boosting_loss)
        total_seconds += mean_seconds
        yield [
            table.name,
            len(table.frame),
            *(f"{loss:.4g}" for loss in mean_losses),
            f"{loss_ratios[-1]:.3f}",
            *map(format_duration, mean_seconds),
        ]
    if loss_ratios:
        yield [
            "Geometric mean, total time",
            *[""] * (1 + len(MODEL_NAMES)),
            f"{statistics.geometric_mean(loss_ratios):.3f}",
            *map(format_duration, total_seconds),
        ]


def main():
    data_directory = create_argument_parser(__doc__).parse_args().data
    time_columns = [f"{name}, time" for name in MODEL_NAMES]
    header = ["Table", "Rows", *MODEL_NAMES, "Talweg / boosting", *time_columns]
    loaders_by_title = {
        "Test loss of default models": load_main_tables,
        "Test loss on additional tables": load_additional_tables,
        "Test loss on tables not used for tuning": load_test_tables,
    }
    with run_temporary_server() as client:
        for title, load_tables in loaders_by_title.items():
            print_table(title, header, compare_models(client, load_tables(data_directory)))


if __name__ == "__main__":
    main()
