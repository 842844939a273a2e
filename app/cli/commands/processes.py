"""`talweg serve`, `api`, `worker` and `workers`. Settings come from `TALWEG_*` variables."""

import socket
from typing import Annotated

from typer import Option

from app.cli.client import ApiClient, build_api_path
from app.cli.exit_codes import ExitCode, exit_with_error
from app.cli.options import JsonOption, UrlOption
from app.cli.output import print_json, print_table


def run_server() -> None:
    """Run the API, the dashboard and a worker. Requires neither Redis nor a database server."""
    from app.cli.startup import start_api

    start_api(with_worker=True)


def run_api() -> None:
    """Run the API and the dashboard."""
    from app.cli.startup import start_api

    start_api(with_worker=False)


def run_worker() -> None:
    """Run a worker, which trains up to TALWEG_WORKERS jobs concurrently."""
    from app.cli.startup import exec_worker

    exec_worker()


def list_workers(
    local_only: Annotated[bool, Option("--local", help="List only this host's workers.")] = False,
    as_json: JsonOption = False,
    url: UrlOption = None,
) -> None:
    """List live workers. Exits with code 3 if there are none."""
    workers = ApiClient(url).get_json(build_api_path("workers"))["items"]
    if local_only:
        workers = [worker for worker in workers if worker["host"] == socket.gethostname()]
    if not workers:
        message = "No worker is running. Start one with `talweg worker`."
        exit_with_error(ExitCode.SERVER_UNAVAILABLE, message)
    if as_json:
        print_json({"items": workers})
        return
    print_table(
        [
            {"host": worker["host"], "pid": worker["pid"], "job": worker["job_id"]}
            for worker in workers
        ]
    )
