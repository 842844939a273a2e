"""Queries and transactions on SQLite or PostgreSQL, with driver errors translated."""

import fcntl
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Executable, Row, Select, exc, make_url, text

from app.config import Settings
from app.exceptions import InvalidInputError, ServiceUnavailableError, create_disk_full_error
from app.store.engines import create_postgresql_engine, create_sqlite_engine
from app.store.records import Page
from app.store.schema_upgrade import is_upgrade_needed, upgrade_schema

DISK_RESERVE_BYTES = 8 * 2**20

_DISK_FULL_CODES = ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "53100")  # 53100 is PostgreSQL's
_AVAILABILITY_ERRORS = (
    exc.OperationalError,
    exc.InterfaceError,
    exc.InternalError,
    exc.TimeoutError,
)

SqlRow = Row[*tuple[Any, ...]]
"""An untyped result row. Repositories convert it to a record before they return it."""


class Database:
    """A connection pool. The constructor migrates the schema to the latest revision."""

    def __init__(self, settings: Settings) -> None:
        self._lease_milliseconds = round(settings.lease_seconds * 1000)
        try:
            self._open_engines(_resolve_url(settings))
        except (OSError, ValueError, ServiceUnavailableError, exc.DBAPIError) as error:
            raise ServiceUnavailableError(
                "database_unavailable", f"Cannot open the database: {_describe_cause(error)}"
            ) from None

    def fetch_rows(self, query: Executable, **parameters: object) -> Sequence[SqlRow]:
        """Run a read-only `query` outside any transaction."""
        with self._translate_errors(), self._read_engine.connect() as connection:
            return connection.execute(query, parameters).all()

    def fetch_first_row(self, query: Executable, **parameters: object) -> SqlRow | None:
        rows = self.fetch_rows(query, **parameters)
        return rows[0] if rows else None

    def fetch_page(
        self, query: Select[*tuple[Any, ...]], cursor: str | None, limit: int
    ) -> Page[SqlRow]:
        """Return up to `limit` rows whose `id` is less than `cursor`, newest first."""
        id_column = query.selected_columns.id
        if cursor:
            query = query.where(id_column < cursor)
        rows = self.fetch_rows(query.order_by(id_column.desc()).limit(limit + 1))
        next_cursor = rows[limit - 1].id if len(rows) > limit else None
        return Page(list(rows[:limit]), next_cursor)

    @contextmanager
    def begin_write(self) -> Iterator[Connection]:
        """Open a write transaction, which commits on exit and rolls back on an exception."""
        with self._translate_errors(), self.engine.begin() as connection:
            if self.is_sqlite:
                # A deferred transaction fails at once, ignoring the busy timeout, if it needs the
                # write lock while another connection holds it.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                # A process suspended inside a transaction must not hold locks beyond its lease.
                # LOCAL, because behind a connection pooler other clients share the session.
                connection.exec_driver_sql(
                    f"SET LOCAL idle_in_transaction_session_timeout = {self._lease_milliseconds}"
                )
            yield connection

    @contextmanager
    def begin_snapshot(self) -> Iterator[Connection]:
        """Open a read transaction whose queries all see the same state. It blocks no writer."""
        with self._translate_errors(), self.engine.begin() as connection:
            connection.exec_driver_sql(
                "BEGIN"
                if self.is_sqlite
                else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
            )
            yield connection

    def acquire_advisory_lock(self, connection: Connection) -> None:
        """Serialize the transactions that call this. SQLite already serializes all writers."""
        if not self.is_sqlite:
            connection.execute(text("SELECT pg_advisory_xact_lock(hashtext('talweg'))"))

    def restore_disk_reserve(self) -> None:
        """Create the file that is deleted when the disk is full: SQLite needs space to DELETE."""
        path = self._reserve_path
        if path is None:
            return
        with suppress(OSError):
            if not path.exists() and shutil.disk_usage(path.parent).free > 3 * DISK_RESERVE_BYTES:
                path.write_bytes(bytes(DISK_RESERVE_BYTES))

    def close(self) -> None:
        self.engine.dispose()

    def _open_engines(self, url: URL) -> None:
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self._reserve_path = Path(f"{url.database}.reserve") if self.is_sqlite else None
        if self.is_sqlite:
            self.engine = self._read_engine = create_sqlite_engine(url)
            # SQLite ignores the busy timeout when two processes switch a new file to WAL mode.
            with Path(f"{url.database}.lock").open("w") as lock_file:
                fcntl.flock(lock_file, fcntl.LOCK_EX)
                self._migrate_schema()
        else:
            self.engine = create_postgresql_engine(url)
            self._read_engine = self.engine.execution_options(isolation_level="AUTOCOMMIT")
            self._migrate_schema()

    def _migrate_schema(self) -> None:
        with self._translate_errors(), self._read_engine.connect() as connection:
            if not is_upgrade_needed(connection):
                return
        with self.begin_write() as connection:
            self.acquire_advisory_lock(connection)
            upgrade_schema(connection)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except exc.DataError as error:
            raise InvalidInputError(
                "invalid_name", "An id or a name contains a NUL character. Remove it."
            ) from error
        except _AVAILABILITY_ERRORS as error:
            cause = getattr(error, "orig", None)
            code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None)
            if code in _DISK_FULL_CODES:
                if self._reserve_path is not None:
                    self._reserve_path.unlink(missing_ok=True)
                raise create_disk_full_error() from error
            state = "locked by another process" if code == "SQLITE_BUSY" else "unavailable"
            raise ServiceUnavailableError(
                "database_unavailable", f"The database is {state}. Try again."
            ) from error


def _resolve_url(settings: Settings) -> URL:
    """Return `settings.database_url`, or create `data_dir` and return a SQLite file in it."""
    if settings.database_url:
        return make_url(settings.database_url.get_secret_value())
    settings.data_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
    return URL.create("sqlite", database=str(settings.data_dir / "talweg.db"))


def _describe_cause(error: Exception) -> str:
    """Return the first line of the driver's message if there is one, or else of `error`."""
    sqlalchemy_error = error if isinstance(error, exc.DBAPIError) else error.__cause__
    cause = getattr(sqlalchemy_error, "orig", error)
    return str(cause).partition("\n")[0]
