"""The warning `out_of_range`."""

from datetime import date, timedelta

import numpy as np
import pytest

from tests.support.tables import build_table, fit_transformer


@pytest.mark.parametrize("mode", ["auto", "standard", "raw"])
def test_far_values_are_counted_across_blocks(mode):
    values = np.linspace(1, 20, 200)
    features, _ = fit_transformer(build_table(weight=values, size=values), mode)
    table = build_table(weight=[22.0, 10_000, 0.5, -5000, 9000], size=[5.0] * 5)
    warnings = []
    list(features.transform_blocks(table, warnings, block_row_count=2))
    [warning] = warnings
    assert warning.code == "out_of_range"
    assert "'weight' has 3 rows" in warning.detail


def test_only_distant_dates_are_reported():
    days = [date(2025, 1, 1) + timedelta(index) for index in range(365)]
    features, _ = fit_transformer(build_table(day=days))
    assert features.numeric_features[0].value_range is None  # as in a file of format 1
    assert not features.transform(build_table(day=[date(2026, 2, 1)]))[1]
    [warning] = features.transform(build_table(day=[date(2028, 1, 1), date(1970, 1, 1)]))[1]
    assert "'day' has 2 rows" in warning.detail


@pytest.mark.parametrize("mode", ["auto", "standard"])
@pytest.mark.parametrize("distribution", ["normal", "uniform", "exponential", "lognormal"])
def test_new_rows_of_training_distribution_are_not_reported(mode, distribution):
    training_values, new_values = getattr(np.random.default_rng(0), distribution)(size=(2, 2000))
    features, _ = fit_transformer(build_table(value=training_values), mode)
    assert not features.transform(build_table(value=new_values))[1]
