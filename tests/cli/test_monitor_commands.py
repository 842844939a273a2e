"""`talweg monitor`, as a nightly script uses it."""

import json

import pytest

pytestmark = pytest.mark.integration


def test_check_exits_with_code_9_while_an_alert_is_active(run_cli, tmp_path):
    keys = [(day, index) for day in range(1, 11) for index in range(50)]
    forecasts = [f"{day}-{index},2026-01-{day:02},10,north" for day, index in keys]
    sales = [f"{day}-{index},{10 + index % 3 * (9 if day == 10 else 1)}" for day, index in keys]
    (tmp_path / "forecasts.csv").write_text("\n".join(["line,date,forecast,store", *forecasts]))
    (tmp_path / "sales.csv").write_text("\n".join(["line,sold", *sales]))

    run_cli("monitor create cli-demand --loss mae --metric wape --set alerts.min_increase=0.2")
    run_cli("monitor predictions cli-demand forecasts.csv --id line --time date --pred forecast")
    assert json.loads(run_cli("monitor show cli-demand --check --json").stdout)["pending"] == 500
    assert "500" in run_cli("monitor labels cli-demand sales.csv --id line --true sold").stdout
    run_cli("monitor show cli-demand")
    assert "2026-01-10" in run_cli("monitor show cli-demand --check", 9).stdout
    assert "cli-demand" in run_cli("monitor list --check", 9).stdout
    output = run_cli("monitor history cli-demand --group-by store --check", 9).stdout
    rows = [line.split() for line in output.splitlines() if line.strip().startswith("2026")]
    assert [(row[1], row[-1]) for row in rows] == [("north", "-")] * 9 + [("north", "yes")]
    run_cli("monitor history cli-demand --end 2026-01-10 --check")
    run_cli("monitor delete cli-demand")
    run_cli("monitor show cli-demand", 2)
