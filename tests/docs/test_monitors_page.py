import json

from benchmarks.harness.deployment import ROOT
from tests.support.manual import run_page_commands


def test_monitor_commands_print_documented_point(server, tmp_path):
    _, history = run_page_commands(ROOT / "docs" / "monitors.md", server, tmp_path)
    [point] = json.loads(history)
    assert (point["n"], point["pending"], point["value"]) == (2, 1, 1.5)
