"""docker-compose.yml, without a Docker engine: its services run as local processes."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack

import pytest

from app.api.auth import check_bind_address
from app.config import Settings
from benchmarks.harness.client import Client, assert_success
from benchmarks.harness.deployment import COLD_START_SECONDS, COMMAND, ROOT, build_environment
from benchmarks.harness.processes import Process, find_free_port, find_program
from benchmarks.harness.samples import JOB_REQUEST

pytestmark = pytest.mark.integration


class LocalCompose(ExitStack):
    """Runs the services' commands on loopback ports, with `directory` in place of the volume."""

    def __init__(self, services, directory):
        super().__init__()
        self.services = services
        self.directory = directory
        self.ports = {"redis": find_free_port(), "api": find_free_port()}
        self._programs = {
            "talweg": COMMAND,
            "python": [sys.executable],
            "redis-server": [find_program("redis-server")],
            "redis-cli": [find_program("redis-cli")],
        }
        self._replacements = {
            "6379": str(self.ports["redis"]),
            "8000": str(self.ports["api"]),
            "//redis:": "//127.0.0.1:",
            "//api:": "//127.0.0.1:",
            "0.0.0.0": "127.0.0.1",
            "/data": str(directory / "data"),
        }

    def start_service(self, name):
        command = self._localize_command(self.services[name]["command"])
        if name == "redis":
            command += ["--bind", "127.0.0.1"]
        log_path = self.directory / f"{name}.log"
        options = {"env": self._build_environment(name), "cwd": self.directory}
        return self.enter_context(Process(command, log_path, self.ports.get(name), **options))

    def is_healthy(self, name):
        _, *healthcheck = self.services[name]["healthcheck"]["test"]  # The first item is "CMD".
        command = self._localize_command(healthcheck)
        result = subprocess.run(command, env=self._build_environment(name), capture_output=True)
        return result.returncode == 0

    def _build_environment(self, service_name):
        variables = self.services[service_name].get("environment", {})
        localized = {name: self._localize_text(value) for name, value in variables.items()}
        return build_environment() | localized

    def _localize_command(self, command):
        program, *arguments = command
        return [*self._programs[program], *map(self._localize_text, arguments)]

    def _localize_text(self, text):
        pattern = "|".join(map(re.escape, self._replacements))
        return re.sub(pattern, lambda match: self._replacements[match[0]], text)


@pytest.fixture(scope="module")
def services():
    """The services, as `docker-compose config` resolves them."""
    command = [find_program("docker-compose"), "config", "--format", "json"]
    output = subprocess.check_output(command, cwd=ROOT, env=build_environment())
    return json.loads(output)["services"]


def test_only_api_port_is_published_and_only_on_loopback(services):
    ports_by_service = {name: service.get("ports") for name, service in services.items()}
    [port] = ports_by_service.pop("api")
    assert (port["host_ip"], port["published"], port["target"]) == ("127.0.0.1", "8000", 8000)
    assert ports_by_service == {"worker": None, "redis": None}


def test_api_and_worker_mount_same_named_volume(services):
    for service in (services["api"], services["worker"]):
        [volume] = service["volumes"]
        assert (volume["type"], volume["source"]) == ("volume", "data")
        assert volume["target"] == service["environment"]["TALWEG_DATA_DIR"]


def test_worker_has_no_container_name_that_would_prevent_scaling(services):
    assert "container_name" not in services["worker"]


def test_api_settings_allow_container_address_and_host_name(services, monkeypatch):
    variables = services["api"]["environment"]
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    check_bind_address(Settings(host=variables["TALWEG_HOST"]))
    assert "api" in Settings().allowed_hosts


def test_service_commands_pass_healthchecks_and_run_job(services, tmp_path):
    with (
        LocalCompose(services, tmp_path) as compose,
        Client(f"http://127.0.0.1:{compose.ports['api']}") as client,
    ):
        compose.start_service("redis").wait_until_listening()
        compose.start_service("api").wait_until_listening(COLD_START_SECONDS)
        assert compose.is_healthy("redis")
        assert compose.is_healthy("api")
        assert not compose.is_healthy("worker")

        worker = compose.start_service("worker")
        worker.wait_for(client.is_ready, "/readyz to return 200", COLD_START_SECONDS)
        assert compose.is_healthy("worker")
        assert client.run_job(JOB_REQUEST)["status"] == "succeeded"
        assert_success(client.get("/readyz", headers={"Host": "api:8000"}))
        assert worker.stop() == 0
