"""`talweg evaluate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from app.cli.client import ApiClient, build_api_path
from app.cli.datasets import is_dataset_id
from app.cli.exit_codes import ExitCode, exit_with_error
from app.cli.options import (
    AssumeUnseenOption,
    ClusterByOption,
    JsonOption,
    ReadOption,
    UrlOption,
    split_assignments,
)
from app.cli.output import print_json
from app.cli.reports import print_loss_report


def evaluate_model(
    model: Annotated[str, Argument(help="Model id or alias.")],
    source: Annotated[
        str | None,
        Argument(
            metavar="[FILE]",
            help="A table with the target column, or a dataset id.",
            show_default="the validation rows of the model's job",
        ),
    ] = None,
    reference: Annotated[
        str | None, Option(metavar="MODEL", help="Id or alias of a model to compare with.")
    ] = None,
    cluster_by: ClusterByOption = None,
    assume_unseen: AssumeUnseenOption = False,
    require_better: Annotated[
        bool, Option("--require-better", help="Exit with code 6 unless the verdict is better.")
    ] = False,
    metrics: Annotated[
        list[str] | None, Option("--metric", help="A metric to report, such as accuracy.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any request field, such as group_by=store."),
    ] = None,
    read_options: ReadOption = None,
    as_json: JsonOption = False,
    url: UrlOption = None,
) -> None:
    """Compute a model's loss on labelled rows, and optionally compare it with another model."""
    if require_better and reference is None:
        exit_with_error(ExitCode.INVALID_REQUEST, "--require-better needs --reference.")
    fields = {"reference": reference, "cluster_by": cluster_by}
    query = [(name, value) for name, value in fields.items() if value is not None]
    query += [("assume_unseen", "true")] if assume_unseen else []
    query += [("metrics", metric) for metric in metrics or ()]
    query += split_assignments(assignments) + split_assignments(read_options)

    client, path = ApiClient(url), build_api_path("models", model, "evaluate")
    if source is None:
        response = client.send_request("GET", path, params=query)
    elif is_dataset_id(source):
        response = client.send_request("POST", path, params=query, json={"dataset": source})
    else:
        response = client.post_file(path, Path(source), query)
    report = client.parse_json(response)
    if as_json:
        print_json(report)
    else:
        print_loss_report(report)
    if require_better and report["reference"]["verdict"] != "better":
        raise typer.Exit(ExitCode.NOT_BETTER)
