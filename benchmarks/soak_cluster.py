"""The deployment of the soak test, and the faults that can be injected into it."""

import sqlite3
import time
from contextlib import closing, suppress

import psutil
import redis

from app.config import Settings
from app.queue.publisher import JobPublisher
from benchmarks.harness.client import assert_success
from benchmarks.harness.processes import wait_until
from benchmarks.harness.recovery import FAST_RECOVERY_SETTINGS
from benchmarks.harness.servers import Postgres, Redis

OUTAGE_SECONDS = FAST_RECOVERY_SETTINGS["lease_seconds"] + 1  # Long enough to expire a lease


class Cluster:
    """Two API processes and two workers: a target pair, which gets the faults, and a control pair.

    The "filesystem" broker runs with SQLite, and the "redis" broker with PostgreSQL. `faults`
    lists the methods that apply to the chosen broker, except `kill_all_processes`.
    """

    def __init__(self, deployment, broker):
        self.faults = [
            self.kill_training_process,
            self.kill_worker,
            self.kill_api,
            self.terminate_worker,
            self.suspend_worker,
            self.duplicate_messages,
            self.flush_broker,
        ]
        self.redis = self.postgres = None
        if broker == "redis":
            self.redis = deployment.enter_context(Redis(deployment.directory))
            self.postgres = deployment.enter_context(Postgres(deployment.directory))
            deployment.settings |= {"broker_url": self.redis.url, "database_url": self.postgres.url}
            self.faults += [self.restart_redis, self.suspend_redis, self.restart_postgres]
        else:
            self.faults += [self.lock_sqlite]
        self.settings = Settings(**deployment.settings)
        self.target_api = deployment.start_process("api")
        self.target_worker = deployment.start_process("worker")
        self.control_api = deployment.start_process("api")
        self.control_worker = deployment.start_process("worker")
        self.client = self.control_api.client
        self.wait_until_healthy()

    def wait_until_healthy(self):
        self.target_api.wait_until_ready()
        self.control_api.wait_until_ready()
        wait_until(lambda: self._find_target_worker() and len(self._list_workers()) == 2, "workers")

    def wait_for_target_job(self):
        """Wait up to 1 s for the target worker to run a job, so that the next fault affects one."""
        with suppress(TimeoutError):
            wait_until(lambda: self._find_target_worker().get("job_id"), timeout_seconds=1)

    def measure_control_rss(self):
        """Return the RSS in bytes of the control pair's process trees, by name."""
        return {
            "API": _sum_rss(self.control_api.get_process_tree()),
            "worker": _sum_rss(self.control_worker.get_process_tree()),
        }

    def kill_training_process(self):
        process = psutil.Process(wait_until(self._find_target_worker)["pid"])
        process.kill()
        process.wait()

    def kill_worker(self):
        """Kill only the worker's main process, which orphans its children."""
        self.target_worker.popen.kill()
        self.target_worker.popen.wait()
        self.target_worker.start()

    def terminate_worker(self):
        assert self.target_worker.stop() == 0
        self.target_worker.start()

    def kill_api(self):
        self.target_api.kill()
        self.target_api.start()

    def kill_all_processes(self):
        processes = [self.target_api, self.target_worker, self.control_api, self.control_worker]
        if self.redis:
            processes.append(self.redis)
        for process in processes:
            process.kill()
        for process in reversed(processes):
            process.start()

    def suspend_worker(self):
        _suspend_temporarily(self.target_worker)

    def suspend_redis(self):
        _suspend_temporarily(self.redis)

    def duplicate_messages(self):
        """Publish a message for every past attempt of each recent job, and for the next two."""
        with closing(JobPublisher(self.settings)) as publisher:
            for job in assert_success(self.client.get("/v1/jobs"))["items"]:
                publisher.publish_messages(
                    (job["id"], attempt_count) for attempt_count in range(job["attempts"] + 2)
                )

    def flush_broker(self):
        if self.redis:
            with redis.Redis.from_url(self.redis.url) as connection:
                connection.flushall()
        for message_path in self.settings.data_dir.glob("queue/messages/*"):
            message_path.unlink(missing_ok=True)

    def restart_redis(self):
        self.redis.kill()
        time.sleep(1)
        self.redis.start()

    def restart_postgres(self):
        self.postgres.stop()
        self.postgres.start()

    def lock_sqlite(self):
        database_path = self.settings.data_dir / "talweg.db"
        with closing(sqlite3.connect(database_path, timeout=60)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            time.sleep(OUTAGE_SECONDS)

    def _list_workers(self):
        """Return [] while the API responds with an error."""
        return self.client.get("/v1/workers").json().get("items", [])

    def _find_target_worker(self):
        """Return the target worker's item in /v1/workers, or {} if it is not registered."""
        pids = {process.pid for process in self.target_worker.get_process_tree()}
        return next((worker for worker in self._list_workers() if worker["pid"] in pids), {})


def _suspend_temporarily(process):
    process.suspend_processes()
    time.sleep(OUTAGE_SECONDS)
    process.resume_processes()


def _sum_rss(processes):
    return sum(process.memory_info().rss for process in processes)
