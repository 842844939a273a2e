"""Trains models in the test process, and stores them with their datasets as a worker would."""

from app.learning.planning.resolver import resolve_job
from app.learning.schemas.request import JobRequest
from app.learning.training.session import TrainingSession
from app.services.aliases import AliasService
from app.services.evaluation import EvaluationService
from app.services.job_inputs import load_job_inputs
from app.tables.profile import profile_table
from app.tables.readers.json_rows.reader import read_json_rows
from tests.support.fitting import SMALL_JOB


class ModelFactory:
    def __init__(self, store):
        self.store = store
        self.evaluation = EvaluationService(store.models, store.datasets)
        self.aliases = AliasService(store.aliases, store.models, self.evaluation)

    def add_dataset(self, rows):
        table = read_json_rows(rows)
        return self.store.datasets.add_dataset(table, None, profile_table(table)).id

    def train_model(self, dataset_id, target, **fields):
        """Return the id of a small model. By default, it has no validation rows."""
        defaults = SMALL_JOB | {"seed": 1, "validation": None}
        request = JobRequest(dataset=dataset_id, target=target, **defaults | fields)
        job_inputs = load_job_inputs(self.store.datasets, self.store.models, request)
        session = TrainingSession(resolve_job(request, job_inputs).spec, job_inputs)
        for _ in session.run():
            pass
        return self.store.models.add_model(session.build_outcome().model).id
