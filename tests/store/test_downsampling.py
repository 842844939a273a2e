import numpy as np
import pytest

from app.store.downsampling import downsample_curve


@pytest.mark.parametrize("seed", range(20))
def test_downsampling_preserves_endpoints_and_spikes(seed):
    generator = np.random.default_rng(seed)
    epoch_count = generator.integers(200, 20_000)
    max_points = generator.integers(100, epoch_count)
    points = {
        "epoch": np.arange(1, epoch_count + 1),
        "loss": generator.random(epoch_count),
        "val_loss": generator.random(epoch_count),
    }
    spike_indices = np.arange(generator.integers(epoch_count // 5), epoch_count, epoch_count // 5)
    points["loss"][spike_indices] = 10

    actual = downsample_curve(points, max_points)
    assert max_points // 4 <= len(actual["epoch"]) <= max_points
    assert np.all(np.diff(actual["epoch"]) > 0)
    expected_epochs = {1, epoch_count, *(spike_indices + 1), points["val_loss"].argmin() + 1}
    assert expected_epochs <= set(actual["epoch"])
    np.testing.assert_equal(actual["loss"], points["loss"][actual["epoch"] - 1])
    assert downsample_curve(points, epoch_count) is points
    assert downsample_curve(points, 2)["epoch"].tolist() == [1, epoch_count]
