"""Predicts the rows of a table with a stored model, and feeds the monitors of its alias."""

from typing import NamedTuple

from app.config import CPU_COUNT
from app.learning.explanation.explain import ExplanationRequest, explain_table
from app.learning.model.model import Model
from app.learning.model.prediction import PredictionBatch, predict_table
from app.monitoring.feed import build_input_format
from app.services.feeds import FeedService, FeedWrite
from app.services.model_application import ModelApplicationService
from app.services.monitors import MonitorRecord
from app.services.table_sources import TableSource
from app.store.repositories.datasets import DatasetRepository
from app.store.repositories.models import ModelRepository


class ServedModel(NamedTuple):
    id: str
    model: Model
    fed_monitors: list[MonitorRecord]


class PredictionResult(NamedTuple):
    model_id: str
    batch: PredictionBatch
    feed_writes: list[FeedWrite]
    """If there are any, `commit_feed_writes` must succeed before the batch is returned."""


class PredictionService(ModelApplicationService):
    def __init__(
        self, models: ModelRepository, datasets: DatasetRepository, feeds: FeedService
    ) -> None:
        super().__init__(models, datasets)
        self._feeds = feeds

    def load_served_model(self, model_name: str) -> ServedModel:
        model_id, has_feed = self._models.resolve_name(model_name)
        monitors = self._feeds.list_fed_monitors(model_name) if has_feed else []
        return ServedModel(model_id, self._models.load_model(model_id), monitors)

    def predict_rows(
        self,
        served_model: ServedModel,
        source: TableSource,
        threshold: float | None,
        explanation: ExplanationRequest | None = None,
    ) -> PredictionResult:
        model_id, model, monitors = served_model
        table_format = model.features.table_format
        if monitors:
            table_format = build_input_format(model, [monitor.definition for monitor in monitors])
        table = self._read_table(source, model, table_format)
        if explanation is None:
            batch = predict_table(model, table, threshold, CPU_COUNT)
        else:
            batch = explain_table(model, table, explanation, threshold, CPU_COUNT)
        writes = self._feeds.prepare_writes(monitors, model_id, table, batch) if monitors else []
        return PredictionResult(model_id, batch, writes)

    def commit_feed_writes(self, result: PredictionResult) -> None:
        result.batch.warnings.extend(self._feeds.commit_writes(result.feed_writes))
