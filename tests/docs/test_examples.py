"""Each script in examples/ runs, and its output supports the claim in its docstring."""

import subprocess
import sys

import pytest

from benchmarks.harness.deployment import ROOT, build_environment


@pytest.fixture
def run_example(server):
    def run_example(name):
        """Return a mapping from the first token of each output line to its other tokens."""
        command = [sys.executable, ROOT / "examples" / f"{name}.py"]
        overrides = {"PYTHONPATH": "", "NO_PROXY": "127.0.0.1"}
        environment = build_environment(url=server.url) | overrides
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return {label: values for label, *values in map(str.split, result.stdout.splitlines())}

    return run_example


def test_fraud_example_has_lower_loss_with_momentum(run_example):
    rows = run_example("fraud_momentum")
    assert rows["epoch"] == ["100", "500", "1000"]
    for momentum_loss, sgd_loss in zip(rows["momentum"], rows["sgd"], strict=True):
        assert float(momentum_loss) < 0.9 * float(sgd_loss)


def test_demand_example_outliers_bias_mse_but_not_mae(run_example):
    rows = run_example("demand_black_friday")
    assert float(rows["mae"][0]) < 15
    assert float(rows["mse"][0]) > 30


def test_ticket_example_classifies_new_tickets(run_example):
    rows = run_example("support_tickets")
    assert float(rows["Accuracy"][-1]) > 0.9
    assert list(rows)[-4:] == ["billing", "shipping", "returns", "technical"]


def test_digit_example_converges_faster_with_cross_entropy(run_example):
    rows = run_example("digits_cross_entropy")
    accuracy, cross_entropy_epoch_count = rows["sparse_categorical_crossentropy"]
    _, quadratic_epoch_count = rows["quadratic_cost"]
    assert float(accuracy) > 0.95
    assert 2 * int(cross_entropy_epoch_count) <= int(quadratic_epoch_count)


def test_month_example_detects_and_repairs_a_degradation(run_example):
    rows = run_example("delivery_month")
    stored_counts = rows.pop("stored")
    assert (stored_counts[0], stored_counts[3]) == ("5200", "1000")
    days = {event: int(tokens[1].removesuffix(":")) for event, tokens in rows.items()}
    assert days == {"drift": 12, "alert": 17, "refused": 20, "promoted": 20, "recovered": 26}
    assert rows["drift"][2] == "carrier"
    assert "'worse'." in rows["refused"]
