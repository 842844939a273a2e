"""The lifetime of the data behind a table source."""

import weakref

import numpy as np

from app.services.table_sources import JsonArrays
from app.tables.formats import TableFormat


def test_consumed_arrays_are_freed_while_source_is_referenced():
    source = JsonArrays(np.full((3, 2), 0.5), None)
    x_reference = weakref.ref(source.x)
    assert len(source.consume_table(TableFormat())) == 3
    assert x_reference() is None
