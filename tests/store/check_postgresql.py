"""PostgreSQL behind a connection pooler, with restricted privileges, or with another schema."""

from contextlib import closing

import psycopg
import pytest
from sqlalchemy import text

from app.config import Settings
from app.exceptions import ServiceUnavailableError
from app.store.database import Database
from app.store.ids import generate_id
from benchmarks.harness.samples import JOB_REQUEST
from benchmarks.harness.servers import PgBouncer, Postgres

SHOW_TIMEOUT = text("SHOW idle_in_transaction_session_timeout")


@pytest.fixture(scope="module")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as postgres:
        yield postgres


@pytest.fixture
def pooled_url(postgres, tmp_path):
    name = create_database(postgres)
    with PgBouncer(tmp_path, postgres) as pgbouncer:
        yield get_url(pgbouncer, name)


def get_url(server, database_name):
    return f"{server.url.removesuffix('postgres')}{database_name}"


def execute_sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


def create_database(postgres, options=""):
    name = generate_id("database").lower()
    execute_sql(postgres.url, f"CREATE DATABASE {name} {options}")
    return name


def assert_rejected(url, expected_cause):
    with pytest.raises(ServiceUnavailableError) as caught:
        Database(Settings(database_url=url))
    assert caught.value.code == "database_unavailable"
    assert expected_cause in caught.value.detail
    assert "\n" not in caught.value.detail


def test_clients_of_one_pooled_session_share_no_state(pooled_url):
    with (
        closing(Database(Settings(database_url=pooled_url, lease_seconds=7))) as first,
        closing(Database(Settings(database_url=pooled_url, lease_seconds=9))) as second,
    ):
        for _ in range(10):  # psycopg would prepare a statement at its sixth use
            for database, expected in ((first, "7s"), (second, "9s")):
                with database.begin_write() as connection:
                    assert connection.scalar(SHOW_TIMEOUT) == expected
                    assert connection.scalar(text("SELECT count(*) FROM jobs")) == 0
                assert database.fetch_rows(SHOW_TIMEOUT) == [("0",)]


def test_write_after_read_is_still_a_transaction(pooled_url):
    with closing(Database(Settings(database_url=pooled_url))) as database:
        database.fetch_rows(text("SELECT 1"))
        with pytest.raises(InterruptedError), database.begin_write() as connection:
            connection.execute(text("CREATE TABLE rolled_back ()"))
            raise InterruptedError
        assert database.fetch_rows(text("SELECT to_regclass('rolled_back')")) == [(None,)]


def test_jobs_train_through_pgbouncer(pooled_url, deployment):
    client = deployment.start_server(database_url=pooled_url).client
    for _ in range(7):
        assert client.run_job(JOB_REQUEST)["status"] == "succeeded"


def test_role_without_schema_privilege_is_rejected(postgres):
    url = get_url(postgres, create_database(postgres))
    execute_sql(url, "CREATE ROLE guest LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    assert_rejected(url.replace("talweg@", "guest@"), "permission denied for schema public")


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_new_database_in_other_encoding_is_rejected(postgres, encoding):
    name = create_database(postgres, f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    assert_rejected(get_url(postgres, name), encoding)


@pytest.mark.parametrize("revision", ["ae1027a6acf", "0001", "0000"])
def test_database_of_another_application_is_rejected(postgres, revision):
    url = get_url(postgres, create_database(postgres))
    execute_sql(url, f"CREATE TABLE alembic_version AS SELECT '{revision}' AS version_num")
    assert_rejected(url, "another application")
