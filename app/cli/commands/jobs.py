"""`talweg jobs`, `watch` and `cancel`. A run is either a job or a comparison."""

from typing import Annotated

from typer import Argument, Option

from app.cli.client import ApiClient, build_api_path, build_run_path
from app.cli.options import JsonOption, UrlOption
from app.cli.output import JsonObject, print_json, print_stdout, print_table
from app.cli.watching import watch_until_finished

RunIdArgument = Annotated[str, Argument(metavar="ID", help="Job id or comparison id.")]


def list_jobs(
    status: Annotated[
        str | None, Option(help="queued, running, succeeded, failed or cancelled.")
    ] = None,
    limit: Annotated[int, Option(help="Maximum number of jobs to list.")] = 20,
    as_json: JsonOption = False,
    url: UrlOption = None,
) -> None:
    """List jobs, newest first."""
    page = ApiClient(url).get_json(build_api_path("jobs"), status=status, limit=limit)
    if as_json:
        print_json(page)
    else:
        print_table([_summarize_job(job) for job in page["items"]])


def watch_run(run_id: RunIdArgument, as_json: JsonOption = False, url: UrlOption = None) -> None:
    """Show the progress of a job or a comparison until it ends, then its result."""
    watch_until_finished(ApiClient(url), run_id, as_json)


def cancel_run(run_id: RunIdArgument, as_json: JsonOption = False, url: UrlOption = None) -> None:
    """Cancel a job or a comparison. The best model so far is saved."""
    run = ApiClient(url).post_json(build_run_path(run_id, "cancel"))
    if as_json:
        print_json(run)
    else:
        status = "stopping" if run["status"] == "running" else run["status"]
        print_stdout(f"{run['id']}: {status}")


def _summarize_job(job: JsonObject) -> dict[str, object]:
    return {
        "id": job["id"],
        "status": job["status"],
        "target": job["spec"].get("target"),
        "loss": job["result"]["loss"] if job["result"] else None,
        "verdict": job["diagnosis"]["verdict"] if job["diagnosis"] else None,
    }
