"""The tables and the start model of a job. The caller loads them from the store."""

from dataclasses import dataclass

from app.exceptions import InvalidInputError
from app.learning.model.model import Model
from app.learning.schemas.request import JobRequest
from app.tables.readers.json_rows.reader import read_json_arrays, read_json_rows
from app.tables.table import Table


@dataclass(frozen=True)
class JobInputs:
    table: Table
    validation_table: Table | None = None
    start_model: Model | None = None

    @property
    def tables(self) -> list[Table]:
        return [table for table in (self.table, self.validation_table) if table is not None]


def read_inline_table(request: JobRequest) -> Table | None:
    """Return the table in `request.data`, or None if the request specifies `dataset`."""
    data = request.data
    if (data is None) == (request.dataset is None):
        fields = "neither `dataset` nor `data`" if data is None else "both `dataset` and `data`"
        raise InvalidInputError(
            "invalid_source",
            f"The job has {fields}. Specify either the id of an uploaded dataset or inline rows.",
        )
    if data is None:
        return None
    if data.rows is not None and data.x is None and data.y is None:
        return read_json_rows(data.rows)
    if data.rows is None and data.x is not None:
        return read_json_arrays(data.x, data.y)
    raise InvalidInputError(
        "invalid_source", "`data` must contain either the arrays `x` and `y`, or `rows`."
    )
