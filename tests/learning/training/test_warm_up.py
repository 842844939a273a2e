"""The warm-up that each process runs at startup."""

import pytest

from app.config import get_settings
from app.learning.training.warm_up import warm_up_training


@pytest.mark.slow
@pytest.mark.parametrize("limit_name", ["max_parameters", "max_job_bytes", "max_columns"])
def test_warm_up_does_not_raise_under_low_limit(monkeypatch, limit_name):
    monkeypatch.setattr(get_settings(), limit_name, 1)
    warm_up_training()
