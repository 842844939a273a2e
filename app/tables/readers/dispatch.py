"""Detects a file's format from its content, never from its name, and calls that reader."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from zlib_ng import gzip_ng

from app.request_context import raise_if_cancelled
from app.tables.formats import ReadOptions, TableFormat
from app.tables.readers.decoding import BLOCK_SIZE, detect_encoding
from app.tables.readers.delimited.reader import read_delimited
from app.tables.readers.errors import translate_parser_errors
from app.tables.readers.excel.reader import read_xls, read_xlsx
from app.tables.readers.json_rows.reader import is_json_file, read_json_file
from app.tables.readers.npz import ZIP_SIGNATURE, build_npz_table, read_npz_arrays
from app.tables.size_limits import check_unpacked_size
from app.tables.table import Table

_GZIP_SIGNATURE = b"\x1f\x8b"
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_COLUMNAR_SIGNATURES = (b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")


def read_table(
    file: BinaryIO, options: ReadOptions | None = None, reference_format: TableFormat | None = None
) -> Table:
    """Read a table from `file`, which is seekable and may be gzipped."""
    options = options or ReadOptions()
    with _decompress_gzip(file) as content, translate_parser_errors():
        if _has_signature(content, ZIP_SIGNATURE):
            if arrays := read_npz_arrays(content):
                return build_npz_table(arrays)
            return read_xlsx(content, options, reference_format)
        if _has_signature(content, _XLS_SIGNATURE):
            return read_xls(content, options, reference_format)
        if is_columnar(content):
            # pyarrow adds 50 MB to a process, so it is imported on first use.
            from app.tables.readers.columnar.reader import read_columnar

            return read_columnar(content, options, reference_format)
        encoding = detect_encoding(content, options, reference_format)
        if is_json_file(content, encoding):
            return read_json_file(content, encoding, options, reference_format)
        return read_delimited(content, encoding, options, reference_format)


def is_columnar(file: BinaryIO) -> bool:
    """Return whether `file` is Parquet, an Arrow file or an Arrow stream."""
    return _has_signature(file, *_COLUMNAR_SIGNATURES)


def _has_signature(file: BinaryIO, *signatures: bytes) -> bool:
    file.seek(0)
    prefix = file.read(max(map(len, signatures)))
    file.seek(0)
    return prefix.startswith(signatures)


@contextmanager
def _decompress_gzip(file: BinaryIO) -> Iterator[BinaryIO]:
    """Yield a temporary file with the decompressed content, or `file` if it is not gzipped."""
    if not _has_signature(file, _GZIP_SIGNATURE):
        yield file
        return
    with tempfile.TemporaryFile() as content:
        with translate_parser_errors(), gzip_ng.GzipFile(fileobj=file, mode="rb") as stream:
            # Writing costs more than decompressing, so a first pass only checks the size.
            while stream.read(BLOCK_SIZE):
                check_unpacked_size(stream.tell(), peak_bytes=BLOCK_SIZE)
            stream.seek(0)
            while block := stream.read(BLOCK_SIZE):
                raise_if_cancelled()
                content.write(block)
        yield content
