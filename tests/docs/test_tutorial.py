"""The tutorial's commands, and the runner that compares their output."""

import json

import pytest

from benchmarks.harness.deployment import ROOT
from tests.support.manual import is_matching_output, run_page_commands


def test_tutorial_commands_print_documented_output(server, tmp_path):
    outputs = run_page_commands(ROOT / "docs" / "tutorial.md", server, tmp_path)
    default_job, suggested_job = (
        json.loads(output)
        for output in outputs
        if output.lstrip().startswith("{") and '"loss":' in output[:40]
    )
    assert max(default_job["loss"], suggested_job["loss"]) < default_job["baseline"] / 2


@pytest.mark.parametrize(
    "block",
    ["false | cat\n```\n", "echo actual\n```\n```text\nexpected\n```\n"],
    ids=["failing command", "different output"],
)
def test_runner_rejects_incorrect_page(server, tmp_path, block):
    page_path = tmp_path / "page.md"
    page_path.write_text(f"```sh\n{block}")
    with pytest.raises(AssertionError):
        run_page_commands(page_path, server, tmp_path)


def test_output_may_differ_only_in_numbers_ids_and_ellipses():
    assert is_matching_output("job_1a: 0.25 ... done", "Queued job_77f: 1e-05, then\n done.")
    assert is_matching_output("[0.1,0.9]", "[3.8e-05,-0.9]")
    assert not is_matching_output("job_1a: 0.25 ... done", "job_77f: null, then done.")
