"""Decodes an Arrow IPC file or stream, after checking its decompressed size.

pyarrow exposes no buffer sizes, so they are read from the FlatBuffers metadata.
"""

import io
import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import pyarrow as pa

from app.request_context import reserve_memory
from app.tables.readers.columnar.size import CELL_BYTES, measure_text
from app.tables.size_limits import check_unpacked_size

_FILE_SIGNATURE = b"ARROW1"
_TRAILER_BYTES = 4 + len(_FILE_SIGNATURE)  # The footer's length as int32, then the signature.

# Field indices in Arrow's Message.fbs and File.fbs.
_MESSAGE_HEADER = 2
_DICTIONARY_DATA = 1
_BATCH_NODES = 1
_BATCH_BUFFERS = 2
_BATCH_COMPRESSION = 3
_FOOTER_DICTIONARIES = 2
_FOOTER_BATCHES = 3


class ArrowSource:
    def __init__(self, file: BinaryIO) -> None:
        file_bytes = file.seek(0, io.SEEK_END)
        reserve_memory(file_bytes)
        file.seek(0)
        content = file.read()
        is_file = content.startswith(_FILE_SIGNATURE)
        messages = (
            _read_file_messages(content) if is_file else pa.ipc.MessageReader.open_stream(content)
        )
        size_bytes = sum(map(_measure_message, messages))
        check_unpacked_size(size_bytes, peak_bytes=file_bytes + 2 * size_bytes)
        reader = pa.ipc.open_file(content) if is_file else pa.ipc.open_stream(content)
        self._table = reader.read_all()
        self.schema: pa.Schema = self._table.schema

    def read_columns(self, indices: Sequence[int]) -> Iterator[pa.ChunkedArray]:
        size_bytes = 0
        for index in indices:
            array = self._table.column(index)
            # pyarrow trusts the offsets in a file, and a corrupt one would crash the process.
            array.validate(full=True)
            size_bytes += CELL_BYTES * len(array) + sum(map(measure_text, array.chunks))
            check_unpacked_size(size_bytes)
            yield array


def _read_file_messages(content: bytes) -> Iterator[pa.Message]:
    """Yield the dictionaries and record batches that the file's footer lists."""
    [footer_bytes] = struct.unpack_from("<i", content, len(content) - _TRAILER_BYTES)
    footer = content[-_TRAILER_BYTES - footer_bytes : -_TRAILER_BYTES]
    for field_index in (_FOOTER_DICTIONARIES, _FOOTER_BATCHES):
        for offset, _, _ in _read_vector(footer, _follow_offset(footer, 0), field_index, "<qqq"):
            yield pa.ipc.read_message(pa.py_buffer(content).slice(offset))


def _measure_message(message: pa.Message) -> int:
    """Return the bytes of a message's data once it is decompressed and converted to cells."""
    if message.type == "schema":
        return 0
    metadata = message.metadata.to_pybytes()
    batch = _find_field(metadata, _follow_offset(metadata, 0), _MESSAGE_HEADER)
    if message.type == "dictionary":
        batch = _find_field(metadata, batch, _DICTIONARY_DATA)
    body = message.body or b""
    buffer_bytes = len(body)
    if _find_field(metadata, batch, _BATCH_COMPRESSION):
        # A compressed buffer starts with its uncompressed length.
        buffer_bytes = sum(
            max(struct.unpack_from("<q", body, offset)[0], length)
            for offset, length in _read_vector(metadata, batch, _BATCH_BUFFERS, "<QQ")
            if length
        )
    value_count = sum(length for length, _ in _read_vector(metadata, batch, _BATCH_NODES, "<QQ"))
    return max(buffer_bytes, CELL_BYTES * value_count)


def _follow_offset(buffer: bytes, position: int) -> int:
    return position + int(struct.unpack_from("<I", buffer, position)[0])


def _find_field(buffer: bytes, table_position: int, field_index: int) -> int:
    """Return the position of the table or vector in a FlatBuffers field, or 0 if it is absent."""
    vtable_position = table_position - struct.unpack_from("<i", buffer, table_position)[0]
    [vtable_bytes] = struct.unpack_from("<H", buffer, vtable_position)
    entry_offset = 4 + 2 * field_index
    if entry_offset >= vtable_bytes:
        return 0
    [field_offset] = struct.unpack_from("<H", buffer, vtable_position + entry_offset)
    return _follow_offset(buffer, table_position + field_offset) if field_offset else 0


def _read_vector(
    buffer: bytes, table_position: int, field_index: int, struct_format: str
) -> Iterator[tuple[int, ...]]:
    """Iterate over the structs in a FlatBuffers vector field, which may be absent."""
    position = _find_field(buffer, table_position, field_index)
    count = struct.unpack_from("<I", buffer, position)[0] if position else 0
    start = position + 4
    end = start + count * struct.calcsize(struct_format)
    return struct.iter_unpack(struct_format, buffer[start:end])
