"""`talweg evaluate` and `talweg alias`, as a nightly script uses them."""

import json

import pytest

from benchmarks.harness.client import assert_success
from benchmarks.harness.samples import generate_orders_csv

pytestmark = pytest.mark.integration


def test_exit_codes_report_whether_alias_moved(run_cli, api_client, tmp_path):
    header, *lines = generate_orders_csv().splitlines()
    (tmp_path / "old.csv").write_text("\n".join([header, *lines[::2]]))
    (tmp_path / "new.csv").write_text("\n".join([header, *lines[1::2]]))

    def train_model(options):
        job = json.loads(run_cli(f"train old.csv --seed 1 --json {options}").stdout)
        return job["result"]["model_id"]

    weak = train_model("-t returned --epochs 1 --learning-rate 1e-6")
    strong, other_target = train_model("-t returned"), train_model("-t price --epochs 1")
    run_cli(f"alias set nightly {weak}")
    assert "binary_crossentropy" in run_cli("evaluate nightly").stdout
    output = run_cli(f"evaluate {strong} new.csv --reference nightly --require-better").stdout
    assert weak in output
    run_cli(f"evaluate nightly new.csv --reference {strong} --require-better", 6)
    assert "better" in run_cli(f"alias set nightly {strong} --if-better-on new.csv").stdout

    datasets = assert_success(api_client.get("/v1/datasets"))
    output = run_cli(f"alias set nightly {weak} --if-better-on new.csv --json", 6).stdout
    assert json.loads(output)["reference"]["verdict"] == "worse"
    assert assert_success(api_client.get("/v1/datasets")) == datasets
    dataset = datasets["items"][0]["id"]
    assert "worse" in run_cli(f"alias set nightly {weak} --if-better-on {dataset}", 6).stdout
    assert json.loads(run_cli(f"evaluate nightly {dataset} --json").stdout)["model_id"] == strong

    run_cli(f"alias set nightly {other_target}", 7)
    run_cli(f"alias set nightly {other_target} --force")
    assert strong in run_cli("alias rollback nightly").stdout
    assert strong in run_cli("alias list").stdout
    history = run_cli("alias show nightly").stdout
    assert all(text in history for text in (weak, other_target, dataset, "rollback"))
    run_cli("alias delete nightly")
    run_cli("alias show nightly", 2)
