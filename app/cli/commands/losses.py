"""`talweg loss`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from app.cli.client import ApiClient, build_api_path
from app.cli.exit_codes import ExitCode, exit_with_error
from app.cli.options import (
    JsonOption,
    ReadOption,
    UrlOption,
    apply_assignments,
    parse_value_list,
    split_assignments,
)
from app.cli.output import (
    JsonObject,
    print_json,
)
from app.cli.reports import print_loss_report


def compute_loss(
    name: Annotated[str, Argument(help="Loss name, such as mse or binary_crossentropy.")],
    file: Annotated[
        Path | None,
        Argument(exists=True, dir_okay=False, help="A table of labels and predictions."),
    ] = None,
    y_true: Annotated[
        list[str] | None,
        Option("--true", help="Label column, or without a file the values, such as 1,0,1."),
    ] = None,
    y_pred: Annotated[
        list[str] | None,
        Option("--pred", help="Prediction column, or without a file the values, such as 0.9,0.2."),
    ] = None,
    y_reference: Annotated[
        list[str] | None,
        Option("--reference", help="Another model's predictions to compare with, like --pred."),
    ] = None,
    cluster_by: Annotated[
        list[str] | None,
        Option(help="For --reference: a column whose rows have correlated errors, or the values."),
    ] = None,
    group_by: Annotated[
        list[str] | None,
        Option(help="A column, such as store or date:week, or without a file the values."),
    ] = None,
    time_zone: Annotated[
        str | None, Option(help="The time zone of date buckets, such as Europe/Paris.")
    ] = None,
    dataset: Annotated[
        str | None, Option(help="The id of an uploaded dataset, instead of a file.")
    ] = None,
    skip_unlabelled: Annotated[
        bool, Option("--skip-unlabelled", help="Skip and count the rows that have no label.")
    ] = False,
    metrics: Annotated[
        list[str] | None, Option("--metric", help="An additional metric, such as accuracy.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any request field, such as reduction=sum."),
    ] = None,
    read_options: ReadOption = None,
    as_json: JsonOption = False,
    url: UrlOption = None,
) -> None:
    """Compute a loss, with its constant baseline and the rows with the highest loss."""
    client = ApiClient(url)
    path = build_api_path("losses", name)
    lists = {
        "y_true": y_true,
        "y_pred": y_pred,
        "y_reference": y_reference,
        "cluster_by": cluster_by,
        "group_by": group_by,
        "metrics": metrics,
    }
    list_fields = {field: texts for field, texts in lists.items() if texts}
    scalars = {"time_zone": time_zone, "dataset": dataset, "skip_unlabelled": skip_unlabelled}
    request: JsonObject = {field: value for field, value in scalars.items() if value}
    if file and dataset:
        exit_with_error(ExitCode.INVALID_REQUEST, "Specify a file or --dataset, not both.")
    if file:
        query = [(field, text) for field, texts in list_fields.items() for text in texts]
        query += [(field, str(value)) for field, value in request.items()]
        query += split_assignments(assignments) + split_assignments(read_options)
        report = client.parse_json(client.post_file(path, file, query))
    elif dataset or (y_true and y_pred):
        for field, texts in list_fields.items():
            has_column_names = dataset and field != "metrics"
            request[field] = texts if has_column_names else parse_value_list(",".join(texts))
        apply_assignments(request, assignments)
        report = client.post_json(path, request)
    else:
        message = "Specify a file, --dataset, or inline values such as --true 1,0 --pred 0.9,0.2."
        exit_with_error(ExitCode.INVALID_REQUEST, message)
    if as_json:
        print_json(report)
    else:
        print_loss_report(report)
