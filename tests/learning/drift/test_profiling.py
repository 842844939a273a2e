"""The profile: how it is rebuilt, stored and validated, and what it does not disclose."""

import io
import json
import zipfile
from dataclasses import replace

import pytest

from app.config import get_settings
from app.exceptions import InvalidInputError, LimitExceededError
from app.learning.drift.profiling import rebuild_profile
from app.learning.drift.report import measure_drift
from app.learning.planning.model_import import load_imported_model
from app.learning.training import finalization
from app.tables.readers.json_rows.reader import read_json_rows
from tests.support.fitting import (
    build_orders_request,
    generate_order_rows,
    get_weight_bytes,
    train_job,
)

TINY_JOB = {"model": {"hidden": [3], "members": 2}, "epochs": 2}


@pytest.fixture(scope="module")
def model():
    return train_job(build_orders_request("kind", **TINY_JOB)).model


def pack_with_profile(model, content):
    file = io.BytesIO(replace(model, drift_profile=None).to_bytes())
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("profile.json", content)
    return file.getvalue()


@pytest.mark.parametrize(
    "validation",
    [
        None,
        {"fraction": 0.3},
        {"folds": 2},
        {"by": "group", "column": "shop"},
        {"by": "time", "column": "noise", "folds": 2},
        {"dataset": "other"},
    ],
)
def test_rebuilt_profile_equals_the_stored_one(validation):
    validation_rows = generate_order_rows(50, 1) if validation == {"dataset": "other"} else None
    body = build_orders_request("days", validation=validation, **TINY_JOB)
    job = train_job(body, validation_rows)
    assert rebuild_profile(job.model, job.job_inputs) == job.model.drift_profile
    assert job.model.drift_profile.row_count == 400


def test_profile_changes_neither_weights_nor_curve(monkeypatch):
    body = build_orders_request("returned", **TINY_JOB)
    with_profile = train_job(body)
    monkeypatch.setattr(finalization, "build_profile", lambda *_: None)
    without_profile = train_job(body)
    assert get_weight_bytes(with_profile.model) == get_weight_bytes(without_profile.model)
    assert with_profile.curve["val_loss"].tobytes() == without_profile.curve["val_loss"].tobytes()


def test_warm_start_profiles_its_own_rows_and_discloses_no_new_label(model):
    def generate_rows(seed):
        rows = generate_order_rows(seed=seed)
        return [row | {"carrier": row["carrier"].replace("van", "secret")} for row in rows]

    body = build_orders_request("kind", generate_rows(1), start_from="model", epochs=1)
    warm_model = train_job(body, start_model=model).model
    profile = warm_model.drift_profile
    assert b"secret" not in warm_model.to_bytes()
    assert not measure_drift("", warm_model, profile, read_json_rows(generate_rows(2))).drifted
    report = measure_drift("", warm_model, profile, read_json_rows(generate_order_rows(seed=2)))
    rates = {column.column: column.unseen_rate for column in report.columns}
    assert rates["carrier"].current == pytest.approx(1 / 3, abs=0.1)


def test_profile_is_small_and_survives_import(model):
    assert len(model.drift_profile.to_json()) < 2000
    assert load_imported_model(model.to_bytes()).drift_profile == model.drift_profile


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("columns.0.importance", float("nan")),
        ("columns.0.column", "other"),
        ("columns.0.histograms", []),
        ("columns.0.histograms.0.measure", "length"),
        ("columns.0.histograms.0.edges.0", float("-inf")),
        ("columns.0.histograms.0.edges.0", 1e9),
        ("columns.0.histograms.0.counts", [1, 2, 3]),
        ("columns.0.histograms.0.counts.0", -1),
        ("columns.0.histograms.0.counts.0", 2**70),
        ("columns.2.histograms.0.counts", [0] * 5),
        ("columns.2.histograms.0.edges.1", 3),
        ("columns.2.absent_labels", [3]),
        ("predictions", []),
        ("predictions.0.edges.0", 0.5),
    ],
)
def test_import_rejects_invalid_profile(model, path, value):
    parent = profile = json.loads(model.drift_profile.to_json())
    *keys, last_key = [int(key) if key.isdigit() else key for key in path.split(".")]
    for key in keys:
        parent = parent[key]
    parent[last_key] = value
    with pytest.raises(InvalidInputError, match=r"profile\.json") as error:
        load_imported_model(pack_with_profile(model, json.dumps(profile)))
    assert error.value.code == "invalid_model"


def test_import_rejects_oversized_profile(model, monkeypatch):
    monkeypatch.setattr(get_settings(), "max_json_bytes", 100_000)
    with pytest.raises(LimitExceededError, match=r"profile\.json"):
        load_imported_model(pack_with_profile(model, " " * 100_001))
