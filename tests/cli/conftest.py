import shlex

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from benchmarks.harness.samples import generate_orders_csv


@pytest.fixture
def run_cli(server, tmp_path, monkeypatch):
    """A function that runs `talweg` in a directory with orders.csv, and asserts its exit code."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "orders.csv").write_text(generate_orders_csv())

    def run_cli(arguments, expected_exit_code=0):
        environment = {"TALWEG_URL": server.url, "TALWEG_API_KEY": None}
        result = CliRunner().invoke(
            cli, shlex.split(arguments), env=environment, catch_exceptions=False
        )
        assert result.exit_code == expected_exit_code, result.output
        return result

    return run_cli
