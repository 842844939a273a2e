"""Loads the tables and the model that a job reads, for both the API and the workers."""

from app.learning.planning.job_inputs import JobInputs
from app.learning.schemas.request import JobRequest
from app.store.repositories.datasets import DatasetRepository
from app.store.repositories.models import ModelRepository
from app.tables.table import Table


def load_job_inputs(
    datasets: DatasetRepository,
    models: ModelRepository,
    request: JobRequest,
    inline_table: Table | None = None,
) -> JobInputs:
    """Load the inputs of `request`, whose `start_from` must be a model id, not an alias.

    `inline_table`, if given, replaces `request.dataset`.
    """
    table = datasets.load_table(request.dataset or "") if inline_table is None else inline_table
    validation_table = None
    if request.validation is not None and request.validation.dataset is not None:
        validation_table = datasets.load_table(request.validation.dataset)
    start_model = None if request.start_from is None else models.load_model(request.start_from)
    return JobInputs(table, validation_table, start_model)
