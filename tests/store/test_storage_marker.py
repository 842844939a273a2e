"""A worker's storage is compared with the API's by content, not by URL."""

import shutil
from contextlib import closing

import pytest

from app.config import Settings
from app.exceptions import ConflictError
from app.store.blobs import BlobStore
from app.store.database import Database
from app.store.storage_marker import register_storage, verify_storage


def run_on_storage(operation, data_directory, storage_directory=None):
    url = None if storage_directory is None else storage_directory.as_uri()
    settings = Settings(data_dir=data_directory, storage_url=url)
    with closing(Database(settings)) as database:
        return operation(database, BlobStore(settings, database))


def test_only_storage_of_api_is_accepted_under_any_path(tmp_path):
    assert not run_on_storage(verify_storage, tmp_path, tmp_path / "other")
    run_on_storage(register_storage, tmp_path)
    run_on_storage(register_storage, tmp_path)
    assert len(list(tmp_path.glob("blobs/*"))) == 1
    (tmp_path / "mount").symlink_to(tmp_path / "blobs")
    assert run_on_storage(verify_storage, tmp_path, tmp_path / "mount")
    with pytest.raises(ConflictError):
        run_on_storage(verify_storage, tmp_path, tmp_path / "other")


def test_restored_backup_is_accepted(tmp_path):
    run_on_storage(register_storage, tmp_path / "live")
    shutil.copytree(tmp_path / "live", tmp_path / "restored")
    assert run_on_storage(verify_storage, tmp_path / "restored")


def test_previous_storage_is_rejected_after_api_moves(tmp_path):
    run_on_storage(register_storage, tmp_path)
    run_on_storage(register_storage, tmp_path, tmp_path / "new")
    assert run_on_storage(verify_storage, tmp_path, tmp_path / "new")
    with pytest.raises(ConflictError):
        run_on_storage(verify_storage, tmp_path)
