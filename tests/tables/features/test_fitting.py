"""Fitted features, compared with their formulas and with scikit-learn."""

import random

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from app.tables.features import block_encoding, fit_features, tokenizer
from app.tables.readers.json_rows.reader import read_json_arrays, read_json_rows
from tests.support.tables import (
    build_input_matrix,
    build_table,
    capture_error,
    fit_transformer,
    read_content,
)


def test_raw_features_equal_input_values():
    x = np.random.default_rng(0).normal(5, 100, (20, 3)).astype(np.float32)
    x[:, 1] = 7
    features, warnings = fit_transformer(read_json_arrays(x), "raw")
    assert np.array_equal(build_input_matrix(features, read_json_arrays(x)), x)
    assert warnings == []


def test_raw_features_reject_missing_value():
    features, _ = fit_transformer(read_json_arrays([[1, 2, 3]]), "raw")
    error = capture_error(features.transform, read_json_arrays([[1, 2, 3], [1, None, 3]]))
    assert error.code == "missing_value"
    assert "row 2" in error.detail


def test_raw_features_reject_category():
    error = capture_error(fit_transformer, build_table(city=["a", "b"]), "raw")
    assert error.code == "not_a_number"
    assert "'city'" in error.detail


def test_standard_features_match_scikit_learn_fitted_on_training_rows():
    rng = np.random.default_rng(0)
    x, cities = rng.lognormal(size=(60, 1)), rng.choice(["a", "b", "c"], (60, 1))
    x[50:] *= 1000
    cities[55] = "new"
    table = build_table(x=x.ravel().tolist(), city=cities.ravel().tolist())
    features, _ = fit_features(table, np.arange(50), "standard")
    scaler = StandardScaler().fit(x[:50])
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(cities[:50])
    expected = np.hstack([scaler.transform(x), encoder.transform(cities)])
    assert np.allclose(build_input_matrix(features, table), expected, atol=1e-6)


@pytest.mark.parametrize("bin_count", [2, 7, 24])
def test_auto_features_are_clipped_robust_score_indicator_and_bin_position(bin_count, monkeypatch):
    monkeypatch.setattr(block_encoding, "_TILE_CELLS", 50)
    x = np.random.default_rng(bin_count).normal(1e9, 10, 8 * 7 * 3 + 1)
    x[0] = 1e30
    table = read_json_arrays(np.append(x, np.nan))
    features, _ = fit_transformer(table, bin_count=bin_count)
    inputs, _ = features.transform(table)
    scaled, indicators, positions = inputs.dense.T

    p25, median, p75 = np.quantile(x, [0.25, 0.5, 0.75])
    scores = (x - median) / ((p75 - p25) / 1.349)
    assert np.allclose(scaled[:-1], scores / np.sqrt(1 + (scores / 3) ** 2), atol=1e-5)
    assert scaled[-1] == 0
    assert indicators.tolist() == [0] * len(x) + [1]
    edges = np.quantile(x, np.linspace(0, 1, bin_count + 1), method="nearest")
    assert np.allclose(positions[:-1], np.interp(x, edges, np.arange(bin_count + 1)), atol=1e-5)


def test_pixels_have_common_scale_unless_ranges_differ():
    rng = np.random.default_rng(0)
    shape = (50, 10, 10)
    images = np.where(rng.random(shape) < 0.3, rng.integers(0, 256, shape), 0).astype(np.uint8)
    pixels = images.reshape(50, 100)
    table = read_json_arrays(images)
    features, _ = fit_transformer(table)
    assert np.allclose(build_input_matrix(features, table), pixels / 255)
    features, _ = fit_transformer(read_json_arrays(pixels * np.logspace(0, 6, 100)))
    assert features.soft_clip_limit == 3


def test_table_with_only_constant_columns_is_rejected():
    table = build_table(a=[1, 1], b=[None, None])
    assert capture_error(fit_transformer, table).code == "no_features"


def test_column_with_one_nonzero_row_is_not_constant_after_sampling():
    x = np.zeros((150_000, 1))
    x[77] = 1
    table = read_json_arrays(x)
    features, _ = fit_transformer(table)
    inputs, _ = features.transform(table)
    assert inputs.dense[77, 0] > 1
    assert np.count_nonzero(inputs.dense) == 1


@pytest.mark.slow
def test_high_cardinality_category_has_one_sparse_entry_per_row():
    table = read_content("n,item\n" + "".join(f"1,p{row % 100_000}\n" for row in range(200_000)))
    features, _ = fit_transformer(table)
    inputs, _ = features.transform(table)
    assert inputs.sparse.column_count == 100_000
    assert len(inputs.sparse.data) == 200_000
    assert inputs.dense.size == 0


def test_rare_and_unseen_labels_use_same_input_and_only_unseen_labels_warn():
    features, _ = fit_transformer(build_table(city=["a", "b", None] * 20 + ["once"]))
    rows = [{"city": city} for city in ("a", " A ", "once", "new", "new", None, "N/A")]
    inputs, [warning] = features.transform(read_json_rows(rows, features.table_format))
    assert inputs.sparse.indices.tolist() == [0, 0, 2, 2, 2, 3, 3]
    assert warning.code == "unseen_category"
    assert "2 rows" in warning.detail
    assert "'new'" in warning.detail


def test_date_column_has_trend_and_calendar_features():
    days = np.arange("2024-01-01", "2026-01-01", dtype="datetime64[D]")
    table = build_table(day=days.astype(str).tolist())
    features, _ = fit_transformer(table, "standard")
    date_parts = [feature.date_part for feature in features.numeric_features]
    inputs_by_part = dict(zip(date_parts, build_input_matrix(features, table).T, strict=True))
    dates = days.tolist()
    expected_by_part = {
        None: np.arange(len(days)),
        "weekday": [date.weekday() for date in dates],
        "day_of_month": [date.day for date in dates],
        "year_cosine": np.cos([date.timetuple().tm_yday / 365 * 2 * np.pi for date in dates]),
    }
    assert "hour" not in date_parts
    for date_part, expected in expected_by_part.items():
        assert np.corrcoef(inputs_by_part[date_part], expected)[0, 1] > 0.999, date_part


def test_missing_date_does_not_warn_if_training_had_one():
    table = build_table(day=[f"2026-01-{day:02}" for day in range(1, 20)] + [None])
    features, _ = fit_transformer(table)
    _, warnings = features.transform(table)
    assert warnings == []


def test_text_features_have_unit_norm_and_generalize_to_new_text(monkeypatch):
    monkeypatch.setattr(tokenizer, "MAX_BLOCK_CHARACTERS", 1000)
    rng = random.Random(0)
    noise_words = ["hello", "my", "order", "please", "help", "thanks", "today", "again"]
    class_phrases = ["refund wanted", "parcel late", "not happy", "happy not", "配送が遅い"]
    classes = [rng.randrange(5) for _ in range(300)]
    tickets = [
        " ".join([*rng.sample(noise_words, 3), class_phrases[label], rng.choice(noise_words)])
        for label in classes
    ]
    table = build_table(ticket=tickets)
    features, _ = fit_transformer(table)
    matrix = build_input_matrix(features, table)
    assert np.allclose(np.linalg.norm(matrix, axis=1), 1)

    new_tickets = ["REFUNDED?", "Párcel, LATE", "I am not happy", "happy not", "遅い配送"]
    rows = [{"ticket": ticket} for ticket in new_tickets]
    new_matrix = build_input_matrix(features, read_json_rows(rows, features.table_format))
    classifier = LogisticRegression(alpha=1e-5).fit(matrix, classes)
    assert classifier.predict(new_matrix).tolist() == [0, 1, 2, 3, 4]
