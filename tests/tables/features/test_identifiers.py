"""Labels that identify a person are absent from model files and warnings."""

import numpy as np
import pytest
import safetensors.numpy

from app.formatting import format_values
from app.learning.drift.report import measure_drift
from app.learning.model.model import Model
from app.learning.model.prediction import predict_table
from app.learning.planning import prepared_data
from app.learning.training import session
from app.tables.readers.json_rows.reader import read_json_rows
from tests.support.fitting import SMALL_JOB, train_job
from tests.support.tables import build_input_matrix, build_table, fit_transformer
from tests.support.training import resolve_request

DOMAINS = ["gmail.com", "firm.example", "web.de"]


def generate_rows(customer_ids):
    return [
        {"email": f"person{index}@{DOMAINS[index % 3]}", "y": 10.0 * (index % 3)}
        for index in customer_ids
    ]


def build_request(rows):
    fields = {"optimizer": "adam", "learning_rate": 0.03, "epochs": 20, "seed": 0}
    return SMALL_JOB | fields | {"data": {"rows": rows}, "target": "y"}


@pytest.mark.parametrize("rows_per_customer", [1, 3])
def test_model_learns_email_domain_and_stores_no_address(rows_per_customer):
    rows = generate_rows(index // rows_per_customer for index in range(600))
    model_file = train_job(build_request(rows)).model.to_bytes()
    assert b"person" not in model_file
    model = Model.from_bytes(model_file)
    assert model.features.input_count == len(DOMAINS)

    table = read_json_rows(generate_rows(range(1000, 1300)), model.features.table_format)
    batch = predict_table(model, table)
    assert batch.values[:3, 0] == pytest.approx([10, 20, 0], abs=1)
    assert not batch.warnings
    assert not measure_drift("model", model, model.drift_profile, table).drifted


def test_frequent_address_has_own_input():
    table = build_table(agent=["anna@shop.example", "Bob <bob@shop.example>"] * 30)
    features, _ = fit_transformer(table)
    assert "shop.example" not in features.model_dump_json()
    assert build_input_matrix(features, table)[:2].tolist() in ([[1, 0], [0, 1]], [[0, 1], [1, 0]])


def test_hashed_labels_give_same_inputs_and_are_not_quoted():
    customer_ids = np.random.default_rng(0).integers(0, 300, 600)
    table = build_table(login=[f"user{index}" for index in customer_ids] + ["guest"] * 50)
    features, _ = fit_transformer(table)
    plain_features, _ = fit_transformer(table, redacts_labels=False)
    assert "user" not in features.model_dump_json()
    assert "guest" in features.categorical_features[0].labels
    new_table = build_table(login=["GUEST", f"USER{customer_ids[0]}", "user9999"])
    for each in (table, new_table):
        expected = build_input_matrix(plain_features, each)
        np.testing.assert_array_equal(build_input_matrix(features, each), expected)
    [warning] = features.transform(new_table)[1]
    assert warning.code == "unseen_category"
    assert "user9999" not in warning.detail


def test_messages_quote_only_domain_of_address():
    assert format_values(["to a.b+c@web.de", "2@3"]) == "'to …@web.de', '2@3'"


def test_checkpoint_without_features_resumes_with_unredacted_inputs(monkeypatch):
    spec, job_inputs = resolve_request(build_request(generate_rows([*range(50)] * 3)))
    with monkeypatch.context() as patch:
        unredacted_data = prepared_data.prepare_data(spec, job_inputs, redacts_labels=False)
        patch.setattr(session, "prepare_data", lambda *_, **__: unredacted_data)
        original = session.TrainingSession(spec, job_inputs)
    steps = original.run()
    next(steps)
    tensors = safetensors.numpy.load(original.create_checkpoint())
    del tensors["features"]
    resumed = session.TrainingSession(spec, job_inputs, safetensors.numpy.save(tensors))
    list(steps), list(resumed.run())
    model_file = resumed.build_outcome().model.to_bytes()
    assert model_file == original.build_outcome().model.to_bytes()
    assert b"person" not in model_file


def test_hashing_stored_addresses_preserves_inputs():
    labels = [row["email"] for row in generate_rows([*range(30), *range(40)])]
    table = build_table(contact=[*labels, "phone", "phone", "letter"])
    plain_features, _ = fit_transformer(table, redacts_labels=False)
    expected = build_input_matrix(plain_features, table)
    features = plain_features.hash_email_labels()
    assert "person" not in features.model_dump_json()
    np.testing.assert_array_equal(build_input_matrix(features, table), expected)
    assert not features.transform(table)[1]
