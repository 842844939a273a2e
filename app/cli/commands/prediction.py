"""`talweg predict`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from app.cli.client import ApiClient, build_api_path
from app.cli.exit_codes import ExitCode, exit_with_error
from app.cli.options import JsonOption, ReadOption, UrlOption, split_assignments
from app.cli.output import format_value, print_stderr, stdout_console


def predict_file(
    model: Annotated[str, Argument(help="Model id or alias.")],
    file: Annotated[
        Path,
        Argument(exists=True, dir_okay=False, help="A table, such as CSV, xlsx, Parquet or .npz."),
    ],
    output_path: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, help="Write to this file.")
    ] = None,
    explain: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Add each row's N most influential columns."),
    ] = None,
    explain_output: Annotated[
        str | None, Option(help="The class, target or quantile that --explain explains.")
    ] = None,
    explain_rows: Annotated[
        int | None, Option(min=1, metavar="N", help="Explain only the first N rows.")
    ] = None,
    read_options: ReadOption = None,
    as_json: JsonOption = False,
    url: UrlOption = None,
) -> None:
    """Predict each row of a table, and print the predictions as CSV."""
    query = split_assignments(read_options)
    options = {"explain": explain, "explain_output": explain_output, "explain_rows": explain_rows}
    query += [(name, str(value)) for name, value in options.items() if value is not None]
    response = ApiClient(url).post_file(
        build_api_path("models", model, "predict"),
        file,
        query=query,
        accept="application/json" if as_json else "text/csv",
    )
    if warning_codes := response.headers.get("talweg-warnings"):
        print_stderr(f"Warning: {warning_codes}. Use --json for details.", style="yellow")
    if output_path:
        _write_output_file(output_path, response.content)
    elif stdout_console.is_terminal:
        print("\n".join(map(format_value, response.text.splitlines())))
    else:
        sys.stdout.buffer.write(response.content)


def _write_output_file(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        exit_with_error(ExitCode.INVALID_REQUEST, f"Cannot write {path}: {error.strerror}.")
