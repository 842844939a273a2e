"""Compares unlabelled rows with the training data of a stored model."""

from app.config import CPU_COUNT
from app.exceptions import ConflictError, NotFoundError
from app.learning.drift.profiling import rebuild_profile
from app.learning.drift.report import measure_drift
from app.learning.drift.schemas import DriftReport
from app.learning.model.drift_profile import DriftProfile
from app.services.job_inputs import load_job_inputs
from app.services.model_application import LoadedModel, ModelApplicationService
from app.services.table_sources import TableSource


class DriftService(ModelApplicationService):
    def measure_drift(self, loaded_model: LoadedModel, source: TableSource) -> DriftReport:
        model_id, model = loaded_model
        profile = model.drift_profile or self._load_added_profile(loaded_model)
        table = self._read_table(source, model, model.features.table_format)
        return measure_drift(model_id, model, profile, table, CPU_COUNT)

    def _load_added_profile(self, loaded_model: LoadedModel) -> DriftProfile:
        """Return the profile of a model whose file has none. The first call builds it."""
        model_id, model = loaded_model
        if profile := self._models.read_added_profile(model_id):
            return profile
        # The model that the job started from is not needed, and may have been deleted.
        spec = model.spec.model_copy(update={"start_from": None})
        try:
            job_inputs = load_job_inputs(self._datasets, self._models, spec)
        except NotFoundError:
            is_imported = self._models.get_model(model_id).job_id is None
            cause = (
                "it was imported without its dataset" if is_imported else "a dataset was deleted"
            )
            raise ConflictError(
                "dataset_gone",
                f"The model '{model_id}' has no drift profile, and none can be built from the data "
                f"of its job, because {cause}. Train the model again.",
            ) from None
        profile = rebuild_profile(model, job_inputs, CPU_COUNT)
        self._models.add_profile(model_id, profile)
        return profile
