"""Asserts the code and the values of an error response, but not its wording."""

from benchmarks.harness.client import assert_problem


def assert_error(response, code, fragments=(), status=422):
    """Assert that `response` is a problem with `code`, whose detail contains all `fragments`."""
    problem = assert_problem(response, status)
    assert problem["code"] == code, problem
    for fragment in fragments:
        assert fragment in problem["detail"], problem
