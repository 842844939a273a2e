"""Stores the predictions of an alias in the monitors whose definitions ask for them."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass

from app.exceptions import ConflictError, InvalidInputError, LimitExceededError, NotFoundError
from app.learning.model.prediction import PredictionBatch
from app.monitoring import feed
from app.monitoring.blocks import MICROSECONDS_PER_SECOND
from app.monitoring.definition import MonitorDefinition
from app.monitoring.rows import Predictions
from app.request_context import reserve_memory
from app.schemas import Note
from app.services.feed_writer import FeedWriter
from app.services.model_application import LoadedModel
from app.services.monitors import MonitorRecord, MonitorService, normalize_definition
from app.store.repositories.models import ModelRepository
from app.store.repositories.monitors import MonitorRepository
from app.tables.table import Table, get_table_bytes

logger = logging.getLogger(__name__)

# The columns as text, the response, and the copies that validation and merging make.
_PEAK_TABLE_FACTOR = 5
_PEAK_BYTES_PER_VALUE = 100


@dataclass(frozen=True)
class FeedWrite:
    monitor: MonitorRecord
    predictions: Predictions


class FeedService:
    """All methods block."""

    def __init__(
        self, service: MonitorService, monitors: MonitorRepository, models: ModelRepository
    ) -> None:
        self._service = service
        self._writer = FeedWriter(service)
        self._monitors = monitors
        self._models = models

    def complete_definition(self, definition: MonitorDefinition) -> MonitorDefinition:
        """Validate a definition's feed against the alias's model, and resolve its defaults."""
        if definition.feed is None:
            return definition
        model = self._load_model(definition.feed.alias).model
        definition = feed.complete_definition(normalize_definition(definition), model)
        feed.check_model(definition, model)
        return definition

    def collect_warnings(self, definition: MonitorDefinition) -> list[Note]:
        """Report a feed whose alias was deleted, or forced to an incompatible model."""
        try:
            if definition.feed:
                feed.check_model(definition, self._load_model(definition.feed.alias).model)
        except InvalidInputError as error:
            return [Note(code="feed_interrupted", detail=error.detail)]
        return []

    def list_fed_monitors(self, alias: str) -> list[MonitorRecord]:
        return self._monitors.list_fed_monitors(alias)

    def prepare_writes(
        self, monitors: list[MonitorRecord], model_id: str, table: Table, batch: PredictionBatch
    ) -> list[FeedWrite]:
        """Select the rows of each monitor. Appends to the warnings of `batch`."""
        value_count = len(monitors) * (batch.values.size + 2 * len(table))
        reserve_memory(
            _PEAK_TABLE_FACTOR * get_table_bytes(table) + _PEAK_BYTES_PER_VALUE * value_count
        )
        now = round(time.time() * MICROSECONDS_PER_SECOND)
        writes = []
        for monitor in monitors:
            try:
                predictions, warnings = feed.select_predictions(
                    monitor.definition, batch.model, model_id, table, batch.values, now
                )
                writes.append(FeedWrite(monitor, predictions))
            except InvalidInputError as error:
                warnings = [_report_interruption(monitor, error.detail)]
            batch.warnings.extend(_attribute_warnings(monitor, warnings))
        return writes

    def commit_writes(self, writes: list[FeedWrite]) -> list[Note]:
        """Store `writes`, and return the warnings. Raises only errors that a retry can resolve."""
        warnings = []
        for write in writes:
            notes = []
            try:
                with suppress(NotFoundError):  # The monitor was deleted during the request.
                    notes = self._commit_write(write)
            except (InvalidInputError, LimitExceededError, ConflictError) as error:
                notes = [_report_interruption(write.monitor, error.detail)]
            warnings += _attribute_warnings(write.monitor, notes)
        return warnings

    def _commit_write(self, write: FeedWrite) -> list[Note]:
        monitor = write.monitor
        try:
            return self._writer.store_predictions(monitor, write.predictions)
        except ConflictError:  # Its definition was replaced during the request.
            current = self._service.get_monitor(monitor.name)
            if current.definition.classes != monitor.definition.classes:
                raise
            return self._writer.store_predictions(current, write.predictions)

    def _load_model(self, alias: str) -> LoadedModel:
        with suppress(NotFoundError):
            if (model_id := self._models.resolve_id(alias)) != alias:
                return LoadedModel(model_id, self._models.load_model(model_id))
        raise InvalidInputError(
            "invalid_feed",
            f"feed.alias is '{alias}', which is not an alias. Create one with PUT /v1/aliases.",
        )


def _report_interruption(monitor: MonitorRecord, cause: str) -> Note:
    logger.warning("predictions were not stored", extra={"monitor": monitor.name})
    return Note(code="feed_interrupted", detail=f"The predictions were not stored. {cause}")


def _attribute_warnings(monitor: MonitorRecord, warnings: list[Note]) -> list[Note]:
    prefix = f"Monitor '{monitor.name}': "
    return [Note(code=warning.code, detail=prefix + warning.detail) for warning in warnings]
