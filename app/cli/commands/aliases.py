"""`talweg alias` and its subcommands."""

from contextlib import nullcontext
from typing import Annotated

import typer
from typer import Argument, Option

from app.cli.client import ApiClient, build_api_path
from app.cli.datasets import resolve_dataset
from app.cli.exit_codes import ExitCode, exit_with_error
from app.cli.options import AssumeUnseenOption, ClusterByOption, JsonOption, ReadOption, UrlOption
from app.cli.output import JsonObject, print_json, print_stdout, print_table, print_warnings
from app.cli.reports import print_comparison

NameArgument = Annotated[str, Argument(help="Alias name, such as fraud-current.")]

_EXIT_CODES_BY_ERROR = {
    "not_better": ExitCode.NOT_BETTER,
    "incompatible_model": ExitCode.INCOMPATIBLE_MODEL,
    "alias_moved": ExitCode.ALIAS_MOVED,
}

commands = typer.Typer(help="List, move and roll back model aliases.", no_args_is_help=True)


@commands.command("list")
def list_aliases(as_json: JsonOption = False, url: UrlOption = None) -> None:
    """List the aliases and their models."""
    aliases = ApiClient(url).get_json(build_api_path("aliases"))
    if as_json:
        print_json(aliases)
    else:
        names = ("name", "model_id", "updated_at")
        print_table([{name: alias[name] for name in names} for alias in aliases["items"]])


@commands.command("show")
def show_alias(name: NameArgument, as_json: JsonOption = False, url: UrlOption = None) -> None:
    """Show the model of an alias and its history, newest first."""
    alias = ApiClient(url).get_json(build_api_path("aliases", name))
    _print_alias(alias, as_json)
    if not as_json:
        print_table([_summarize_change(change) for change in reversed(alias["changes"])])


@commands.command("set")
def set_alias(
    name: NameArgument,
    model: Annotated[str, Argument(help="Model id, or another alias.")],
    if_better_on: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="A labelled table or a dataset id. Exit with code 6, and do not move the alias, "
            "unless the model is significantly better on it than the current one.",
        ),
    ] = None,
    cluster_by: ClusterByOption = None,
    assume_unseen: AssumeUnseenOption = False,
    force: Annotated[
        bool, Option("--force", help="Allow a model with another task, target or classes.")
    ] = False,
    read_options: ReadOption = None,
    as_json: JsonOption = False,
    url: UrlOption = None,
) -> None:
    """Create or move an alias."""
    client = ApiClient(url)
    with (
        nullcontext()
        if if_better_on is None
        else resolve_dataset(client, if_better_on, read_options)
    ) as dataset_id:
        request = {
            "model": model,
            "if_better_on": dataset_id,
            "cluster_by": cluster_by,
            "assume_unseen": assume_unseen,
            "force": force,
        }
        response = client.send_request(
            "PUT", build_api_path("aliases", name), _EXIT_CODES_BY_ERROR, json=request
        )
        if response.is_error:
            _exit_with_problem(response.json(), as_json)
    alias = client.parse_json(response)
    _print_alias(alias, as_json)
    if not as_json:
        if dataset_id:
            _print_promotion(alias["changes"][-1]["comparison"])
        print_warnings(alias.get("warnings", ()))


@commands.command("rollback")
def roll_back_alias(name: NameArgument, as_json: JsonOption = False, url: UrlOption = None) -> None:
    """Move an alias back to its previous model."""
    _print_alias(ApiClient(url).post_json(build_api_path("aliases", name, "rollback")), as_json)


@commands.command("delete")
def delete_alias(name: NameArgument, url: UrlOption = None) -> None:
    """Delete an alias and its history, but not its model."""
    ApiClient(url).send_request("DELETE", build_api_path("aliases", name))
    print_stdout(f"Deleted {name}.")


def _print_alias(alias: JsonObject, as_json: bool) -> None:
    if as_json:
        print_json(alias)
    else:
        print_stdout(f"{alias['name']}: {alias['model_id']}", style="bold")


def _print_promotion(comparison: JsonObject) -> None:
    print_comparison(comparison, title=f"{comparison['loss']} on {comparison['n']:,} rows")


def _exit_with_problem(problem: JsonObject, as_json: bool) -> None:
    if as_json:
        print_json(problem)
    elif "reference" in problem:
        _print_promotion(problem)
        print_warnings(problem["warnings"])
    exit_with_error(_EXIT_CODES_BY_ERROR[problem["code"]], problem["detail"])


def _summarize_change(change: JsonObject) -> dict[str, object]:
    comparison = change["comparison"]
    return {
        "changed_at": change["changed_at"],
        "action": change["action"],
        "model_id": change["model_id"],
        "key": change["key"],
        "forced": "yes" if change["forced"] else None,
        "better_on": comparison["dataset"] if comparison else None,
    }
