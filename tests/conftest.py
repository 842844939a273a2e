"""Shared fixtures, automatic markers, and the hooks that report missing programs and logs."""

import pytest

pytest.register_assert_rewrite("tests.support", "benchmarks.harness")

from benchmarks.harness.deployment import Deployment  # noqa: E402
from benchmarks.harness.processes import MissingProgramError  # noqa: E402
from benchmarks.harness.servers import Postgres, Redis  # noqa: E402
from tests.support.dependencies import skip_missing_dependency  # noqa: E402

# Fixtures that start a process or a browser. A test that uses one, even indirectly, is marked
# `integration`. A test that starts a process in any other way needs the marker explicitly.
_PROCESS_FIXTURES = {"server", "deployment", "redis", "postgres", "s3", "browser_context"}
_LOG_TAIL_LENGTH = 3000

_active_deployments = []


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One `talweg serve` with default settings. It is shared: tests must not inject faults."""
    with Deployment(tmp_path_factory.mktemp("talweg")) as deployment:
        _active_deployments.append(deployment)
        yield deployment.start_server()


@pytest.fixture(scope="session")
def api_client(server):
    """An HTTP client of the shared server."""
    return server.client


@pytest.fixture
def deployment(tmp_path):
    """An empty deployment, whose processes are private to one test."""
    with Deployment(tmp_path) as deployment:
        _active_deployments.append(deployment)
        yield deployment
        _active_deployments.remove(deployment)


@pytest.fixture
def redis(tmp_path):
    with Redis(tmp_path) as redis:
        yield redis


@pytest.fixture
def postgres(tmp_path):
    with Postgres(tmp_path) as postgres:
        yield postgres


def pytest_itemcollected(item):
    if _PROCESS_FIXTURES.intersection(item.fixturenames):
        item.add_marker(pytest.mark.integration)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skip_if_program_is_missing())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skip_if_program_is_missing())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Attach the tail of each Talweg process's log to the report of a failed test."""
    report = yield
    if report.failed:
        for deployment in _active_deployments:
            for process in deployment.processes:
                report.sections.append((str(process.log_path), process.log[-_LOG_TAIL_LENGTH:]))
    return report


def _skip_if_program_is_missing():
    try:
        return (yield)
    except MissingProgramError as error:
        skip_missing_dependency(error.program_name)
