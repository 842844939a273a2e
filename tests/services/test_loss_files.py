"""Selecting the inputs of a loss from a file."""

import io

import numpy as np
import pytest

from app.config import get_settings
from app.exceptions import LimitExceededError
from app.services.loss_files import LossFileOptions, read_loss_inputs
from app.services.table_sources import TableFile
from app.tables.formats import ReadOptions


def test_repeated_array_counts_towards_unpacked_size_limit(monkeypatch):
    monkeypatch.setattr(get_settings(), "max_unpacked_bytes", 2**20)
    file = io.BytesIO()
    np.savez(file, y_true=np.ones(1000), p=np.ones(1000))

    def read_repeated_array(count):
        options = LossFileOptions(y_pred=["p"] * count)
        return read_loss_inputs(TableFile(file, ReadOptions()), options)

    assert read_repeated_array(100).y_pred.shape == (1000, 100)
    with pytest.raises(LimitExceededError) as caught:
        read_repeated_array(200)
    assert caught.value.code == "too_large_unpacked"
