"""Job submission through the service layer, without HTTP."""

from contextlib import closing

import pytest

from app.config import Settings
from app.learning.schemas.request import JobRequest
from app.services.jobs import IdempotencyKey, JobService
from app.services.submission import JobSubmitter
from app.store import Store
from benchmarks.harness.samples import JOB_REQUEST

REQUEST = JobRequest.model_validate(JOB_REQUEST)


class RecordingPublisher:
    """Records each job as a worker would read it at the time of publishing."""

    def __init__(self, store):
        self._store = store
        self.published_jobs = []

    def publish_messages(self, queued_jobs):
        self.published_jobs += [self._store.jobs.get_job(job.id) for job in queued_jobs]


@pytest.fixture
def store(tmp_path):
    with closing(Store(Settings(data_dir=tmp_path))) as store:
        yield store


@pytest.fixture
def publisher(store):
    return RecordingPublisher(store)


@pytest.fixture
def service(store, publisher):
    submitter = JobSubmitter(store.datasets, store.models, store.submissions, publisher)
    return JobService(store.jobs, store.curves, submitter)


def test_job_is_committed_before_it_is_published(service, publisher):
    record = service.submit_job(REQUEST, None).overview.record
    assert record.status == "queued"
    assert publisher.published_jobs == [record]


def test_repeated_idempotency_key_publishes_once(service, publisher):
    key = IdempotencyKey("order-17", "fingerprint")
    job_ids = {service.submit_job(REQUEST, key).overview.record.id for _ in range(2)}
    assert len(job_ids) == len(publisher.published_jobs) == 1


def test_queue_position_advances_when_preceding_job_is_cancelled(service):
    first_job = service.submit_job(REQUEST, None).overview
    second_job = service.submit_job(REQUEST, None).overview
    assert (first_job.queue_position, second_job.queue_position) == (1, 2)

    service.cancel_job(first_job.record.id)

    assert service.get_job(first_job.record.id).overview.queue_position is None
    assert service.get_job(second_job.record.id).overview.queue_position == 1
