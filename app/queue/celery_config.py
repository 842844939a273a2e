"""Celery's configuration for the filesystem broker and for Redis."""

import ssl
from typing import Any

from celery import Celery

from app.config import Settings

TASK_NAME = "talweg.try_job"
QUEUE_NAME = "talweg"
SOCKET_TIMEOUT_SECONDS = 2

_FILESYSTEM_SCHEME = "filesystem://"


def create_celery_app(settings: Settings, **celery_options: Any) -> Celery:
    celery = Celery("talweg", fixups=[], **celery_options)
    celery.conf.update(
        task_default_queue=QUEUE_NAME,
        task_ignore_result=True,
        task_publish_retry=False,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        worker_enable_remote_control=False,
    )
    url = settings.broker_url.get_secret_value() if settings.broker_url else _FILESYSTEM_SCHEME
    if url.startswith(_FILESYSTEM_SCHEME):
        default_directory = str(settings.data_dir.absolute() / "queue")
        _configure_filesystem(celery, url.removeprefix(_FILESYSTEM_SCHEME) or default_directory)
    else:
        _configure_redis(celery, url)
    return celery


def _configure_filesystem(celery: Celery, directory: str) -> None:
    _set_broker_url(celery, f"{_FILESYSTEM_SCHEME}localhost")
    celery.conf.update(
        broker_transport="app.queue.filesystem_transport:FilesystemTransport",
        broker_transport_options={"directory": directory},
        # With late acks, a message counts against the prefetch limit until its job ends.
        task_acks_late=True,
    )


def _configure_redis(celery: Celery, url: str) -> None:
    _set_broker_url(celery, url)
    celery.conf.update(
        broker_transport_options={
            "socket_timeout": SOCKET_TIMEOUT_SECONDS,
            "socket_connect_timeout": SOCKET_TIMEOUT_SECONDS,
            "max_retries": 0,
        },
        # Acks are early: with late acks, Redis would redeliver the message of a long job.
        worker_disable_prefetch=True,
        # This does not affect acknowledged tasks, and so no running job.
        worker_cancel_long_running_tasks_on_connection_loss=True,
    )
    if url.startswith("rediss://"):
        # kombu verifies nothing by default. Any ssl_* parameter in the URL replaces this whole
        # dict, and redis-py's defaults, which also verify, then apply to the other parameters.
        celery.conf.broker_use_ssl = {
            "ssl_cert_reqs": ssl.CERT_REQUIRED,
            "ssl_check_hostname": True,
        }


def _set_broker_url(celery: Celery, url: str) -> None:
    # Not `broker_url`, which another project's CELERY_BROKER_URL would override.
    celery.conf.update(broker_read_url=url, broker_write_url=url)
