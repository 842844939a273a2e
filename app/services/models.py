"""Lists, imports, exports and deletes stored models."""

import io
from typing import BinaryIO, NamedTuple

from app.learning.planning.model_import import load_imported_model
from app.request_context import reserve_memory
from app.store.records import Page
from app.store.repositories.models import ModelRecord, ModelRepository

__all__ = ["ModelFile", "ModelRecord", "ModelService"]

# Importing a model holds this many copies of its weights.
_IMPORT_COPY_COUNT = 3


class ModelFile(NamedTuple):
    model_id: str
    content: memoryview


class ModelService:
    """All methods block. A `model_name` is a model id or an alias."""

    def __init__(self, models: ModelRepository) -> None:
        self._models = models

    def get_model(self, model_name: str) -> ModelRecord:
        return self._models.get_model(model_name)

    def list_models(self, cursor: str | None, limit: int) -> Page[ModelRecord]:
        return self._models.list_models(cursor, limit)

    def delete_model(self, model_name: str) -> None:
        self._models.delete_model(model_name)

    def import_model(self, file: BinaryIO) -> ModelRecord:
        size_bytes = file.seek(0, io.SEEK_END)
        reserve_memory(_IMPORT_COPY_COUNT * size_bytes)
        file.seek(0)
        return self._models.add_model(load_imported_model(file.read()))

    def export_model(self, model_name: str) -> ModelFile:
        model_id = self._models.resolve_id(model_name)
        return ModelFile(model_id, self._models.read_model_file(model_id))
