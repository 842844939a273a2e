"""Headless Chromium, for the dashboard's tests and its benchmark."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from benchmarks.harness.processes import find_program

_CHROMIUM_FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-quic"]


@contextmanager
def launch_chromium():
    """Prefer the headless shell: it has no window, so a click does not wait for its frames."""
    program_path = shutil.which("chromium-headless-shell") or find_program("chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program_path, args=_CHROMIUM_FLAGS) as browser,
    ):
        yield browser
