"""A browser, a page and a dataset for the dashboard's tests."""

import pytest
from playwright.sync_api import expect

from benchmarks.harness.browser import launch_chromium
from tests.support.dashboard import generate_transactions_csv

TIMEOUT_MS = 60_000


@pytest.fixture(scope="module")
def browser_context(server):
    """Scoped to the module, because Playwright's event loop conflicts with other tests' loops."""
    expect.set_options(timeout=TIMEOUT_MS)
    with launch_chromium() as browser:
        context = browser.new_context(base_url=server.url, reduced_motion="reduce")
        context.set_default_timeout(TIMEOUT_MS)
        context.new_page()  # Keeps the browser window open, so that later pages open faster.
        yield context


@pytest.fixture
def page(browser_context):
    """A page that fails its test on an uncaught error or a Content Security Policy violation."""
    errors = []

    def record_policy_violation(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    browser_context.set_offline(False)
    with browser_context.new_page() as page:
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", record_policy_violation)
        yield page
    assert errors == []


@pytest.fixture(scope="module")
def dataset_id(api_client):
    return api_client.upload_dataset(generate_transactions_csv(), "orders.csv")["id"]


@pytest.fixture
def cancel_jobs_on_teardown(api_client):
    """For a test that starts a long job, which would otherwise block the shared worker."""
    yield
    for status in ("queued", "running"):
        for job in api_client.get("/v1/jobs", params={"status": status}).json()["items"]:
            api_client.post(f"/v1/jobs/{job['id']}/cancel")
