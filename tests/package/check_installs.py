"""Installation from a wheel and from a Git URL. It needs a package index, so only CI runs it."""

import subprocess
import sys

import pytest

from benchmarks.harness.deployment import ROOT, TalwegProcess, build_environment
from benchmarks.harness.processes import find_free_port, find_program
from benchmarks.harness.samples import generate_orders_csv

pytestmark = [pytest.mark.integration, pytest.mark.timeout(1200)]


def build_wheel(output_directory):
    subprocess.run([find_program("uv"), "build", "--out-dir", output_directory, ROOT], check=True)
    [wheel_path] = output_directory.glob("*.whl")
    return wheel_path


@pytest.mark.parametrize("source_kind", ["wheel", "git"])
def test_installed_command_trains_in_directory_with_conflicting_packages(source_kind, tmp_path):
    uv_path = find_program("uv")
    venv_directory = tmp_path / "venv"
    subprocess.run([uv_path, "venv", "--python", sys.executable, venv_directory], check=True)
    source = build_wheel(tmp_path / "dist") if source_kind == "wheel" else f"git+{ROOT.as_uri()}"
    install_command = [uv_path, "pip", "install", "--quiet", "--python", venv_directory, source]
    subprocess.run(install_command, check=True)

    project_directory = tmp_path / "project"
    for package_name in ("app", "worker"):
        package_directory = project_directory / package_name
        package_directory.mkdir(parents=True)
        (package_directory / "__init__.py").write_text("raise SystemExit('not Talweg')")
    (project_directory / "orders.csv").write_text(generate_orders_csv())

    command = [venv_directory / "bin" / "talweg"]
    settings = {"port": find_free_port(), "data_dir": tmp_path / "data", "workers": 1}
    environment = build_environment(**settings)
    del environment["PYTHONPATH"]
    popen_options = {"cwd": project_directory, "env": environment}
    with TalwegProcess("serve", tmp_path / "log", settings, command, **popen_options) as server:
        client = server.wait_until_ready().client
        train_command = [*command, "train", "orders.csv", "--target", "returned"]
        assert "succeeded" in subprocess.check_output(train_command, text=True, **popen_options)
        for path in ("/", "/docs", "/docs/swagger-ui-bundle.js"):
            assert client.get(path).status_code == 200
        assert server.stop() == 0
