"""Safe promotion, the change log of an alias, and `reference` in evaluate."""

import pytest

from benchmarks.harness.client import assert_problem, assert_success
from tests.support.fitting import SMALL_JOB, build_orders_request, generate_order_rows
from tests.support.problems import assert_error

NEW_ROWS = generate_order_rows(1000, seed=7)


@pytest.fixture(scope="module")
def models(api_client):
    """`weak` does not read `amount`, and `flipped` has the other positive class."""
    fields_by_name = {
        "weak": {"ignore": ["days", "kind", "amount"]},
        "strong": {},
        "flipped": {"positive_class": "no"},
    }
    jobs = {
        name: api_client.run_job(build_orders_request("returned", **SMALL_JOB | fields))
        for name, fields in fields_by_name.items()
    }
    return {name: job["result"]["model_id"] for name, job in jobs.items()}


@pytest.fixture(scope="module")
def dataset(api_client):
    lines = [",".join(map(str, row)) for row in (NEW_ROWS[0], *map(dict.values, NEW_ROWS))]
    return assert_success(api_client.post("/v1/datasets", content="\n".join(lines)))["id"]


@pytest.fixture
def path(api_client, request):
    path = f"/v1/aliases/{request.node.name}"
    yield path
    api_client.delete(path)


def test_better_model_is_promoted_once(api_client, models, dataset, path):
    created = assert_success(api_client.put(path, json={"model": models["weak"]}))
    options = {"reference": created["name"], "cluster_by": "noise"}
    evaluate_path = f"/v1/models/{models['strong']}/evaluate"
    report = assert_success(api_client.post(evaluate_path, params=options, json={"rows": NEW_ROWS}))
    assert report["reference_model_id"] == models["weak"]

    body = {"model": models["strong"], "if_better_on": dataset, "cluster_by": "noise"}
    promoted = assert_success(api_client.put(path, json=body))
    assert (promoted["model_id"], promoted["history"]) == (models["strong"], [models["weak"]])
    assert [warning["code"] for warning in promoted.pop("warnings")] == ["new_required_columns"]
    change = promoted["changes"][-1]
    assert change["comparison"]["reference"] == report["reference"]
    assert (change["changed_at"], change["key"]) == (promoted["updated_at"], None)
    assert assert_success(api_client.put(path, json=body)) == promoted


@pytest.mark.parametrize(("name", "verdict"), [("weak", "worse"), ("strong", "inconclusive")])
def test_other_verdict_is_409_with_comparison(api_client, models, dataset, name, verdict):
    path = f"/v1/aliases/retained-{verdict}"
    alias = assert_success(api_client.put(path, json={"model": models["strong"]}))
    body = {"model": models[name], "if_better_on": dataset, "force": True}
    problem = assert_problem(api_client.put(path, json=body), 409)
    assert (problem["code"], problem["reference"]["verdict"]) == ("not_better", verdict)
    assert (problem["reference_model_id"], problem["n"]) == (models["strong"], len(NEW_ROWS))
    assert assert_success(api_client.get(path)) == alias


def test_incompatible_model_needs_force(api_client, models, dataset, path):
    assert_success(api_client.put(path, json={"model": models["weak"], "force": True}))
    for condition in ({}, {"if_better_on": dataset}):
        response = api_client.put(path, json={"model": models["flipped"], **condition})
        assert_error(response, "incompatible_model", ["positive_class", "force"], status=409)
    body = {"model": models["flipped"], "if_better_on": dataset, "force": True}
    assert_success(api_client.put(path, json=body))
    alias = assert_success(api_client.post(f"{path}/rollback"))
    assert alias["history"] == []
    assert [(each["action"], each["model_id"], each["forced"]) for each in alias["changes"]] == [
        ("create", models["weak"], False),
        ("move", models["flipped"], True),
        ("rollback", models["weak"], False),
    ]


def test_comparison_without_reference_or_rows_is_rejected(api_client, models, dataset, path):
    body = {"model": models["strong"]}
    response = api_client.put(path, json=body | {"if_better_on": dataset})
    assert_error(response, "alias_not_found", ["if_better_on"], status=404)
    assert_error(api_client.put(path, json=body | {"cluster_by": "shop"}), "conflicting_fields")
    assert_problem(api_client.get(path), 404)

    evaluate_path = f"/v1/models/{models['strong']}/evaluate"
    response = api_client.post(evaluate_path, json={"dataset": dataset, "cluster_by": "shop"})
    assert_error(response, "conflicting_fields", ["reference"])
    response = api_client.get(evaluate_path, params={"reference": models["weak"]})
    assert_error(response, "invalid_source", ["POST"])
