"""The README's commands, and the relative links of all Markdown pages."""

import re

from benchmarks.harness.deployment import ROOT
from tests.support.manual import run_page_commands

RELATIVE_LINK = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")


def list_anchors(page_path):
    """Return the anchors that GitHub generates for the page's headings."""
    headings = re.findall(r"^#+ (.*)", page_path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_readme_commands_print_documented_output(server, tmp_path):
    loss_output, stream_output = run_page_commands(ROOT / "README.md", server, tmp_path)
    assert '"value":1.132052' in loss_output
    assert '"status":"succeeded"' in stream_output


def test_relative_links_resolve():
    for page_path in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for path, anchor in RELATIVE_LINK.findall(page_path.read_text()):
            target_path = page_path.parent / path if path else page_path
            assert target_path.exists(), f"{page_path.name} links to {path}"
            if anchor:
                assert anchor in list_anchors(target_path), f"{page_path.name}: {path}#{anchor}"
