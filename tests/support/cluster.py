"""A deployment that the fault tests of one module share, and that can be restored after a fault."""

from benchmarks.harness.client import TERMINAL_STATUSES, assert_success
from benchmarks.harness.deployment import COLD_START_SECONDS
from benchmarks.harness.processes import wait_until
from benchmarks.harness.recovery import RecoveryScenario


class Cluster:
    """The running processes of `deployment`. Each of `workers` has one worker process.

    `servers` maps a name to each process that Talweg depends on, such as Redis.
    """

    def __init__(self, deployment, apis, workers, **servers):
        self.deployment = deployment
        self.apis = apis
        self.workers = workers
        self.servers = servers
        self.client = apis[0].client
        self._wait_until_ready()
        self.scenario = RecoveryScenario(self.client)

    def restore_processes(self):
        """Resume or restart every process, kill those that a test added, and cancel active jobs."""
        members = [*self.servers.values(), *self.apis, *self.workers]
        for process in self.deployment.processes:
            if process not in members:
                process.kill()
        for process in members:
            process.resume_processes()
            if process.popen.poll() is not None:
                process.start()
        self._wait_until_ready()
        self._cancel_active_jobs()

    def list_workers(self):
        return assert_success(self.client.get("/v1/workers"))["items"]

    def _wait_until_ready(self):
        for api in self.apis:
            api.wait_until_ready()
        wait_until(
            lambda: len(self.list_workers()) == len(self.workers), "all workers", COLD_START_SECONDS
        )

    def _cancel_active_jobs(self):
        jobs = assert_success(self.client.get("/v1/jobs"))["items"]
        job_ids = [job["id"] for job in jobs if job["status"] not in TERMINAL_STATUSES]
        for job_id in job_ids:
            assert_success(self.client.post(f"/v1/jobs/{job_id}/cancel"))
        for job_id in job_ids:
            self.client.wait_for_job(job_id)
