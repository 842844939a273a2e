"""The Swagger UI page at /docs."""

from playwright.sync_api import expect

from tests.support.dashboard import get_button


def test_example_request_runs_without_external_resources(server, page):
    requested_urls, console_messages = [], []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.on("console", lambda message: console_messages.append(message))
    page.goto("/docs#/Losses/compute_loss")
    get_button(page, "Execute").press("Enter")
    expect(page.locator(".live-responses-table")).to_contain_text("1.13205")
    assert [
        url for url in requested_urls if not url.startswith((server.url, "data:", "blob:"))
    ] == []
    assert [message.text for message in console_messages if message.type == "error"] == []
