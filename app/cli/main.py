"""Registers the commands. Each defers its heavy imports until it runs, so `--help` is fast."""

from collections.abc import Callable

import typer

from app.cli.commands import (
    aliases,
    evaluation,
    jobs,
    losses,
    monitors,
    prediction,
    processes,
    training,
)

cli = typer.Typer(
    name="talweg",
    help="Compute losses, train dense networks on tabular data, and predict with them.",
    epilog="Exit codes: 0 success, 1 job failed, 2 invalid request, 3 server unavailable, "
    "4 access denied, 5 job cancelled, 6 model not better, 7 incompatible model, "
    "8 alias moved concurrently, 9 alert active.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _register_commands(help_panel: str, **commands: Callable[..., None]) -> None:
    """Register each of `commands` under its keyword, in one section of `--help`."""
    for name, command in commands.items():
        cli.command(name, rich_help_panel=help_panel)(command)


_register_commands(
    "Models and losses",
    train=training.train_model,
    compare=training.compare_hyperparameters,
    predict=prediction.predict_file,
    evaluate=evaluation.evaluate_model,
    loss=losses.compute_loss,
)
cli.add_typer(aliases.commands, name="alias", rich_help_panel="Models and losses")
cli.add_typer(monitors.commands, name="monitor", rich_help_panel="Models and losses")
_register_commands(
    "Jobs",
    jobs=jobs.list_jobs,
    watch=jobs.watch_run,
    cancel=jobs.cancel_run,
    retry=training.retry_job,
)
_register_commands(
    "Server",
    serve=processes.run_server,
    api=processes.run_api,
    worker=processes.run_worker,
    workers=processes.list_workers,
)


def main() -> None:
    cli(prog_name="talweg")
