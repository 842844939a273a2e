"""The migrations produce the schema in `tables`, and preserve and backfill existing rows."""

import hashlib
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, NullPool, create_engine, insert, select, text

from app.config import Settings
from app.exceptions import ServiceUnavailableError
from app.store.database import Database
from app.store.repositories.aliases import AliasRepository, ChangeAudit
from app.store.repositories.curves import CurveRepository, StoredCurve
from app.store.schema_upgrade import upgrade_schema
from app.store.tables import metadata
from benchmarks.harness.deployment import build_environment
from tests.support.curves import ByteCountingDatabase, assert_queries_match_scan, generate_points

FIRST_SCHEMA_DATABASE = Path(__file__).with_name("first_schema") / "talweg.db"
EPOCH_COUNT = 50_000
SUMMARIES_SHA256 = "47a71b19d99e0643bc1af1a7033234cbaf854443b56591ec19ea4e1bdc1d75ca"
CONCURRENT_OPEN_SCRIPT = """
import multiprocessing
import alembic.command
from app.config import Settings
from app.store.database import Database

def open_database():
    barrier.wait()
    Database(Settings())

context = multiprocessing.get_context("fork")
barrier = context.Barrier(6)
children = [context.Process(target=open_database) for _ in range(6)]
for child in children:
    child.start()
for child in children:
    child.join()
assert [child.exitcode for child in children] == [0] * 6
"""


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.integration)])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'talweg.db'}"
    return request.getfixturevalue("postgres").url.replace("postgresql", "postgresql+psycopg")


def create_first_schema_database(database_url, points, temporary_directory):
    """Copy the first release's rows into schema 0001, and add the job "long" with `points`.

    Returns the copied rows by table.
    """
    source_path = shutil.copy(FIRST_SCHEMA_DATABASE, temporary_directory / "source.db")
    source_engine = create_engine(f"sqlite:///{source_path}", poolclass=NullPool)
    target_engine = create_engine(database_url, poolclass=NullPool)
    schema, copied_rows = MetaData(), {}
    with source_engine.connect() as source, target_engine.begin() as target:
        upgrade_schema(target, "0001")
        schema.reflect(source, only=lambda name, _: name != "alembic_version")
        for table in schema.sorted_tables:
            copied_rows[table] = source.execute(select(table)).all()
            for row in copied_rows[table]:
                target.execute(insert(table), row._asdict())
        jobs = schema.tables["jobs"]
        long_job = copied_rows[jobs][0]._asdict() | {"id": "long", "last_epoch": EPOCH_COUNT}
        target.execute(insert(jobs), long_job)
        content = np.column_stack([points["loss"], points["accuracy"]]).tobytes()
        chunk = {"job_id": "long", "first_epoch": 1, "names": "loss,accuracy", "points": content}
        target.execute(insert(schema.tables["chunks"]), chunk)
    return copied_rows


@pytest.mark.integration
def test_concurrent_starts_migrate_to_declared_schema(database_url):
    environment = build_environment(database_url=database_url)
    subprocess.run([sys.executable, "-c", CONCURRENT_OPEN_SCRIPT], env=environment, check=True)
    with (
        closing(Database(Settings(database_url=database_url))) as database,
        database.engine.connect() as connection,
    ):
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_database_of_newer_release_is_rejected(tmp_path):
    Database(Settings(data_dir=tmp_path)).close()
    with closing(sqlite3.connect(tmp_path / "talweg.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ServiceUnavailableError, match="9999") as caught:
        Database(Settings(data_dir=tmp_path))
    assert caught.value.code == "database_unavailable"


def test_upgrade_preserves_first_schema_rows_and_summarizes_curves(database_url, tmp_path):
    generator = np.random.default_rng(0)
    points = generate_points(generator, EPOCH_COUNT)
    expected_rows = create_first_schema_database(database_url, points, tmp_path)
    with closing(ByteCountingDatabase(Settings(database_url=database_url))) as database:
        for table, rows in expected_rows.items():
            actual_rows = database.fetch_rows(select(table))
            assert all(row in actual_rows for row in rows), table.name
        curves = CurveRepository(database)
        database.byte_count = 0
        assert StoredCurve(curves, "long", EPOCH_COUNT).get_minimum("loss", 1) < 0.01
        assert database.byte_count < (points["loss"].nbytes + points["accuracy"].nbytes) / 10
        assert_queries_match_scan(curves, "long", points, EPOCH_COUNT, generator)


def test_upgrade_logs_every_model_in_alias_history(database_url, tmp_path):
    points = generate_points(np.random.default_rng(0), EPOCH_COUNT)
    rows = create_first_schema_database(database_url, points, tmp_path)
    model_id = next(rows[table][0].id for table in rows if table.name == "models")
    history = [*(f"model_{index}" for index in range(99)), model_id]
    alias = {"name": "old", "model_id": model_id, "updated_at": 1e9, "history": history}
    with create_engine(database_url, poolclass=NullPool).begin() as connection:
        connection.execute(insert(next(table for table in rows if table.name == "aliases")), alias)
    with closing(Database(Settings(database_url=database_url))) as database:
        upgraded = AliasRepository(database).get_alias("old")
        rolled_back = AliasRepository(database).roll_back_alias("old", ChangeAudit("key"))
    assert (upgraded.history, upgraded.updated_at.timestamp()) == (history, 1e9)
    assert [change.model_id for change in upgraded.changes] == [*history, model_id]
    assert [change.changed_at for change in upgraded.changes] == [None] * 100 + [
        upgraded.updated_at
    ]
    assert (rolled_back.changes[:-1], rolled_back.changes[-1].key) == (upgraded.changes, "key")


def test_migration_0002_writes_pinned_summaries(tmp_path):
    """Migration 0002 calls `write_summaries`, and a released migration must never change.

    If this fails, do not update the hash: copy the previous function into the migration.
    """
    epochs = np.arange(1, EPOCH_COUNT + 1)
    points = {
        "loss": epochs * 7919 % 1009 / 1009,
        "accuracy": np.where(epochs % 97 == 0, np.nan, epochs * 31 % 11 / 11),
    }
    database_url = f"sqlite:///{tmp_path / 'talweg.db'}"
    create_first_schema_database(database_url, points, tmp_path)
    query = text("SELECT * FROM curve_summaries ORDER BY job_id, level, page")
    with create_engine(database_url, poolclass=NullPool).begin() as connection:
        upgrade_schema(connection, "0002")
        rows = [tuple(row) for row in connection.execute(query)]
    assert hashlib.sha256(repr(rows).encode()).hexdigest() == SUMMARIES_SHA256
