"""Starts Talweg processes through the `talweg` command, with settings in the environment."""

import os
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.harness.client import Client
from benchmarks.harness.processes import Process, find_free_port

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-P", "-m", "app.cli"]
COLD_START_SECONDS = 600


def build_environment(**settings):
    """Return os.environ with `settings` as its only TALWEG_* variables: `port` is TALWEG_PORT."""
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("TALWEG_")}
    variables = {f"TALWEG_{name.upper()}": str(value) for name, value in settings.items()}
    return {**inherited, "PYTHONPATH": str(ROOT), **variables}


class TalwegProcess(Process):
    """`talweg serve`, `api` or `worker`. `url` and `client` apply to the first two."""

    def __init__(self, subcommand, log_path, settings, command=COMMAND, **popen_options):
        self.settings = {"port": find_free_port(), **settings}
        self.url = f"http://127.0.0.1:{self.settings['port']}"
        self.client = Client(self.url, settings.get("api_key"))
        options = {"env": build_environment(**self.settings), **popen_options}
        super().__init__([*command, subcommand], log_path, self.settings["port"], **options)

    def wait_until_ready(self):
        self.wait_for(self.client.is_ready, "/readyz to return 200", COLD_START_SECONDS)
        return self

    def __exit__(self, *_):
        self.client.close()
        super().__exit__()


class Deployment(ExitStack):
    """Talweg processes with common `settings` and one data directory. All are killed on exit."""

    def __init__(self, directory=None, **settings):
        """`directory` holds the logs and the data. It defaults to a temporary directory."""
        super().__init__()
        self.directory = Path(directory or self.enter_context(tempfile.TemporaryDirectory()))
        self.settings = {"data_dir": self.directory / "data", "workers": 1, **settings}
        self.processes = []

    def start_process(self, subcommand, **settings):
        """Start `talweg <subcommand>` without waiting for it."""
        log_path = self.directory / f"{subcommand}-{len(self.processes)}.log"
        process = self.enter_context(TalwegProcess(subcommand, log_path, self.settings | settings))
        self.processes.append(process)
        return process

    def start_server(self, **settings):
        """Start `talweg serve`, and wait until its API and its worker are ready."""
        return self.start_process("serve", **settings).wait_until_ready()

    def start_api(self, **settings):
        """Start `talweg api`, and wait until it accepts connections."""
        return self.start_process("api", **settings).wait_until_listening(COLD_START_SECONDS)

    def start_worker(self, **settings):
        """Start `talweg worker` without waiting for it."""
        return self.start_process("worker", **settings)


@contextmanager
def run_temporary_server(**settings):
    """Yield a client of a new `talweg serve` with an empty data directory."""
    with Deployment() as deployment:
        yield deployment.start_server(**settings).client
