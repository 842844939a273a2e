"""Trained models, which are immutable. The id is the key of the blob that holds the model file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, exists, false, insert, select, union_all
from sqlalchemy.exc import IntegrityError

from app.exceptions import ConflictError, NotFoundError, ServiceUnavailableError
from app.learning.model.drift_profile import DriftProfile
from app.learning.model.model import Model, ModelCard
from app.learning.model.serialization import append_profile
from app.request_context import reserve_memory
from app.store.blobs import BlobStore
from app.store.cache import BlobCache
from app.store.database import Database, SqlRow
from app.store.ids import generate_id
from app.store.records import Page, convert_timestamp
from app.store.repositories.references import check_not_in_use, create_not_found_error
from app.store.tables import aliases, loose_blobs, models, monitors

CACHE_CAPACITY_BYTES = 256 * 2**20

_SELECT_ID_BY_NAME = union_all(
    select(models.c.id, false().label("has_feed")).where(models.c.id == bindparam("name")),
    select(aliases.c.model_id, exists().where(monitors.c.feed_alias == aliases.c.name)).where(
        aliases.c.name == bindparam("name")
    ),
)
_SELECT_CARD = select(models.c.card).where(models.c.id == bindparam("id"))


@dataclass(frozen=True)
class ModelRecord:
    id: str
    job_id: str | None
    """None for an imported model."""
    created_at: datetime
    card: ModelCard
    aliases: list[str]


class ModelRepository:
    """A `name` parameter is a model id or an alias. A `model_id` comes from `resolve_id`."""

    def __init__(self, database: Database, blobs: BlobStore) -> None:
        self._database = database
        self._blobs = blobs
        # A loaded model holds its weights twice: as layers, and packed in the engine's layout.
        self.cache = BlobCache(blobs, self._read_model, CACHE_CAPACITY_BYTES, size_factor=2)

    def add_model(self, model: Model) -> ModelRecord:
        """Store an imported model."""
        model_id = generate_id("model")
        with self.write_model(model_id, model, job_id=None):
            pass
        return self.get_model(model_id)

    @contextmanager
    def write_model(self, model_id: str, model: Model, job_id: str | None) -> Iterator[Connection]:
        """Write the model file, then yield the open transaction that inserts the model's row."""
        row = {"id": model_id, "job_id": job_id, "card": model.card.model_dump(mode="json")}
        with self._blobs.write_blob(model_id, [model.to_bytes()]) as connection:
            connection.execute(insert(models), row)
            yield connection

    def resolve_id(self, name: str) -> str:
        """Return the id of the model that `name` currently refers to."""
        return self.resolve_name(name)[0]

    def resolve_name(self, name: str) -> tuple[str, bool]:
        """Return the model's id, and whether `name` is an alias that feeds a monitor."""
        row = self._database.fetch_first_row(_SELECT_ID_BY_NAME, name=name)
        if row is None:
            raise create_not_found_error("model", name)
        return str(row.id), bool(row.has_feed)

    def load_model(self, model_id: str) -> Model:
        return self.cache.load_entry(model_id).value

    def read_model_file(self, model_id: str) -> memoryview:
        """Return the model file, including any drift profile that `add_profile` stored."""
        profile = self.read_added_profile(model_id)
        reserve_memory((3 if profile else 1) * self._blobs.get_size(model_id))
        content = self._blobs.read_blob(model_id)
        return append_profile(content, profile) if profile else content

    def add_profile(self, model_id: str, profile: DriftProfile) -> None:
        """Store the drift profile of a model whose file has none, in a blob of its own.

        A concurrent write of the same profile, or unavailable storage, is not an error.
        """
        key = _format_profile_key(model_id)
        with (
            suppress(IntegrityError, ServiceUnavailableError),
            self._blobs.write_blob(key, [profile.to_json()]) as connection,
        ):
            _lock_model(connection, model_id, model_id)

    def read_added_profile(self, model_id: str) -> DriftProfile | None:
        # A power failure can truncate a blob whose write has not committed.
        with suppress(NotFoundError, ValueError):
            content = self._blobs.read_blob(_format_profile_key(model_id))
            return DriftProfile.model_validate_json(bytes(content))
        return None

    def get_model(self, name: str) -> ModelRecord:
        rows = self._database.fetch_rows(select(models).filter_by(id=self.resolve_id(name)))
        if not rows:
            raise create_not_found_error("model", name)
        return self._build_records(rows)[0]

    def get_card(self, model_id: str) -> ModelCard:
        row = self._database.fetch_first_row(_SELECT_CARD, id=model_id)
        if row is None:
            raise create_not_found_error("model", model_id)
        return ModelCard.model_validate(row.card)

    def list_models(self, cursor: str | None, limit: int) -> Page[ModelRecord]:
        page = self._database.fetch_page(select(models), cursor, limit)
        return Page(self._build_records(page.items), page.next_cursor)

    def delete_model(self, name: str) -> None:
        """Delete the model. Raises ConflictError if an alias or an active job refers to it."""
        model_id = self.resolve_id(name)
        with self._database.begin_write() as connection:
            _lock_model(connection, model_id, name)
            alias = connection.scalar(select(aliases.c.name).filter_by(model_id=model_id))
            if alias is not None:
                raise ConflictError(
                    "model_in_use",
                    f"The alias '{alias}' points to the model '{model_id}'. "
                    "Reassign or delete the alias first.",
                )
            check_not_in_use(connection, "model", model_id)
            connection.execute(delete(models).filter_by(id=model_id))
            self._blobs.discard_blob(connection, model_id)
            profile_key = _format_profile_key(model_id)
            connection.execute(
                delete(loose_blobs).filter_by(key=profile_key)
            )  # an unfinished write
            self._blobs.discard_blob(connection, profile_key)
        self.cache.discard_entry(model_id)
        self._blobs.sweep_loose_blobs()

    def _read_model(self, model_id: str) -> Model:
        model = Model.from_bytes(self._blobs.read_blob(model_id))
        # Fill this cached property now, or each concurrent first prediction would compute it.
        _ = model.network.packed_weights
        return model

    def _build_records(self, rows: Sequence[SqlRow]) -> list[ModelRecord]:
        alias_names: dict[str, list[str]] = {row.id: [] for row in rows}
        alias_query = (
            select(aliases.c.name, aliases.c.model_id)
            .where(aliases.c.model_id.in_(list(alias_names)))
            .order_by(aliases.c.name)
        )
        for alias in self._database.fetch_rows(alias_query):
            alias_names[alias.model_id].append(alias.name)
        return [
            ModelRecord(
                id=row.id,
                job_id=row.job_id,
                created_at=convert_timestamp(row.created_at),
                card=ModelCard.model_validate(row.card),
                aliases=alias_names[row.id],
            )
            for row in rows
        ]


def _format_profile_key(model_id: str) -> str:
    return f"profile_{model_id}"


def _lock_model(connection: Connection, model_id: str, name: str) -> None:
    if connection.scalar(select(models.c.id).filter_by(id=model_id).with_for_update()) is None:
        raise create_not_found_error("model", name)
