import pytest


@pytest.fixture
def cluster(shared_cluster):
    """The module's `shared_cluster`, restored from any fault that a previous test left behind.

    Restoring before a test, and not after it, also covers a failed test, and spares the last test
    of a module a slow restart.
    """
    shared_cluster.restore_processes()
    return shared_cluster
