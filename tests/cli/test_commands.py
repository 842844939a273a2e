"""The client commands, against a real server."""

import csv
import io
import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from benchmarks.harness.client import assert_success
from benchmarks.harness.deployment import COMMAND, ROOT, build_environment
from benchmarks.harness.samples import LONG_JOB_REQUEST, generate_orders_csv

pytestmark = pytest.mark.integration


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "app.cli", "--help"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "train" in result.stdout
    assert re.search(r"\| +typer\n", result.stderr)
    assert not re.findall(r"\| +(numba|numpy|polars|fastapi|celery|sqlalchemy)\n", result.stderr)


def test_train_prints_curve_verdict_and_working_predict_command(run_cli, tmp_path):
    output = run_cli("train orders.csv --target returned --seed 1").stdout
    assert re.search("[\u2801-\u28ff]{10}", output)  # Braille characters
    assert "Verdict: " in output
    predict_command = re.search(r"talweg (predict \w+) FILE", output)[1] + " orders.csv"

    predictions = json.loads(run_cli(f"{predict_command} --json").stdout)["predictions"]
    labels = [row["returned"] for row in csv.DictReader(io.StringIO(generate_orders_csv()))]
    pairs = zip(predictions, labels, strict=True)
    assert sum(prediction == label for prediction, label in pairs) > 0.8 * len(labels)
    run_cli(f"{predict_command} -o out.csv")
    assert (tmp_path / "out.csv").read_bytes() == run_cli(predict_command).stdout_bytes
    header = run_cli(f"{predict_command} --explain 1").stdout.splitlines()[0]
    assert header.endswith("base_value,column_1,value_1,contribution_1,remainder")
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 1 + len(labels)


def test_train_options_set_spec_fields(run_cli):
    arguments = (
        "train orders.csv -t price --ignore kind --loss huber --set loss.params.delta=2 --epochs 3 "
        "--optimizer sgd --learning-rate 0.02 --hidden 4,3 --batch-size full --json"
    )
    job = json.loads(run_cli(arguments).stdout)
    spec = job["spec"]
    assert spec["loss"] == {"name": "huber", "params": {"delta": 2}}
    assert (spec["optimizer"]["name"], spec["optimizer"]["learning_rate"]) == ("sgd", 0.02)
    assert (spec["model"]["hidden"], spec["batch_size"]) == ([4, 3], "full")
    assert (spec["ignore"], job["curve"]["epoch"]) == (["kind"], [1, 2, 3])
    assert job["id"] in run_cli("jobs --status succeeded").stdout
    run_cli(f"train {spec['dataset']} -t price --epochs 1")


def test_diverged_job_exits_with_code_1_and_retry_succeeds(run_cli):
    arguments = "train orders.csv -t price --optimizer sgd --learning-rate 1e3 --epochs 20"
    output = run_cli(arguments, expected_exit_code=1).stdout
    assert "Verdict: diverged" in output
    assert "succeeded" in run_cli(re.search(r"talweg (retry \w+)", output)[1]).stdout


def test_invalid_request_exits_with_code_2_and_deletes_uploaded_dataset(run_cli, api_client):
    initial_datasets = assert_success(api_client.get("/v1/datasets"))
    assert "'returned'" in run_cli("train orders.csv -t returnd", expected_exit_code=2).stderr
    assert "none.csv" in run_cli("train none.csv -t returned", expected_exit_code=2).stderr
    assert assert_success(api_client.get("/v1/datasets")) == initial_datasets


def test_compare_ranks_every_combination(run_cli):
    grid = "--vary optimizer=sgd,adam --vary hidden=[],[4]"
    comparison_id = run_cli(f"compare orders.csv -t returned --epochs 5 {grid} --detach").stdout
    output = run_cli(f"watch {comparison_id}").stdout
    rows = re.findall(r"^(\d) +(sgd|adam) +(\[4?\])", output, re.MULTILINE)
    assert [rank for rank, _, _ in rows] == ["1", "2", "3", "4"]
    assert len({(optimizer, hidden) for _, optimizer, hidden in rows}) == 4


def test_loss_accepts_inline_values(run_cli):
    result = run_cli("loss bce --true 1,0,1,0 --pred 0.9,.2,0.3,0.95 --metric accuracy")
    assert "binary_crossentropy: 1.13205" in result.stdout
    assert re.search(r"accuracy +0.5\n", result.stdout)
    assert "Warning" in result.stderr


def test_loss_reads_file_and_neutralizes_markup_and_escape_sequences(run_cli, tmp_path):
    (tmp_path / "week.csv").write_text("store,sold,forecast\n[red]A\x1b[2J,1,2\nB,4,1\nB,2,2\n")
    arguments = "loss mae week.csv --true sold --pred forecast --set group_by=store"
    assert json.loads(run_cli(f"{arguments} --json").stdout)["value"] == pytest.approx(4 / 3)
    assert "[red]A?[2J" in run_cli(arguments).stdout


def test_loss_compares_and_groups_a_file_a_dataset_or_values(run_cli, api_client, tmp_path):
    rows = [f"2027-01-{day:02}T23:30:00Z,5,6,9" for day in range(3, 11)]
    content = "\n".join(["time,sold,new,old", *rows, "2027-01-11T09:00:00Z,,6,9"])
    (tmp_path / "days.csv").write_text(content)
    dataset_id = api_client.post("/v1/datasets", content=content).json()["id"]
    options = (
        "--true sold --pred new --reference old --cluster-by time:day --group-by time:week "
        "--time-zone Asia/Tokyo --skip-unlabelled --metric wape"
    )
    output = run_cli(f"loss mae days.csv {options}").stdout
    assert output == run_cli(f"loss mae --dataset {dataset_id} {options}").stdout
    for pattern in (r"verdict +better", r"unlabelled rows +1", r"2027-01-04 +7 +1 +87.5% +0 +0.2"):
        assert re.search(pattern, output)
    arguments = "loss zero_one --true a,b --pred a,a --reference b,a --group-by x,y --json"
    assert json.loads(run_cli(arguments).stdout)["reference"]["difference"] == -0.5


def test_unreachable_server_exits_with_code_3_without_printing_password(run_cli):
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        url = f"http://me:hunter2@127.0.0.1:{non_listening_socket.getsockname()[1]}"
        message = run_cli(f"jobs --url {url}", expected_exit_code=3).stderr
    assert "talweg serve" in message
    assert "hunter2" not in message


def test_watch_shows_progress_on_terminal_and_sigint_leaves_job_running(
    run_cli, server, api_client
):
    job_id = api_client.submit_job(LONG_JOB_REQUEST)["id"]
    master_fd, slave_fd = pty.openpty()
    environment = build_environment(url=server.url) | {"TERM": "xterm"}
    with subprocess.Popen([*COMMAND, "watch", job_id], stderr=slave_fd, env=environment) as process:
        os.close(slave_fd)
        try:
            output = b""
            while not re.search(rb"epoch \d+ of 1000000, loss \d", output):
                output += os.read(master_fd, 65536)
            process.send_signal(signal.SIGINT)
            with suppress(OSError):  # Reading a pty raises EIO once the process has exited.
                while chunk := os.read(master_fd, 65536):
                    output += chunk
            assert process.wait() == 130
            assert f"talweg cancel {job_id}".encode() in output
            assert api_client.get_job(job_id)["status"] == "running"
        finally:
            process.kill()
            os.close(master_fd)
            run_cli(f"cancel {job_id}")
    assert "cancelled" in run_cli(f"watch {job_id}", expected_exit_code=5).stdout
