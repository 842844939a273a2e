"""Behavior common to all views: routing, loading states, themes, narrow screens and escaping."""

import json
import re

import pytest
from playwright.sync_api import expect

from benchmarks.harness.client import assert_success
from tests.support.dashboard import (
    SHORT_JOB_FIELDS,
    generate_transactions_csv,
    get_button,
    read_table_cells,
    run_curl_snippet,
    wait_for_resource_id,
)

MARKUP_NAME = "<img src=x>'$(echo A)'"
LONG_NAME = "w" * 150


@pytest.fixture(scope="module")
def view_urls(api_client):
    """The URL of each view, for a dataset whose names contain HTML and shell syntax."""
    content = generate_transactions_csv().replace("fraud", MARKUP_NAME).replace("yes", "<b>yes</b>")
    dataset_id = api_client.upload_dataset(
        content.replace("amount", LONG_NAME), f"{MARKUP_NAME}.csv"
    )["id"]
    request = {
        "job": {"dataset": dataset_id, "target": MARKUP_NAME, **SHORT_JOB_FIELDS},
        "vary": {"hidden": [[], [4]]},
    }
    comparison = assert_success(api_client.post("/v1/comparisons", json=request))
    jobs = [api_client.wait_for_job(job_id) for job_id in comparison["jobs"]]
    job = jobs[-1]
    return {
        "start": "/#/",
        "loss": "/#/loss",
        **{name: f"/#/{name}" for name in ("jobs", "comparisons", "datasets", "models")},
        "job": f"/#/jobs/{job['id']}",
        "comparison": f"/#/comparisons/{comparison['id']}",
        "dataset": f"/#/datasets/{dataset_id}",
        "model": f"/#/models/{job['result']['model_id']}",
    }


def test_views_fit_360_pixels_escape_markup_and_make_only_same_origin_requests(
    page, server, view_urls
):
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.set_viewport_size({"width": 360, "height": 700})
    titles = set()
    for name, view_url in view_urls.items():
        page.goto(view_url)
        page.wait_for_function("seen => !seen.includes(document.title)", arg=["Talweg", *titles])
        titles.add(page.title())
        expect(page.locator(".skeleton, .loading:visible")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, name
        assert page.locator("main img").count() == 0, name
        assert page.locator(".curl").count() > 0, name
        if name not in ("start", "loss", "comparisons"):
            expect(page.locator("main")).to_contain_text(MARKUP_NAME)
    assert all(url.startswith(server.url) for url in requested_urls)


def test_table_cells_and_curl_snippets_escape_user_text(page, view_urls):
    page.goto(view_urls["job"])
    assert read_table_cells(page, "Confusion matrix")[1][0] == "<b>yes</b>"
    assert json.loads(run_curl_snippet(page, "Run this job again"))["spec"]["target"] == MARKUP_NAME


def test_theme_follows_system_color_scheme(page, view_urls):
    def read_brightness(selector, css_property):
        color = page.locator(selector).evaluate(
            f"element => getComputedStyle(element).{css_property}"
        )
        return sum(map(int, re.findall(r"\d+", color))) / 3

    page.goto(view_urls["job"])
    assert read_brightness("h1", "color") < 60
    assert read_brightness("html", "backgroundColor") > 200
    page.emulate_media(color_scheme="dark")
    assert read_brightness("h1", "color") > 200
    assert read_brightness("html", "backgroundColor") < 60


def test_view_shows_loading_state_and_retries_after_error(page, view_urls):
    pending_routes = []
    page.route("**/v1/models?*", lambda route: pending_routes.append(route), times=1)
    with page.expect_request("**/v1/models?*"):
        page.goto(view_urls["models"])
    expect(page.get_by_role("status", name="Loading")).to_be_visible()
    pending_routes[0].abort()
    expect(page.get_by_text("Talweg does not answer")).to_be_visible()
    get_button(page, "Try again").click()
    expect(page.locator("h1")).to_have_text("Models")

    page.goto("/#/jobs/job_0")
    expect(page.locator("h1")).to_have_text("Not found")
    page.goto("/#/jobs/..")
    expect(page.locator("h1")).to_have_text("There is no such page")


def test_list_is_paginated_and_deletion_requires_confirmation(page, api_client):
    dataset_ids = [
        api_client.upload_dataset("a,b\n1,2\n3,4\n", f"file {index}")["id"] for index in range(26)
    ]
    page.goto("/#/datasets")
    assert [row[0] for row in read_table_cells(page, "Datasets")] == [
        f"file {index}" for index in range(25, 0, -1)
    ]
    page.get_by_role("link", name="Older").click()
    page.get_by_role("link", name="file 0", exact=True).click()
    assert wait_for_resource_id(page, "datasets") == dataset_ids[0]

    get_button(page, "Delete").click()
    get_button(page, "Not now").click()
    assert api_client.get(f"/v1/datasets/{dataset_ids[0]}").status_code == 200
    get_button(page, "Delete").click()
    get_button(page.get_by_role("dialog"), "Delete").click()
    expect(page.locator("h1")).to_have_text("Datasets")
    assert api_client.get(f"/v1/datasets/{dataset_ids[0]}").status_code == 404
    for dataset_id in dataset_ids[1:]:
        api_client.delete(f"/v1/datasets/{dataset_id}")
