"""A database that cannot be opened is reported with its cause, and without its password."""

import pytest

from app.config import Settings
from app.exceptions import ServiceUnavailableError
from app.store.database import Database


def test_missing_postgresql_database_is_reported_without_password(postgres):
    url = postgres.url.replace("talweg@", "talweg:secret@").replace("/postgres", "/absent")
    with pytest.raises(ServiceUnavailableError, match='"absent" does not exist') as caught:
        Database(Settings(database_url=url))
    assert "secret" not in str(caught.value)


def test_invalid_data_directory_is_reported_with_cause(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ServiceUnavailableError, match="Not a directory"):
        Database(Settings(data_dir=tmp_path / "file" / "data"))


@pytest.mark.parametrize("setting", ["database_url", "broker_url", "storage_url"])
def test_unsupported_url_scheme_is_rejected_without_password(setting):
    with pytest.raises(ValueError, match="must start with") as caught:
        Settings(**{setting: "other://user:secret@host"})
    assert "secret" not in str(caught.value)
