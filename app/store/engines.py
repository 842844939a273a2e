"""SQLAlchemy engines for SQLite and PostgreSQL."""

import sqlite3
from typing import Any

import orjson
from sqlalchemy import URL, Engine, create_engine, event

DATABASE_TIMEOUT_SECONDS = 5
"""The maximum wait for a new connection, a pooled connection or SQLite's write lock."""
TCP_TIMEOUT_MILLISECONDS = 30_000
MAX_WAL_BYTES = 4 * 2**20


def create_sqlite_engine(url: URL) -> Engine:
    engine = _create_engine(
        url,
        # Without an isolation level the driver emits no BEGIN, so `Database` can choose its kind.
        connect_args={"timeout": DATABASE_TIMEOUT_SECONDS, "isolation_level": None},
        pool_use_lifo=True,
        max_overflow=-1,
    )
    event.listen(engine, "connect", _configure_sqlite_connection)
    return engine


def create_postgresql_engine(url: URL) -> Engine:
    return _create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args={
            "connect_timeout": DATABASE_TIMEOUT_SECONDS,
            "tcp_user_timeout": TCP_TIMEOUT_MILLISECONDS,
            "client_encoding": "utf8",
            # A prepared statement belongs to a session, which PgBouncer swaps between transactions.
            "prepare_threshold": None,
        },
        pool_pre_ping=True,
        pool_timeout=DATABASE_TIMEOUT_SECONDS,
    )


def _create_engine(url: URL, **options: Any) -> Engine:
    return create_engine(
        url,
        json_serializer=lambda value: orjson.dumps(value).decode(),
        json_deserializer=orjson.loads,
        hide_parameters=True,
        **options,
    )


def _configure_sqlite_connection(connection: sqlite3.Connection, _pool_entry: object) -> None:
    if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
        connection.executescript("PRAGMA auto_vacuum=FULL; PRAGMA journal_mode=WAL")
    connection.executescript(
        "PRAGMA foreign_keys=ON; PRAGMA synchronous=FULL; "
        f"PRAGMA journal_size_limit={MAX_WAL_BYTES}"
    )
