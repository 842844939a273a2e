import pytest

from app.tables.readers.delimited import reader as delimited_reader


@pytest.fixture
def small_csv_blocks(monkeypatch):
    """Make a CSV file of a few kilobytes span several blocks."""
    monkeypatch.setattr(delimited_reader, "BLOCK_SIZE", 1000)
