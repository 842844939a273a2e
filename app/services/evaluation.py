"""Scores stored models on labelled rows."""

from collections.abc import Iterator

from app.config import CPU_COUNT
from app.exceptions import ConflictError, InvalidInputError, NotFoundError
from app.learning.evaluation.evaluate import (
    Evaluation,
    EvaluationOptions,
    PairingOptions,
    compute_evaluation,
)
from app.learning.evaluation.evaluation_set import (
    EvaluationSet,
    build_evaluation_set,
    load_validation_set,
)
from app.learning.evaluation.importance import Importance, ImportanceOptions, measure_importance
from app.learning.evaluation.output_alignment import align_outputs
from app.learning.evaluation.paired_evaluation import (
    ModelInput,
    attribute_errors_to_reference,
    check_positional_columns,
    compute_paired_evaluation,
)
from app.learning.evaluation.seen_rows import find_seen_rows
from app.learning.model.model import Model
from app.learning.planning.job_inputs import JobInputs
from app.request_context import retain_memory
from app.services.job_inputs import load_job_inputs
from app.services.model_application import LoadedModel, ModelApplicationService
from app.services.table_sources import (
    DatasetReference,
    JsonArrays,
    TableSource,
    duplicate_source,
)
from app.tables.table import Table, get_table_bytes


class EvaluationService(ModelApplicationService):
    def evaluate_model(
        self, loaded_model: LoadedModel, source: TableSource | None, options: EvaluationOptions
    ) -> Evaluation:
        """Evaluate on `source` or, if it is None, on the rows that the model's job scored."""
        if options.reference is not None:
            if source is None:
                raise InvalidInputError(
                    "invalid_source",
                    "`reference` needs rows that neither model was trained on. Send them in a POST "
                    "request, as JSON, a file or a dataset id.",
                )
            loaded_reference = self.load_model(options.reference)
            return self._compare_models(loaded_model, loaded_reference, source, options)
        PairingOptions(cluster_by=options.cluster_by).reject_pairing_options("reference")
        model_id, model = loaded_model
        evaluation_set = self._load_evaluation_set(model, source)
        is_trained_on = None
        if source is not None and not options.assume_unseen:
            table = evaluation_set.table
            with retain_memory(get_table_bytes(table)):
                seen_rows = find_seen_rows(model, table, loader=self, includes_validation=False)
            is_trained_on = seen_rows.is_trained_on
        return compute_evaluation(
            model_id, model, evaluation_set, options, CPU_COUNT, is_trained_on=is_trained_on
        )

    def measure_importance(
        self, loaded_model: LoadedModel, source: TableSource | None, options: ImportanceOptions
    ) -> Importance:
        """Measure permutation importance on the rows that `evaluate_model` would use."""
        model_id, model = loaded_model
        evaluation_set = self._load_evaluation_set(model, source)
        return measure_importance(model_id, model, evaluation_set, options, CPU_COUNT)

    def find_job_inputs(self, model: Model) -> JobInputs | None:
        """Return the tables of the model's job, or None if one does not exist."""
        # The model that the job started from is not needed, and may have been deleted.
        spec = model.spec.model_copy(update={"start_from": None})
        try:
            return load_job_inputs(self._datasets, self._models, spec)
        except NotFoundError:
            return None

    def iterate_ancestor_tables(self, model: Model) -> Iterator[Table | None]:
        """Yield each distinct table of the warm-start ancestors, then None if one is missing."""
        spec, dataset_ids = model.spec, set()
        try:
            while spec.start_from is not None:
                spec = self._models.get_card(spec.start_from).spec
                if spec.dataset not in dataset_ids:
                    dataset_ids.add(spec.dataset)
                    yield self._datasets.load_table(spec.dataset or "")
        except NotFoundError:
            yield None

    def _load_evaluation_set(self, model: Model, source: TableSource | None) -> EvaluationSet:
        if source is not None:
            table = self._read_table(source, model, model.labelled_table_format)
            return build_evaluation_set(model, table)
        job_inputs = self.find_job_inputs(model)
        if job_inputs is None:
            raise ConflictError(
                "dataset_gone",
                "The dataset that this model was scored on does not exist: it was deleted, or the "
                "model was imported. Send labelled rows with the request.",
            )
        return load_validation_set(model, job_inputs)

    def _compare_models(
        self,
        loaded_model: LoadedModel,
        loaded_reference: LoadedModel,
        source: TableSource,
        options: EvaluationOptions,
    ) -> Evaluation:
        model, reference = loaded_model.model, loaded_reference.model
        alignment = align_outputs(model, reference)
        reference_source = duplicate_source(source)
        table = self._read_table(source, model, model.labelled_table_format)
        if isinstance(source, JsonArrays) or table.x is not None or not table.dialect.has_header:
            check_positional_columns(model, reference, len(table.columns))

        reference_table, table_bytes = table, get_table_bytes(table)
        reference_format = reference.labelled_table_format
        has_same_format = reference_format == model.labelled_table_format
        if not has_same_format and not isinstance(source, DatasetReference):
            with retain_memory(table_bytes), attribute_errors_to_reference(loaded_reference.id):
                reference_table = self._read_table(reference_source, reference, reference_format)
            table_bytes += get_table_bytes(reference_table)
        del reference_source  # It holds the unparsed rows.
        with retain_memory(table_bytes):
            return compute_paired_evaluation(
                ModelInput(*loaded_model, table),
                ModelInput(*loaded_reference, reference_table),
                alignment,
                options,
                loader=self,
                thread_count=CPU_COUNT,
            )
