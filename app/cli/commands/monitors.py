"""`talweg monitor` and its subcommands."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from app.cli.client import ApiClient, build_api_path
from app.cli.exit_codes import ExitCode
from app.cli.options import JsonOption, ReadOption, UrlOption, apply_assignments, split_assignments
from app.cli.output import (
    JsonObject,
    print_fields,
    print_json,
    print_stdout,
    print_table,
    print_warnings,
)

NameArgument = Annotated[str, Argument(help="Monitor name, such as demand.")]
FileArgument = Annotated[
    Path, Argument(exists=True, dir_okay=False, help="A table, such as CSV, xlsx or Parquet.")
]
IdOption = Annotated[str | None, Option("--id", help="Id column.", show_default="id")]
LabelOption = Annotated[
    list[str] | None, Option("--true", help="Label column.", show_default="y_true")
]
CheckOption = Annotated[bool, Option("--check", help="Exit with code 9 if an alert is active.")]

_PAGE_SIZE = 100

commands = typer.Typer(help="Track the loss of predictions over time.", no_args_is_help=True)


@commands.command("create")
def create_monitor(
    name: NameArgument,
    loss: Annotated[str, Option(help="Loss name, such as mae or binary_crossentropy.")],
    metrics: Annotated[
        list[str] | None, Option("--metric", help="An additional metric, such as wape.")
    ] = None,
    segments: Annotated[
        list[str] | None, Option("--segment", help="A column to store, for --group-by.")
    ] = None,
    feed: Annotated[
        str | None, Option(metavar="ALIAS", help="Store every prediction of this alias.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any field, such as retention_days=400."),
    ] = None,
    as_json: JsonOption = False,
    url: UrlOption = None,
) -> None:
    """Create a monitor, or replace its whole definition. Its rows are kept."""
    request: JsonObject = {"loss": loss, "metrics": metrics or [], "segments": segments or None}
    if feed is not None:
        request["feed"] = {"alias": feed}
    apply_assignments(request, assignments)
    client = ApiClient(url)
    response = client.send_request("PUT", build_api_path("monitors", name), json=request)
    _print_monitor(client.parse_json(response), as_json)


@commands.command("list")
def list_monitors(
    check: CheckOption = False, as_json: JsonOption = False, url: UrlOption = None
) -> None:
    """List all monitors, newest first."""
    client, path = ApiClient(url), build_api_path("monitors")
    page = client.get_json(path, limit=_PAGE_SIZE)
    monitors = page["items"]
    while page["next_cursor"]:
        page = client.get_json(path, limit=_PAGE_SIZE, cursor=page["next_cursor"])
        monitors += page["items"]
    if as_json:
        print_json(page | {"items": monitors})
    else:
        print_table([{"name": each["name"]} | _summarize_monitor(each) for each in monitors])
    _exit_if_alerting(check and any(monitor["alerting"] for monitor in monitors))


@commands.command("show")
def show_monitor(
    name: NameArgument,
    check: CheckOption = False,
    as_json: JsonOption = False,
    url: UrlOption = None,
) -> None:
    """Show a monitor's row counts and active alerts."""
    monitor = ApiClient(url).get_json(build_api_path("monitors", name))
    _print_monitor(monitor, as_json)
    _exit_if_alerting(check and monitor["alerting"])


@commands.command("predictions")
def send_predictions(
    name: NameArgument,
    file: FileArgument,
    id_column: IdOption = None,
    time: Annotated[str | None, Option(help="Time column.", show_default="time")] = None,
    y_pred: Annotated[
        list[str] | None, Option("--pred", help="Prediction column.", show_default="y_pred")
    ] = None,
    y_true: LabelOption = None,
    weight: Annotated[
        str | None, Option(help="Weight column.", show_default="sample_weight")
    ] = None,
    read_options: ReadOption = None,
    as_json: JsonOption = False,
    url: UrlOption = None,
) -> None:
    """Store a file of predictions. An id that is sent again replaces its row."""
    query = _build_query(
        id=id_column, time=time, y_pred=y_pred, y_true=y_true, sample_weight=weight
    )
    query += split_assignments(read_options)
    _send_rows(
        ApiClient(url), build_api_path("monitors", name, "predictions"), file, query, as_json
    )


@commands.command("labels")
def send_labels(
    name: NameArgument,
    file: FileArgument,
    id_column: IdOption = None,
    y_true: LabelOption = None,
    read_options: ReadOption = None,
    as_json: JsonOption = False,
    url: UrlOption = None,
) -> None:
    """Store a file of labels, which join the predictions by id."""
    query = _build_query(id=id_column, y_true=y_true) + split_assignments(read_options)
    _send_rows(ApiClient(url), build_api_path("monitors", name, "labels"), file, query, as_json)


@commands.command("history")
def show_history(
    name: NameArgument,
    frequency: Annotated[str, Option(help="hour, day, week or month.")] = "day",
    group_by: Annotated[list[str] | None, Option(help="A segment column.")] = None,
    start: Annotated[str | None, Option(help="The first date or time.")] = None,
    end: Annotated[str | None, Option(help="The date or time to stop before.")] = None,
    time_zone: Annotated[str | None, Option(help="Such as Europe/Paris.")] = None,
    check: CheckOption = False,
    as_json: JsonOption = False,
    url: UrlOption = None,
) -> None:
    """Show the loss of each period, and the alerts."""
    query = _build_query(
        frequency=frequency, group_by=group_by, start=start, end=end, time_zone=time_zone
    )
    client = ApiClient(url)
    path = build_api_path("monitors", name, "history")
    history = client.parse_json(client.send_request("GET", path, params=query))
    active_alerts = [alert for alert in history["alerts"] if alert["active"]]
    if as_json:
        print_json(history)
    else:
        alert_keys = set(map(_get_point_key, history["alerts"]))
        print_table(
            [
                _summarize_point(history, point, _get_point_key(point) in alert_keys)
                for point in history["points"]
            ]
        )
        _print_alerts(active_alerts, history["warnings"])
    _exit_if_alerting(check and bool(active_alerts))


@commands.command("delete")
def delete_monitor(name: NameArgument, url: UrlOption = None) -> None:
    """Delete a monitor with all of its predictions and labels."""
    ApiClient(url).send_request("DELETE", build_api_path("monitors", name))
    print_stdout(f"Deleted {name}.")


def _build_query(**options: str | list[str] | None) -> list[tuple[str, str]]:
    return [
        (name, text)
        for name, value in options.items()
        for text in ([value] if isinstance(value, str) else value or ())
    ]


def _send_rows(
    client: ApiClient, path: str, file: Path, query: list[tuple[str, str]], as_json: bool
) -> None:
    report = client.parse_json(client.post_file(path, file, query))
    if as_json:
        print_json(report)
    else:
        print_fields(
            {name: report[name] for name in ("stored", "replaced", "unmatched", "skipped")}
        )
        print_warnings(report["warnings"])


def _summarize_monitor(monitor: JsonObject) -> dict[str, object]:
    return {
        "loss": monitor["loss"],
        "labelled": monitor["n"],
        "pending": monitor["pending"],
        "last_time": monitor["last_time"],
        "feed": monitor["feed"]["alias"] if monitor["feed"] else None,
        "alerting": "yes" if monitor["alerting"] else "no",
    }


def _print_monitor(monitor: JsonObject, as_json: bool) -> None:
    if as_json:
        print_json(monitor)
        return
    print_stdout(monitor["name"], style="bold")
    details = {name: monitor[name] for name in ("unmatched_labels", "segment_columns")}
    print_fields(_summarize_monitor(monitor) | details)
    _print_alerts(monitor["active_alerts"], monitor["warnings"])


def _print_alerts(alerts: list[JsonObject], warnings: list[JsonObject]) -> None:
    for alert in alerts:
        print_stdout(f"Alert: {alert['detail']}", style="red")
    print_warnings(warnings)


def _get_point_key(point: JsonObject) -> str:
    return json.dumps([point["time"], point.get("group")])


def _summarize_point(history: JsonObject, point: JsonObject, has_alert: bool) -> dict[str, object]:
    row = {"time": point["time"] if history["frequency"] == "hour" else point["time"][:10]}
    if "group" in point:
        group = point["group"]
        row["group"] = list(group.values()) if isinstance(group, dict) else group
    row |= {"n": point["n"], "pending": point["pending"], history["loss"]: point["value"]}
    row["baseline"] = point["baseline"]["value"] if point["baseline"] else None
    for name, value in point["metrics"].items():
        row[name] = "(use --json)" if isinstance(value, list | dict) else value
    return row | {"alert": "yes" if has_alert else None}


def _exit_if_alerting(is_alerting: bool) -> None:
    if is_alerting:
        raise typer.Exit(ExitCode.ALERTING)
