"""The steps of submission that jobs and comparisons share: load the inputs, commit, publish."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from app.learning.planning.job_inputs import JobInputs, read_inline_table
from app.learning.planning.resolver import JobPlan
from app.learning.schemas.request import JobRequest
from app.queue.publisher import JobPublisher
from app.services.job_inputs import load_job_inputs
from app.store.records import JsonObject
from app.store.repositories.datasets import DatasetRepository
from app.store.repositories.models import ModelRepository
from app.store.repositories.submissions import IdempotencyKey, SubmissionRepository
from app.tables.table import Table

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedRequest:
    request: JobRequest
    """Has no inline `data`, and its `start_from` is a model id, never an alias."""
    inputs: JobInputs
    inline_table: Table | None


class JobSubmitter:
    def __init__(
        self,
        datasets: DatasetRepository,
        models: ModelRepository,
        submissions: SubmissionRepository,
        publisher: JobPublisher,
    ) -> None:
        self._datasets = datasets
        self._models = models
        self._submissions = submissions
        self._publisher = publisher

    def find_submission_id(self, idempotency_key: IdempotencyKey | None) -> str | None:
        """Return the id of the job or comparison that this key has already created, if any."""
        return self._submissions.find_by_idempotency_key(idempotency_key)

    def load_request(self, request: JobRequest) -> LoadedRequest:
        inline_table = read_inline_table(request)
        if inline_table is not None:
            # Otherwise every spec that is derived from the request would copy and validate `data`.
            request = request.model_copy(update={"data": None})
        if request.start_from is not None:
            model_id = self._models.resolve_id(request.start_from)
            request = request.model_copy(update={"start_from": model_id})
        inputs = load_job_inputs(self._datasets, self._models, request, inline_table)
        return LoadedRequest(request, inputs, inline_table)

    def enqueue_jobs(
        self,
        plans: Sequence[JobPlan],
        inline_table: Table | None,
        idempotency_key: IdempotencyKey | None,
        comparison_request: JsonObject | None = None,
    ) -> str:
        """Commit the jobs, then publish them. Return the id of the job, or of the comparison."""
        submission = self._submissions.add_submission(
            plans, inline_table, idempotency_key, comparison_request
        )
        self._publisher.publish_messages(submission.queued_jobs)
        for job in submission.queued_jobs:
            logger.info("job accepted", extra={"job_id": job.id})
        return submission.id
