"""`talweg train`, `compare` and `retry`: the commands that submit jobs."""

from typing import Annotated

from typer import Argument, Option

from app.cli.client import ApiClient, build_api_path
from app.cli.datasets import resolve_dataset
from app.cli.exit_codes import ExitCode, exit_with_error
from app.cli.options import (
    JsonOption,
    ReadOption,
    UrlOption,
    apply_assignments,
    parse_value,
    parse_value_list,
    split_assignments,
)
from app.cli.output import JsonObject, print_json, print_stderr, print_stdout
from app.cli.watching import watch_until_finished

SourceArgument = Annotated[str, Argument(metavar="FILE", help="A table file, or a dataset id.")]
TargetOption = Annotated[
    list[str] | None, Option("--target", "-t", metavar="COLUMN", help="The column to predict.")
]
IgnoreOption = Annotated[
    list[str] | None,
    Option("--ignore", metavar="COLUMN", help="A column to exclude from the features. Repeatable."),
]
SetOption = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Any job field, such as model.dropout=0.1."),
]
EpochsOption = Annotated[int | None, Option("--epochs", help="Number of epochs.")]
SeedOption = Annotated[int | None, Option("--seed", help="Random seed, for a reproducible model.")]
DetachOption = Annotated[bool, Option("--detach", "-d", help="Print the id and exit immediately.")]


def train_model(
    source: SourceArgument,
    target_columns: TargetOption = None,
    ignored_columns: IgnoreOption = None,
    task: Annotated[
        str | None, Option(help="regression, binary, multiclass or multilabel.")
    ] = None,
    loss: Annotated[str | None, Option(help="Loss name, such as mae or huber.")] = None,
    optimizer: Annotated[str | None, Option(help="Optimizer name, such as sgd or adam.")] = None,
    learning_rate: Annotated[str | None, Option(help="A number, or auto.")] = None,
    hidden: Annotated[str | None, Option(help="Hidden layer sizes, such as 64,32.")] = None,
    batch_size: Annotated[str | None, Option(help="A number, or full.")] = None,
    epochs: EpochsOption = None,
    seed: SeedOption = None,
    assignments: SetOption = None,
    read_options: ReadOption = None,
    detach: DetachOption = False,
    as_json: JsonOption = False,
    url: UrlOption = None,
) -> None:
    """Train a model on a table, with a live loss curve. Defaults are derived from the data."""
    job_request = _build_job_request(
        assignments,
        target=target_columns,
        ignore=ignored_columns,
        task=task,
        loss=loss,
        optimizer=optimizer,
        learning_rate=None if learning_rate is None else parse_value(learning_rate),
        model=None if hidden is None else {"hidden": parse_value_list(hidden)},
        batch_size=None if batch_size is None else parse_value(batch_size),
        epochs=epochs,
        seed=seed,
    )
    client = ApiClient(url)
    with resolve_dataset(client, source, read_options) as dataset_id:
        job_request["dataset"] = dataset_id
        job = client.post_json(build_api_path("jobs"), job_request)
    _watch_or_detach(client, job, detach, as_json)


def compare_hyperparameters(
    source: SourceArgument,
    variations: Annotated[
        list[str],
        Option(
            "--vary",
            metavar="NAME=VALUES",
            help="Values to compare, such as optimizer=sgd,adam or hidden=[8],[64,32].",
        ),
    ],
    target_columns: TargetOption = None,
    ignored_columns: IgnoreOption = None,
    epochs: EpochsOption = None,
    seed: SeedOption = None,
    assignments: SetOption = None,
    read_options: ReadOption = None,
    detach: DetachOption = False,
    as_json: JsonOption = False,
    url: UrlOption = None,
) -> None:
    """Grid-search optimizers, learning rates, batch sizes, losses or layers, and rank the jobs."""
    job_request = _build_job_request(
        assignments, target=target_columns, ignore=ignored_columns, epochs=epochs, seed=seed
    )
    grid = {name: parse_value_list(values) for name, values in split_assignments(variations)}
    client = ApiClient(url)
    with resolve_dataset(client, source, read_options) as dataset_id:
        job_request["dataset"] = dataset_id
        request = {"job": job_request, "vary": grid}
        comparison = client.post_json(build_api_path("comparisons"), request)
    _watch_or_detach(client, comparison, detach, as_json)


def retry_job(
    job_id: Annotated[str, Argument(metavar="ID", help="A job whose diagnosis has a suggestion.")],
    detach: DetachOption = False,
    as_json: JsonOption = False,
    url: UrlOption = None,
) -> None:
    """Submit the request that a job's diagnosis suggests."""
    client = ApiClient(url)
    diagnosis = client.get_json(build_api_path("jobs", job_id), max_points=2)["diagnosis"]
    if not diagnosis or not diagnosis["suggestion"]:
        message = f"Job {job_id} has no suggestion. See `talweg watch {job_id}`."
        exit_with_error(ExitCode.INVALID_REQUEST, message)
    job = client.post_json(build_api_path("jobs"), diagnosis["suggestion"])
    _watch_or_detach(client, job, detach, as_json)


def _build_job_request(assignments: list[str] | None, **fields: object) -> JsonObject:
    """Combine the `fields` that are not None with the `--set` assignments, which override them."""
    request: JsonObject = {name: value for name, value in fields.items() if value is not None}
    if len(request.get("target", ())) == 1:
        request["target"] = request["target"][0]
    apply_assignments(request, assignments)
    return request


def _watch_or_detach(client: ApiClient, run: JsonObject, detach: bool, as_json: bool) -> None:
    if not detach:
        print_stderr(f"Queued {run['id']}.")
        watch_until_finished(client, run["id"], as_json)
    elif as_json:
        print_json(run)
    else:
        print_stdout(run["id"])
