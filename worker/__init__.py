"""The Celery worker, which trains queued jobs.

`celery_app` is the main process. Each child of its pool is a `process.WorkerProcess`, which claims
a job and passes the attempt to a `job_runner.JobRunner`.
"""
