"""The stored format of a table: a version line, a line of JSON metadata, then the arrays.

Arrays are raw and aligned, so they are written and read without a copy. Labels are in the
metadata if they are a list, and otherwise in an array that holds an Arrow IPC file.
"""

import io
import mmap
import re
from collections import Counter
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray

from app.schemas import Note
from app.tables.dialect_evidence import DialectEvidence
from app.tables.formats import ColumnFormat, TableFormat
from app.tables.table import Column, Table

_VERSION_LINE = b"talweg table 1\n"
_NEWLINE_PATTERN = re.compile(b"\n")  # a memoryview has no `find`
_ALIGNMENT_BYTES = 64
_MAX_CHUNK_BYTES = 2**22  # the storage client copies each chunk that it sends


class _ArrayMetadata(TypedDict):
    dtype: str
    shape: tuple[int, ...]
    order: Literal["C", "F"]
    offset: int
    """Bytes from the end of the metadata line."""


class _ColumnMetadata(TypedDict):
    format: dict[str, Any]
    values: _ArrayMetadata
    labels: NotRequired[list[Any] | None]
    arrow_labels: NotRequired[_ArrayMetadata]


class _TableMetadata(TypedDict):
    columns: list[_ColumnMetadata]
    x: _ArrayMetadata | None
    y: _ArrayMetadata | None
    spelling: dict[str, Any]
    """`Table.dialect`."""
    notes: list[dict[str, Any]]
    """`Table.warnings`."""
    dialect_evidence: NotRequired[list[Any]]
    """`Table.dialect_evidence`, whose dataclasses orjson serializes as objects."""


class _ArrayWriter:
    """Collects arrays as aligned chunks, without copying contiguous ones."""

    def __init__(self) -> None:
        self.chunks: list[memoryview] = []
        self._offset = 0

    def add_array(self, array: NDArray[Any]) -> _ArrayMetadata:
        order: Literal["C", "F"] = "F" if np.isfortran(array) else "C"
        metadata = _ArrayMetadata(
            dtype=array.dtype.str, shape=array.shape, order=order, offset=self._offset
        )
        data = array.ravel(order).view(np.uint8).data
        for start in range(0, len(data), _MAX_CHUNK_BYTES):
            self.chunks.append(data[start : start + _MAX_CHUNK_BYTES])
        padding_bytes = -array.nbytes % _ALIGNMENT_BYTES
        if padding_bytes:
            self.chunks.append(memoryview(bytes(padding_bytes)))
        self._offset += array.nbytes + padding_bytes
        return metadata


def serialize_table(table: Table) -> list[memoryview]:
    """Return the stored form of `table`, as chunks to write in order."""
    writer = _ArrayWriter()
    metadata = _TableMetadata(
        columns=[_write_column(column, writer) for column in table.named_columns.values()],
        x=None if table.x is None else writer.add_array(table.x),
        y=None if table.y is None else writer.add_array(table.y),
        spelling=table.dialect.model_dump(),
        notes=[warning.model_dump() for warning in table.warnings],
    )
    if table.dialect_evidence:
        metadata["dialect_evidence"] = table.dialect_evidence
    header = _VERSION_LINE + orjson.dumps(metadata)
    padding = b" " * (-(len(header) + 1) % _ALIGNMENT_BYTES)
    return [memoryview(header + padding + b"\n"), *writer.chunks]


def _write_column(column: Column, writer: _ArrayWriter) -> _ColumnMetadata:
    metadata = _ColumnMetadata(
        format=column.format.model_dump(), values=writer.add_array(column.values)
    )
    if isinstance(column.labels, pl.Series):
        file = io.BytesIO()
        column.labels.to_frame("labels").write_ipc(file, compat_level=pl.CompatLevel.oldest())
        metadata["arrow_labels"] = writer.add_array(np.frombuffer(file.getbuffer(), np.uint8))
    else:
        metadata["labels"] = column.labels
    return metadata


def deserialize_table(blob: bytes | memoryview | mmap.mmap) -> Table:
    """Return the table in `blob`. Its arrays are views of `blob`."""
    view = memoryview(blob)
    metadata_start = len(_VERSION_LINE)
    has_known_version = view[:metadata_start] == _VERSION_LINE
    newline = _NEWLINE_PATTERN.search(view, metadata_start) if has_known_version else None
    if newline is None:
        raise ValueError("The blob is not in a table format that this release of Talweg supports.")
    metadata: _TableMetadata = orjson.loads(view[metadata_start : newline.end()])
    data = view[newline.end() :]
    columns = [_read_column(column, data) for column in metadata["columns"]]
    return Table(
        named_columns={column.name: column for column in columns},
        x=None if metadata["x"] is None else _read_array(metadata["x"], data),
        y=None if metadata["y"] is None else _read_array(metadata["y"], data),
        dialect=TableFormat.model_validate(metadata["spelling"]),
        warnings=[Note.model_validate(warning) for warning in metadata["notes"]],
        dialect_evidence=[_read_evidence(item) for item in metadata.get("dialect_evidence", [])],
    )


def _read_evidence(metadata: dict[str, Any]) -> DialectEvidence[Any]:
    evidence: DialectEvidence[Any] = DialectEvidence(**metadata)
    evidence.row_counts = Counter(evidence.row_counts)
    return evidence


def _read_array(metadata: _ArrayMetadata, data: memoryview) -> NDArray[Any]:
    return np.ndarray(
        metadata["shape"], metadata["dtype"], data, metadata["offset"], order=metadata["order"]
    )


def _read_column(metadata: _ColumnMetadata, data: memoryview) -> Column:
    column_format = ColumnFormat.model_validate(metadata["format"])
    column = Column(column_format, _read_array(metadata["values"], data), metadata.get("labels"))
    if "arrow_labels" in metadata:
        arrow_file = _read_array(metadata["arrow_labels"], data).tobytes()
        column.labels = pl.read_ipc(arrow_file).to_series()
    return column
