"""The forms in which a request supplies a table."""

from dataclasses import dataclass, replace
from itertools import tee
from typing import Any, BinaryIO

from numpy.typing import NDArray

from app.tables.formats import ReadOptions, TableFormat
from app.tables.readers.dispatch import read_table
from app.tables.readers.json_rows.reader import ParsedRows, read_json_arrays, read_json_rows
from app.tables.table import Table


@dataclass(frozen=True)
class TableFile:
    file: BinaryIO
    read_options: ReadOptions

    def read_table(self, reference_format: TableFormat | None = None) -> Table:
        return read_table(self.file, self.read_options, reference_format)


@dataclass
class JsonRows:
    """One JSON object per row."""

    rows: list[Any] | ParsedRows

    def consume_table(self, reference_format: TableFormat) -> Table:
        """Build the table and release `rows`, which can be several times larger."""
        table = read_json_rows(self.rows, reference_format)
        del self.rows
        return table


@dataclass
class JsonArrays:
    """Positional inputs `x`, with optional labels `y`."""

    x: list[Any] | NDArray[Any]
    y: list[Any] | None

    def consume_table(self, reference_format: TableFormat) -> Table:
        """Build the table and release `x` and `y`, which can be several times larger."""
        table = read_json_arrays(self.x, self.y, reference_format)
        del self.x, self.y
        return table


@dataclass(frozen=True)
class DatasetReference:
    dataset_id: str


type TableSource = TableFile | JsonRows | JsonArrays | DatasetReference


def duplicate_source(source: TableSource) -> TableSource:
    """Return a source of the same rows, which can be read after `source` is consumed."""
    match source:
        case JsonRows(ParsedRows() as parsed_rows):
            parsed_rows.columns, columns = tee(parsed_rows.columns)
            return JsonRows(ParsedRows(columns))
        case _:
            return replace(source)
