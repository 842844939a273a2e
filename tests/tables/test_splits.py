"""Training and validation splits."""

import numpy as np
import pytest

from app.tables.splits import find_ordering_date_column, split_rows
from tests.support.tables import build_table, capture_error

DAYS = np.arange("2026-01-01", "2026-03-01", dtype="datetime64[D]")


@pytest.mark.parametrize("fold_count", [None, 4])
@pytest.mark.parametrize("method", ["random", "stratified", "time", "group"])
def test_splits_are_deterministic_disjoint_and_proportional(method, fold_count):
    y = np.repeat([0, 1, 2], [600, 380, 20])
    keys = np.random.default_rng(0).integers(0, 90, 1000)
    table = build_table(y=y, level=keys)
    rows = np.flatnonzero(np.arange(1000) % 10)
    arguments = (table, rows, method, y, "level", 0.25, fold_count)
    splits = split_rows(*arguments, seed=1)

    np.testing.assert_equal(splits, split_rows(*arguments, seed=1))
    assert len(splits) == (fold_count or 1)
    all_validation_rows = np.concatenate([validation for _, validation in splits])
    assert len(set(all_validation_rows)) == len(all_validation_rows)
    for training, validation in splits:
        assert set(training).isdisjoint(validation)
        assert {*training, *validation} <= set(rows)
        assert 0.17 < len(validation) / len(rows) < 0.28
        if method == "time":
            assert keys[training].max() < keys[validation].min()
        else:
            assert len(training) + len(validation) == len(rows)
        if method == "group":
            assert set(keys[training]).isdisjoint(keys[validation])
        if method == "stratified":
            assert np.abs(np.bincount(y[validation]) - np.bincount(y[rows]) / 4).max() <= 1


def test_only_row_of_class_is_in_every_training_set():
    y = np.repeat([0, 1, 2], [20, 1, 20])
    splits = split_rows(build_table(y=y), np.arange(41), "stratified", y, fold_count=5)
    assert all(20 in training for training, _ in splits)


@pytest.mark.parametrize("method", ["time", "group"])
def test_split_by_constant_column_is_rejected(method):
    table = build_table(constant=[1] * 41)
    error = capture_error(split_rows, table, np.arange(41), method, column_name="constant")
    assert error.code == "invalid_split"
    assert "'constant'" in error.detail


def test_split_of_one_row_is_rejected():
    error = capture_error(split_rows, build_table(y=[0, 1]), np.arange(1), "random")
    assert error.code == "invalid_split"


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        pytest.param(DAYS, "day", id="ascending"),
        pytest.param(DAYS[::-1], "day", id="descending"),
        pytest.param(np.tile(DAYS, 5), "day", id="concatenated_series"),
        pytest.param(np.repeat(DAYS, 5), "day", id="interleaved_series"),
        pytest.param(np.random.default_rng(0).permutation(DAYS), None, id="shuffled"),
    ],
)
def test_ordering_date_column_is_found_only_in_sorted_rows(days, expected):
    assert find_ordering_date_column(build_table(day=days, units=[1] * len(days))) == expected
