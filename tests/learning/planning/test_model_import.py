"""An imported model must satisfy a request's constraints, while a stored model always loads."""

from dataclasses import replace

import pytest

from app.config import get_settings
from app.exceptions import InvalidInputError, LimitExceededError
from app.learning.model.model import Model
from app.learning.planning.model_import import load_imported_model
from tests.support.allocations import trace_allocations
from tests.support.fitting import (
    SMALL_JOB,
    build_orders_request,
    get_weight_bytes,
    preview_job,
    train_job,
)


@pytest.fixture(scope="module")
def model():
    fields = SMALL_JOB | {"model": {"hidden": [1000, 1000]}, "epochs": 1, "batch_size": "full"}
    return train_job(build_orders_request("kind", **fields, max_seconds=1e-6)).model


def replace_spec(model, **changes):
    return replace(model, spec=model.spec.model_copy(update=changes))


def test_valid_model_is_imported_unchanged(model):
    assert load_imported_model(model.to_bytes()).to_bytes() == model.to_bytes()


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("seed", -1),
        ("seed", 2**53),
        ("metrics", ["accuracy"] * 33),
        ("metrics", ["unknown"]),
        ("optimizer", {"name": "unknown"}),
        ("optimizer", {"rho": 0.5}),
        ("schedule", {"name": "unknown"}),
    ],
)
def test_spec_that_is_invalid_as_request_is_rejected(model, field, value):
    if isinstance(value, dict):
        value = getattr(model.spec, field).model_copy(update=value)
    with pytest.raises(InvalidInputError) as error:
        load_imported_model(replace_spec(model, **{field: value}).to_bytes())
    assert error.value.code == "invalid_model"


@pytest.mark.parametrize(
    ("setting", "code"),
    [
        ("max_parameters", "too_many_parameters"),
        ("max_classes", "too_many_classes"),
        ("max_columns", "too_many_columns"),
        ("max_unpacked_bytes", "unpacked_too_large"),
        ("max_json_bytes", "unpacked_too_large"),
    ],
)
def test_limit_rejects_import_but_not_stored_model(model, monkeypatch, setting, code):
    data = model.to_bytes()
    monkeypatch.setattr(get_settings(), setting, 3)
    with trace_allocations() as trace, pytest.raises(LimitExceededError) as error:
        load_imported_model(data)
    assert error.value.code == code
    assert trace.peak_bytes < len(data) / 10
    assert get_weight_bytes(Model.from_bytes(data)) == get_weight_bytes(model)


def test_warm_start_reports_invalid_inherited_field(model):
    stored_model = Model.from_bytes(replace_spec(model, seed=-1).to_bytes())
    body = build_orders_request("kind", start_from="model")
    with pytest.raises(InvalidInputError, match="`seed`") as error:
        preview_job(body | {"seed": None}, start_model=stored_model)
    assert error.value.code == "invalid_model"
    assert preview_job(body, start_model=stored_model).spec.seed == 1
