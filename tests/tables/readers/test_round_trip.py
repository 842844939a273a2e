"""What a reader detects reaches the table's profile and survives serialization."""

import numpy as np
import pytest

from app.tables.profile import profile_table
from app.tables.serialization import deserialize_table, serialize_table
from tests.support.tables import get_contents, read_content
from tests.tables.readers.samples import SPANISH_CSV, write_bytes


@pytest.mark.parametrize(
    "content",
    [
        SPANISH_CSV,
        "order_id,subject\nA1,where is my parcel\nA2,\nA3,the box was broken\nA4,I want my money\n",
        write_bytes(np.savez, x=np.ones((3, 2), ">f2", order="F"), y=np.array(list("aba"))),
    ],
    ids=["csv", "text", "npz"],
)
def test_serialization_preserves_table(content):
    table = read_content(content)
    restored = deserialize_table(b"".join(serialize_table(table)))
    assert get_contents(restored) == get_contents(table)
    assert profile_table(restored) == profile_table(table)
    assert restored.table_format == table.table_format


def test_profile_reports_missing_counts_ranges_and_top_values():
    columns = {column.name: column for column in profile_table(read_content(SPANISH_CSV)).columns}
    assert columns["importe"].model_dump() == {
        "name": "importe",
        "type": "number",
        "decimal": ",",
        "unit": "€",
        "missing": 1,
        "min": -7.25,
        "max": 1234.56,
        "mean": pytest.approx(1247.21 / 3),
    }
    assert (columns["fecha"].min, columns["fecha"].max) == ("2026-01-31", "2026-03-04")
    assert columns["ciudad"].distinct == 3
    assert columns["ciudad"].top[0].model_dump() == {"value": "Málaga", "count": 2}
