"""Runs the commands of a Markdown page in one shell, and compares their output with the page.

Every `sh` block is run; blocks in other languages, such as `bash`, are not. A `text` block that
directly follows is the expected output, which must be a substring of the actual output, ignoring
whitespace. In it, a number or an id matches any number or id, and `...` matches any text.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness.deployment import COMMAND, ROOT, build_environment
from benchmarks.harness.processes import find_program

_BLOCK = re.compile(r"^```sh\n(.*?)^```\n(?:\s*^```text\n(.*?)^```$)?", re.MULTILINE | re.DOTALL)
_ID_OR_NUMBER = re.compile(
    r"\b(?:dataset|job|model|comparison)_\w*\d\w*|-?\d+(?:(?:[.,]|,-|e-?)\d+)*"
)
_DEFAULT_SERVER_URL = re.compile(r"(http://)?(127\.0\.0\.1|localhost):8000")
_BLOCK_SEPARATOR = "-- end of block --"


class _Block(NamedTuple):
    commands: str
    expected_output: str


def run_page_commands(page_path: Path, server, working_directory: Path) -> list[str]:
    """Run the page against `server` in an empty directory, and return each block's output."""
    blocks = [_Block(*groups) for groups in _BLOCK.findall(page_path.read_text())]
    assert blocks, f"{page_path} has no sh block"
    (working_directory / "examples").symlink_to(ROOT / "examples")
    result = subprocess.run(
        ["bash", "-c", _build_script(blocks, server.url)],
        cwd=working_directory,
        env=build_environment(url=server.url) | {"NO_PROXY": "127.0.0.1", "COLUMNS": "100"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    *outputs, trailing_output = result.stdout.split(_BLOCK_SEPARATOR)
    assert result.returncode == 0, f"Failed:\n{blocks[len(outputs)].commands}\n{trailing_output}"
    for block, output in zip(blocks, outputs, strict=True):
        assert is_matching_output(block.expected_output, output), (
            f"{block.commands}\nActual output:\n{output}\nExpected:\n{block.expected_output}"
        )
    return outputs


def is_matching_output(expected: str, actual: str) -> bool:
    fragments = [re.escape(_normalize_output(fragment)) for fragment in expected.split("...")]
    return re.search(".*?".join(fragments), _normalize_output(actual)) is not None


def _build_script(blocks: list[_Block], server_url: str) -> str:
    lines = [
        "set -eo pipefail",
        f'talweg() {{ {shlex.join(COMMAND)} "$@"; }}',
        f'python() {{ {shlex.quote(sys.executable)} "$@"; }}',
        f'curl() {{ {find_program("curl")} --fail --show-error "$@"; }}',
        f'jq() {{ {find_program("jq")} "$@"; }}',
        *(f"{block.commands}\necho {_BLOCK_SEPARATOR}" for block in blocks),
    ]
    return _DEFAULT_SERVER_URL.sub(server_url, "\n".join(lines))


def _normalize_output(text: str) -> str:
    return re.sub(r"\s", "", _ID_OR_NUMBER.sub("#", text))
