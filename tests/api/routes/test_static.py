"""Static files of the dashboard and the API reference."""

import pytest

from benchmarks.harness.client import assert_problem


@pytest.mark.parametrize("path", ["/", "/docs"])
def test_page_has_strict_content_security_policy(api_client, path):
    response = api_client.get(path)
    policy = response.headers["content-security-policy"]
    assert response.headers["content-type"].startswith("text/html")
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize("path", ["%2e%2e/config.py", "%2Fetc/passwd", "a%00", "a" * 300, ""])
def test_path_outside_dashboard_files_returns_404(api_client, path):
    assert_problem(api_client.get(f"/static/{path}"), 404)
