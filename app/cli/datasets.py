"""Resolves an argument that is either a table file or a dataset id."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from app.cli.client import ApiClient, build_api_path
from app.cli.exit_codes import ExitCode
from app.cli.options import split_assignments
from app.cli.output import print_stderr, print_warnings

_REJECTION_EXIT_CODES = (
    ExitCode.INVALID_REQUEST,
    ExitCode.NOT_BETTER,
    ExitCode.INCOMPATIBLE_MODEL,
    ExitCode.ALIAS_MOVED,
)


def is_dataset_id(source: str) -> bool:
    file_path = Path(source)
    return source.startswith("dataset_") and not file_path.suffix and not file_path.exists()


@contextmanager
def resolve_dataset(
    client: ApiClient, source: str, read_options: list[str] | None
) -> Iterator[str]:
    """Yield the id of the dataset for `source`, uploading it first if it is a file.

    An uploaded dataset is deleted if the server rejects the request inside the `with` block.
    """
    if is_dataset_id(source):
        yield source
        return
    file_path = Path(source)
    query = split_assignments(read_options)
    dataset = client.parse_json(client.post_file(build_api_path("datasets"), file_path, query))
    print_stderr(f"Uploaded {file_path.name} ({dataset['rows']:,} rows).")
    print_warnings(dataset["warnings"])
    try:
        yield dataset["id"]
    except typer.Exit as error:
        if error.exit_code in _REJECTION_EXIT_CODES:
            client.send_request("DELETE", build_api_path("datasets", dataset["id"]))
        raise
