"""The deletion dialog, and the views of resources whose related resources have been deleted."""

from playwright.sync_api import expect

from benchmarks.harness.client import assert_success
from tests.support.dashboard import SHORT_JOB_FIELDS, generate_transactions_csv, get_button


def delete_resource(api_client, path):
    assert api_client.delete(path).status_code == 204


def test_dialog_names_resource_and_closes_on_navigation(page, api_client):
    dataset_ids = [api_client.upload_dataset("a,b\n1,2\n3,4\n", name)["id"] for name in "AB"]
    for dataset_id, name in zip(dataset_ids, "AB", strict=True):
        page.goto(f"/#/datasets/{dataset_id}")
        expect(page.locator("h1")).to_have_text(name)
    get_button(page, "Delete").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"B{dataset_ids[1]}")
    page.go_back()
    expect(page.locator("h1")).to_have_text("A")
    expect(page.get_by_role("dialog")).to_have_count(0)
    for dataset_id in dataset_ids:
        delete_resource(api_client, f"/v1/datasets/{dataset_id}")


def test_views_omit_deleted_resources_and_empty_comparison_can_be_deleted(page, api_client):
    dataset_id = api_client.upload_dataset(generate_transactions_csv(60))["id"]
    job_request = {"dataset": dataset_id, "target": "fraud", **SHORT_JOB_FIELDS}
    request = {"job": job_request, "vary": {"learning_rate": [1e-6, 1e-7]}}
    comparison = assert_success(api_client.post("/v1/comparisons", json=request))
    jobs = [api_client.wait_for_job(job_id) for job_id in comparison["jobs"]]
    assert jobs[0]["diagnosis"]["suggestion"]
    delete_resource(api_client, f"/v1/datasets/{dataset_id}")
    delete_resource(api_client, f"/v1/models/{jobs[0]['result']['model_id']}")

    for path in (f"comparisons/{comparison['id']}", f"jobs/{jobs[0]['id']}"):
        page.goto(f"/#/{path}")
        expect(page.locator(".facts")).to_contain_text("Dataset deleted")
        expect(page.locator("main a[href*='datasets/']")).to_have_count(0)
    expect(page.locator(".facts")).to_contain_text("Model deleted")
    expect(page.locator("main a[href*='models/'], .drop, .verdict button")).to_have_count(0)

    for job in jobs:
        delete_resource(api_client, f"/v1/jobs/{job['id']}")
    page.goto(f"/#/models/{jobs[1]['result']['model_id']}")
    expect(page.locator(".facts")).to_contain_text("Job deleted")
    page.goto(f"/#/comparisons/{comparison['id']}")
    expect(page.locator("h1")).to_have_text("Empty comparison")
    get_button(page, "Delete").click()
    get_button(page.get_by_role("dialog"), "Delete").click()
    expect(page.locator("h1")).to_have_text("Comparisons")
    assert api_client.get(f"/v1/comparisons/{comparison['id']}").status_code == 404


def test_stream_of_deleted_job_is_not_retried(page, api_client, dataset_id):
    job = api_client.run_job({"dataset": dataset_id, "target": "fraud", **SHORT_JOB_FIELDS})
    delete_resource(api_client, f"/v1/jobs/{job['id']}")
    running_job = job | {"status": "running", "result": None, "diagnosis": None}
    page.route("**/v1/jobs/job_*", lambda route: route.fulfill(json=running_job), times=1)
    page.goto(f"/#/jobs/{job['id']}")
    expect(page.locator("h1")).to_have_text("Not found")
