"""The base of the services that apply a stored model to a table."""

from typing import NamedTuple

from app.learning.model.model import Model
from app.services.table_sources import (
    DatasetReference,
    JsonArrays,
    JsonRows,
    TableFile,
    TableSource,
)
from app.store.repositories.datasets import DatasetRepository
from app.store.repositories.models import ModelRepository
from app.tables.formats import TableFormat
from app.tables.table import Table


class LoadedModel(NamedTuple):
    id: str
    model: Model


class ModelApplicationService:
    """All methods block. A `model_name` is a model id or an alias.

    No public method returns a table, so the table is freed before a result is serialized.
    """

    def __init__(self, models: ModelRepository, datasets: DatasetRepository) -> None:
        self._models = models
        self._datasets = datasets

    def load_model(self, model_name: str) -> LoadedModel:
        model_id = self._models.resolve_id(model_name)
        return LoadedModel(model_id, self._models.load_model(model_id))

    def _read_table(
        self, source: TableSource, model: Model, reference_format: TableFormat
    ) -> Table:
        match source:
            case JsonRows():
                return source.consume_table(reference_format)
            case JsonArrays():  # `x` never includes the target columns.
                return source.consume_table(model.features.table_format)
            case TableFile():
                return source.read_table(reference_format)
            case DatasetReference():
                return self._datasets.load_table(source.dataset_id)
