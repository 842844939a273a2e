from contextlib import closing

import pytest
from sqlalchemy import insert

from app.store import tables
from app.store.repositories.workers import BOOT_ID
from tests.support.job_simulator import JobSimulator
from worker import scheduling


@pytest.mark.parametrize(("write_seconds", "expected_seconds"), [(0.01, 2), (0.2, 5), (60, 10)])
def test_slow_checkpoints_extend_interval_up_to_limit(write_seconds, expected_seconds):
    assert scheduling.choose_checkpoint_interval(2, write_seconds) == expected_seconds


@pytest.mark.parametrize(("container_cpu_count", "expected_thread_count"), [(12, 4), (2, 2)])
def test_containers_on_one_host_share_its_cpus(
    tmp_path, monkeypatch, container_cpu_count, expected_thread_count
):
    monkeypatch.setattr(scheduling, "CPU_COUNT", container_cpu_count)
    monkeypatch.setattr(scheduling.os, "cpu_count", lambda: 12)
    with closing(JobSimulator(tmp_path)) as simulator:
        store = simulator.store
        store.workers.update_heartbeat("worker", 600)
        for name, boot_id in [("second", BOOT_ID), ("third", BOOT_ID), ("remote", "other")]:
            worker = {"id": name, "host": name, "machine": name, "boot_id": boot_id, "pid": 1}
            with store.database.begin_write() as connection:
                statement = insert(tables.workers).values(**worker, alive_until=tables.NOW + 600)
                connection.execute(statement)
            assert simulator.claim_job(simulator.submit_job(), worker_id=name)
        assert simulator.start_job()
        load = store.workers.get_worker_load()
    assert scheduling.choose_thread_count(load, max_threads=64) == expected_thread_count
