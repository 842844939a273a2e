"""Streams a run (a job or a comparison) until it ends, and prints its result."""

from contextlib import nullcontext
from typing import NoReturn

import typer
from rich.live import Live

from app.cli.chart import render_curve
from app.cli.client import ApiClient, build_run_path
from app.cli.exit_codes import ExitCode, exit_with_error
from app.cli.output import (
    JsonObject,
    format_value,
    print_fields,
    print_json,
    print_stdout,
    print_table,
    print_warnings,
    stderr_console,
    stdout_console,
)
from app.cli.progress import ProgressDisplay

_EXIT_CODES_BY_STATUS = {"failed": ExitCode.JOB_FAILED, "cancelled": ExitCode.JOB_CANCELLED}


def watch_until_finished(client: ApiClient, run_id: str, as_json: bool) -> NoReturn:
    """Show the run's progress, print its result, and exit with the code for its final status."""
    try:
        run = _stream_progress(client, run_id)
    except KeyboardInterrupt:
        exit_with_error(
            ExitCode.INTERRUPTED,
            "Training continues on the server. To watch or cancel it:\n"
            f"  talweg watch {run_id}\n  talweg cancel {run_id}",
        )
    if as_json:
        print_json(run)
    elif "leaderboard" in run:
        _print_comparison(run)
    else:
        _print_job(run)
    raise typer.Exit(_EXIT_CODES_BY_STATUS.get(run["status"], ExitCode.SUCCESS))


def _stream_progress(client: ApiClient, run_id: str) -> JsonObject:
    """Return the finished run, which is the data of the stream's last event, `end`."""
    display = ProgressDisplay()
    live = Live(display, console=stderr_console, transient=True, refresh_per_second=6)
    with live if stderr_console.is_terminal else nullcontext():
        for event in client.stream_events(build_run_path(run_id, "events")):
            if event.name != "end":
                display.handle_event(event)
    return event.data


def _print_job(job: JsonObject) -> None:
    if chart := render_curve(job["curve"]):
        stdout_console.print(chart, end="\n\n")
    print_stdout(f"Job {job['id']} {job['status']}.", style="bold")
    result, diagnosis = job["result"], job["diagnosis"]
    if result:
        _print_result(result, job["spec"])
    print_warnings(job["warnings"])
    if diagnosis:
        style = "green" if diagnosis["verdict"] == "healthy" else "yellow"
        print_stdout(f"Verdict: {diagnosis['verdict']}. {diagnosis['detail']}", style=style)
        if diagnosis["suggestion"]:
            print_stdout(f"To run the suggested fix: talweg retry {job['id']}")
    elif job["error"]:
        print_stdout(job["error"]["detail"], style="red")
    if result and result["model_id"]:
        print_stdout(f"To use the model: talweg predict {result['model_id']} FILE")


def _print_result(result: JsonObject, spec: JsonObject) -> None:
    loss_label = f"{result['scored_on']} {spec['loss']['name']}"
    baseline_loss = format_value(result["baseline"]["value"])
    print_fields(
        {
            loss_label: f"{format_value(result['loss'])} (constant baseline: {baseline_loss})",
            **result["metrics"],
            "best epoch": f"{result['best_epoch']} of {result['epochs_run']}",
            "dataset": spec["dataset"],
            "model": result["model_id"],
        }
    )


def _print_comparison(comparison: JsonObject) -> None:
    print_stdout(f"Comparison {comparison['id']} {comparison['status']}.", style="bold")
    print_table(
        [
            {
                "rank": entry["rank"],
                **entry["varied"],
                entry["ranked_by"]: entry["score"],
                "verdict": entry["verdict"] or entry["status"],
                "job": entry["job_id"],
            }
            for entry in comparison["leaderboard"]
        ]
    )
