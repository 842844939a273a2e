"""The message queue: Celery's configuration, the filesystem transport and the job publisher."""
