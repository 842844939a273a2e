"""Model aliases: mutable names for models, with a history for rollback and a change log."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from app.exceptions import ConflictError, InvalidInputError
from app.store.database import Database, SqlRow
from app.store.records import JsonObject, convert_timestamp
from app.store.repositories.references import create_not_found_error, lock_resource
from app.store.tables import NOW, aliases

MAX_HISTORY_LENGTH = 100
MAX_CHANGE_COUNT = 200

AliasAction = Literal["create", "move", "rollback"]

_SELECT_ALIAS = select(aliases, NOW.label("now")).where(aliases.c.name == bindparam("name"))


@dataclass(frozen=True)
class ChangeAudit:
    """Who made a change, and which checks it passed. The field names are stored."""

    key: str | None
    """The name of the API key, never its secret."""
    forced: bool = False
    comparison: JsonObject | None = None


@dataclass(frozen=True)
class AliasChangeRecord:
    """`action` and `changed_at` may be None for a change that predates the change log."""

    action: AliasAction | None
    model_id: str
    changed_at: datetime | None
    key: str | None
    forced: bool
    comparison: JsonObject | None


@dataclass(frozen=True)
class AliasRecord:
    name: str
    model_id: str
    updated_at: datetime
    history: list[str]
    """The ids of the alias's previous models, oldest first. A rollback removes the last one."""
    changes: list[AliasChangeRecord]
    """Oldest first. The last one set `model_id`."""


class AliasRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def compare_and_set_alias(
        self, name: str, expected_model_id: str | None, model_id: str, audit: ChangeAudit
    ) -> AliasRecord | None:
        """Point the alias to `model_id`, or return None if its model is not `expected_model_id`.

        An `expected_model_id` of None creates the alias.
        """
        if name.startswith("model_"):
            raise InvalidInputError(
                "invalid_alias",
                "An alias cannot start with 'model_', the prefix of model ids. Use another name.",
            )
        with self._database.begin_write() as connection:
            self._database.acquire_advisory_lock(connection)
            if not lock_resource(connection, "model", model_id):
                raise create_not_found_error("model", model_id)
            current = connection.execute(_SELECT_ALIAS, {"name": name}).first()
            if (current.model_id if current else None) != expected_model_id:
                return None
            if current is None:
                return _insert_alias(connection, name, model_id, audit)
            history = [*current.history, current.model_id]
            change = _build_change("move", model_id, current.now, audit)
            return _update_alias(connection, current, history, change)

    def roll_back_alias(self, name: str, audit: ChangeAudit) -> AliasRecord:
        """Point the alias to the most recent model in its history that still exists."""
        with self._database.begin_write() as connection:
            self._database.acquire_advisory_lock(connection)
            current = connection.execute(_SELECT_ALIAS, {"name": name}).first()
            if current is None:
                raise create_not_found_error("alias", name)
            history = current.history
            while history:
                model_id = history.pop()
                if lock_resource(connection, "model", model_id):
                    change = _build_change("rollback", model_id, current.now, audit)
                    return _update_alias(connection, current, history, change)
        raise ConflictError(
            "no_earlier_model", f"The alias '{name}' has no previous model to roll back to."
        )

    def find_alias(self, name: str) -> AliasRecord | None:
        row = self._database.fetch_first_row(_SELECT_ALIAS, name=name)
        return None if row is None else _build_record(row)

    def get_alias(self, name: str) -> AliasRecord:
        if record := self.find_alias(name):
            return record
        raise create_not_found_error("alias", name)

    def list_aliases(self) -> list[AliasRecord]:
        rows = self._database.fetch_rows(select(aliases).order_by(aliases.c.name))
        return [_build_record(row) for row in rows]

    def delete_alias(self, name: str) -> None:
        with self._database.begin_write() as connection:
            self._database.acquire_advisory_lock(connection)
            if connection.execute(delete(aliases).filter_by(name=name)).rowcount == 0:
                raise create_not_found_error("alias", name)


def _build_change(
    action: AliasAction, model_id: str, changed_at: float, audit: ChangeAudit
) -> JsonObject:
    return {"action": action, "model_id": model_id, "changed_at": changed_at, **asdict(audit)}


def _insert_alias(
    connection: Connection, name: str, model_id: str, audit: ChangeAudit
) -> AliasRecord:
    now = connection.execute(select(NOW)).scalar_one()
    changes = [_build_change("create", model_id, now, audit)]
    statement = insert(aliases).values(
        name=name, model_id=model_id, updated_at=now, history=[], changes=changes
    )
    return _build_record(connection.execute(statement.returning(aliases)).one())


def _update_alias(
    connection: Connection, current: SqlRow, history: list[str], change: JsonObject
) -> AliasRecord:
    statement = (
        update(aliases)
        .filter_by(name=current.name)
        .values(
            model_id=change["model_id"],
            updated_at=change["changed_at"],
            history=history[-MAX_HISTORY_LENGTH:],
            changes=[*current.changes, change][-MAX_CHANGE_COUNT:],
        )
        .returning(aliases)
    )
    return _build_record(connection.execute(statement).one())


def _build_record(row: SqlRow) -> AliasRecord:
    changes = [_build_change_record(change) for change in row.changes]
    updated_at = convert_timestamp(row.updated_at)
    return AliasRecord(row.name, row.model_id, updated_at, row.history, changes)


def _build_change_record(change: JsonObject) -> AliasChangeRecord:
    """An entry that migration 0003 wrote has only `model_id`, and possibly `changed_at`."""
    changed_at = change.get("changed_at")
    return AliasChangeRecord(
        action=change.get("action"),
        model_id=change["model_id"],
        changed_at=None if changed_at is None else convert_timestamp(changed_at),
        key=change.get("key"),
        forced=change.get("forced", False),
        comparison=change.get("comparison"),
    )
