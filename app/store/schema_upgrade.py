"""Checks a database's schema revision, and applies the Alembic migrations.

A migration's file name starts with its revision, a four-digit sequence number. The latest revision
is therefore known without importing Alembic, which is slow and which most starts do not need.
"""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from app.exceptions import ServiceUnavailableError
from app.store.tables import loose_blobs

MIGRATIONS_DIRECTORY = Path(__file__).with_name("migrations")


def is_upgrade_needed(connection: Connection) -> bool:
    """Return whether migrations are pending. Raises ServiceUnavailableError if incompatible."""
    stored_revision = _read_stored_revision(connection)
    if stored_revision is None:
        if connection.dialect.name == "postgresql":
            _check_encoding(connection)
        return True
    latest_revision = _find_latest_revision()
    if stored_revision > latest_revision:
        raise ServiceUnavailableError(
            "newer_schema",
            f"its schema revision is {stored_revision}, and this release supports up to "
            f"{latest_revision}. Run the newer Talweg release that upgraded it.",
        )
    return stored_revision < latest_revision


def upgrade_schema(connection: Connection, revision: str = "head") -> None:
    """Apply the migrations up to `revision` in the transaction of `connection`."""
    from alembic import command, config

    alembic_config = config.Config(attributes={"connection": connection})
    alembic_config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
    command.upgrade(alembic_config, revision)


def _find_latest_revision() -> str:
    latest_name = max(path.name for path in MIGRATIONS_DIRECTORY.glob("versions/*.py"))
    return latest_name.partition("_")[0]


def _read_stored_revision(connection: Connection) -> str | None:
    """Return Talweg's Alembic revision, or None if the database has never been migrated."""
    inspector = inspect(connection)
    if not inspector.has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if not inspector.has_table(loose_blobs.name):
        raise ServiceUnavailableError(
            "foreign_schema",
            "its alembic_version table belongs to another application, so set "
            "TALWEG_DATABASE_URL to a database that only Talweg uses.",
        )
    return revision


def _check_encoding(connection: Connection) -> None:
    encoding = connection.scalar(text("SHOW server_encoding"))
    if encoding != "UTF8":
        raise ServiceUnavailableError(
            "unsupported_encoding",
            f"its encoding is {encoding}, and Talweg needs one created with ENCODING 'UTF8'.",
        )
