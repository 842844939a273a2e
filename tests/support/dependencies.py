"""The policy for tests whose external program or data set is not installed."""

import os

import pytest


def skip_missing_dependency(name):
    """Skip the current test, or fail it in CI, which must install every dependency."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{name} is not installed, but CI requires it")
    pytest.skip(f"{name} is not installed")
