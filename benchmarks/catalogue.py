"""Training step time with every optimizer, activation and loss, to detect a slow kernel."""

import math
from functools import partial

import numpy as np

from app.core.engine.activations import ACTIVATIONS
from app.core.engine.optimizers import OPTIMIZERS
from app.core.losses import LOSSES
from benchmarks.harness.deployment import run_temporary_server
from benchmarks.harness.reporting import create_argument_parser, print_table
from benchmarks.harness.timing import Timing

ROW_COUNT = 10_007
BATCH_SIZE = 50
CLASS_COUNT = 7


def measure_step_time(
    client, dataset_id, row_count=ROW_COUNT, epoch_count=40, activation="relu", **request_fields
):
    """Use the training time that the worker reports, which excludes submission and evaluation."""
    request = {
        "dataset": dataset_id,
        "features": "standard",
        "model": {"hidden": [70, 40], "activation": activation},
        "optimizer": "adam",
        "batch_size": BATCH_SIZE,
        "epochs": epoch_count,
        "metrics": [],
        "validation": None,
        **request_fields,
    }
    seconds = [client.run_job(request)["result"]["seconds"] for _ in range(3)]
    return Timing.from_samples(seconds).divide_by(epoch_count * math.ceil(row_count / BATCH_SIZE))


def format_timings(timings):
    return ", ".join(f"{name} {timing}" for name, timing in timings.items())


def measure_variants(client):
    """Yield a table row for each hyperparameter that is varied."""
    x = np.random.default_rng(0).standard_normal((10 * ROW_COUNT, 45), np.float32)
    class_indices = x[:, :CLASS_COUNT].argmax(axis=1)
    targets_by_label_kind = {
        "numbers": np.exp(x[:ROW_COUNT, 0]),
        "binary": x[:ROW_COUNT, 0] > 0,
        "indices": class_indices[:ROW_COUNT].astype(str),
        "one_hot": np.eye(CLASS_COUNT)[class_indices[:ROW_COUNT]],
    }
    dataset_ids = {
        label_kind: client.upload_arrays(x[:ROW_COUNT], y)["id"]
        for label_kind, y in targets_by_label_kind.items()
    }
    large_dataset_id = client.upload_arrays(x, class_indices.astype(str))["id"]
    measure_classifier = partial(measure_step_time, client, dataset_ids["indices"])

    timings = {name: measure_classifier(optimizer=name) for name in OPTIMIZERS}
    yield "Optimizer", format_timings(timings)

    timings = {name: measure_classifier(activation=name) for name in ACTIVATIONS}
    yield "Activation", format_timings(timings)

    timings = {}
    for name, loss in LOSSES.items():
        if loss.output:
            dataset_id = dataset_ids.get(loss.labels, dataset_ids["one_hot"])
            timings[name] = measure_step_time(client, dataset_id, loss=name)
    yield "Loss", format_timings(timings)

    timings = {
        "default": measure_classifier(),
        "10x rows": measure_step_time(client, large_dataset_id, 10 * ROW_COUNT, epoch_count=4),
        "30x epochs": measure_classifier(epoch_count=1_200),
    }
    yield "Size", format_timings(timings)


def main():
    create_argument_parser(__doc__).parse_args()
    with run_temporary_server(workers=1) as client:
        title = f"Step time of a 45-70-40-n network at batch size {BATCH_SIZE}"
        print_table(title, ["Varied", "Time"], measure_variants(client))


if __name__ == "__main__":
    main()
