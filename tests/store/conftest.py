from contextlib import closing

import pytest

from app.config import Settings
from app.store.database import Database


@pytest.fixture
def database(tmp_path):
    """An empty SQLite database in `tmp_path`."""
    with closing(Database(Settings(data_dir=tmp_path))) as database:
        yield database
