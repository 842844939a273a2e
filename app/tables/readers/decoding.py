"""Detects a file's text encoding, and decodes the file incrementally."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import chardet

from app.exceptions import InvalidInputError
from app.formatting import format_values
from app.tables.formats import ReadOptions, TableFormat
from app.tables.readers.errors import SUPPORTED_FORMATS
from app.tables.size_limits import check_unpacked_size

BLOCK_SIZE = 4 * 2**20
"""Bytes, or characters once decoded, that are read at a time."""

_UNICODE_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
# Tables contain too little prose to distinguish single-byte code pages: `ñ` would decode as `ń`.
_DEFAULT_CODE_PAGES = ["windows-1252", "cp932", "gb18030", "cp949"]
_ACCENTED_LETTER_RUN = re.compile("[À-ÿ]{4}")


def detect_encoding(
    file: BinaryIO, options: ReadOptions, reference_format: TableFormat | None
) -> str:
    """Return `options.encoding`, a Unicode encoding, or a code page.

    The code page is that of `reference_format` if it has one, else one of `_DEFAULT_CODE_PAGES`.
    """
    if options.encoding:
        return options.encoding.lower()
    code_pages = _DEFAULT_CODE_PAGES
    if reference_format and reference_format.encoding and is_code_page(reference_format.encoding):
        code_pages = [reference_format.encoding]
    file.seek(0)
    detection = chardet.detect(
        file.read(BLOCK_SIZE),
        max_bytes=BLOCK_SIZE,
        include_encodings=[*_UNICODE_ENCODINGS, *code_pages],
        no_match_encoding=code_pages[0],
    )
    if detection["encoding"] is None:
        raise InvalidInputError(
            "unreadable_file",
            f"The file is not a table (detected type: {detection['mime_type']}). "
            f"Send {SUPPORTED_FORMATS}.",
        )
    return detection["encoding"].lower().replace("ascii", "utf-8")


def is_code_page(encoding: str) -> bool:
    return not encoding.startswith(("utf", "ascii"))


def check_code_page(file: BinaryIO, encoding: str) -> None:
    """Reject a non-Latin script, which Windows-1252 decodes as runs of accented letters."""
    if match := _ACCENTED_LETTER_RUN.search(next(read_line_blocks(file, encoding))):
        raise InvalidInputError(
            "wrong_encoding",
            f"Decoded as {encoding}, the file contains {format_values([match[0]])}. Save it as "
            "UTF-8, or set the option `encoding`, such as 'windows-1251' for Cyrillic.",
        )


def read_text_chunks(file: BinaryIO, encoding: str, size: int = BLOCK_SIZE) -> Iterator[str]:
    """Yield the text in chunks of up to `size` characters, which may end within a line."""
    with _open_text(file, encoding) as stream:
        while chunk := stream.read(size):
            yield _remove_nuls_and_boms(chunk)


def read_line_blocks(
    file: BinaryIO, encoding: str, size: int = BLOCK_SIZE, line_expansion: int = 1
) -> Iterator[str]:
    """Yield the text in blocks of whole lines with `\\n` endings, of about `size` characters.

    A line longer than `BLOCK_SIZE` counts `line_expansion` bytes per character towards the
    unpacked size limit, and is rejected as soon as it exceeds that limit.
    """
    with _open_text(file, encoding) as stream:
        while block := stream.read(size):
            block += _read_line(stream, line_expansion)
            if block.endswith("\r"):
                block += _read_line(stream, line_expansion)
            if "\r" in block:
                # Python's csv module writes \r\r\n on Windows, unless the file has newline="".
                block = block.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
            yield _remove_nuls_and_boms(block)


@contextmanager
def _open_text(file: BinaryIO, encoding: str) -> Iterator[io.TextIOBase]:
    """Yield `file` as text from its start, and leave it open afterwards."""
    file.seek(0)
    try:
        stream = io.TextIOWrapper(file, encoding, newline="")
    except LookupError, ValueError:
        raise InvalidInputError(
            "unknown_encoding",
            "The option `encoding` must be a text encoding such as 'utf-8' or 'windows-1252', "
            f"got {format_values([encoding])}.",
        ) from None
    try:
        yield stream
    except UnicodeError as error:
        raise InvalidInputError(
            "wrong_encoding",
            f"The file is not valid {encoding}{_format_error_context(error)}. "
            "Save it as UTF-8, or set the option `encoding`.",
        ) from None
    finally:
        if not file.closed:
            stream.detach()


def _read_line(stream: io.TextIOBase, line_expansion: int) -> str:
    chunks = [stream.readline(BLOCK_SIZE)]
    while len(chunks[-1]) == BLOCK_SIZE and chunks[-1][-1] not in "\r\n":
        length = BLOCK_SIZE * (len(chunks) + 1)
        remedy = f"A line has about {length:,} characters or more. Send shorter lines"
        check_unpacked_size(line_expansion * length, remedy, peak_bytes=3 * length)
        chunks.append(stream.readline(BLOCK_SIZE))
    return "".join(chunks)


def _remove_nuls_and_boms(text: str) -> str:
    return text.replace("\0", "").replace("\ufeff", "")


def _format_error_context(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return ""
    context = error.object[max(error.start - 20, 0) : error.end + 20]
    return f" near {format_values([context.decode('ascii', 'replace')])}"
