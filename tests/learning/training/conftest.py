import pytest

from app.core.engine import trainer


@pytest.fixture
def single_batch_steps(monkeypatch):
    """Make each training step one batch, so that a small job can be interrupted anywhere."""
    monkeypatch.setattr(trainer, "FIRST_SLICE_COST", 1)
    monkeypatch.setattr(trainer.ThreadAutotuner, "choose_chunk_budget", lambda *_: 1)
