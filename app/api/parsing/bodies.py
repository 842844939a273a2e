"""Receives request bodies and forms, and distinguishes JSON requests from files."""

import codecs
import io
import mmap
import re
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from tempfile import TemporaryFile
from typing import BinaryIO, Self

from anyio import to_thread
from fastapi import HTTPException, Request
from starlette.datastructures import FormData
from starlette.formparsers import MultiPartException, MultiPartParser

from app.api.admission import get_admission
from app.api.parsing.json_documents import check_json_size

_MAX_FORM_FILE_COUNT = 8
_SNIFFED_BYTES = 2**12
_MIN_SPOOLED_BYTES = 2**16
_JSON_OBJECT_START_PATTERN = re.compile(rb"(\xef\xbb\xbf)?\s*+(\{|$)")
# What clients send when the user specifies no type: `curl -d` declares a form.
_DEFAULT_MEDIA_TYPES = ("", "text/plain", "application/x-www-form-urlencoded")
_JSON_LINES_SUFFIXES = ("jsonl", "ndjson", "jsonlines")


def get_media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


class RequestBody:
    """A request body: in memory while all bodies together are small, else in a temporary file."""

    def __init__(self) -> None:
        self.file: BinaryIO = io.BytesIO()
        self.size_bytes = 0
        self._prefix = b""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self.is_in_memory:
            self.file.close()
        else:  # Deleting a 100 MB file would block the event loop for about 50 ms.
            limiter = get_admission().resources.spool_limiter
            await to_thread.run_sync(self.file.close, limiter=limiter)

    @property
    def is_in_memory(self) -> bool:
        return isinstance(self.file, io.BytesIO)

    async def receive(self, request: Request, json_media_type: str | None = None) -> None:
        """Receive the body. If it is JSON under `json_media_type`, enforce `max_json_bytes`."""
        resources = get_admission().resources
        content_length = int(request.headers.get("content-length", 0))
        if json_media_type == "application/json":
            check_json_size(content_length)
        async for chunk in request.stream():
            self.size_bytes += len(chunk)
            self._prefix += chunk[: _SNIFFED_BYTES - len(self._prefix)]
            has_full_prefix = len(self._prefix) == _SNIFFED_BYTES
            if json_media_type is not None and has_full_prefix and self.is_json(json_media_type):
                check_json_size(max(content_length, self.size_bytes))
            is_buffer_full = resources.body_bytes > resources.max_buffered_bytes
            if not self.is_in_memory or (is_buffer_full and self.size_bytes > _MIN_SPOOLED_BYTES):
                await to_thread.run_sync(
                    self._write_to_disk, chunk, limiter=resources.spool_limiter
                )
            else:
                self.file.write(chunk)

    def is_json(self, media_type: str, *, sniffs_declared_types: bool = False) -> bool:
        """Return whether the body is a JSON request, as opposed to a file.

        The content decides if `media_type` is a client's default or, with `sniffs_declared_types`,
        any type but JSON Lines, which starts as a JSON request does. A blank body has no content
        to override a declared type.
        """
        if media_type == "application/json":
            return True
        is_sniffed = media_type in _DEFAULT_MEDIA_TYPES
        if sniffs_declared_types and self._prefix.removeprefix(codecs.BOM_UTF8).strip():
            is_sniffed = not media_type.endswith(_JSON_LINES_SUFFIXES)
        return is_sniffed and _JSON_OBJECT_START_PATTERN.match(self._prefix) is not None

    def read_bytes(self) -> bytes:
        """Return the whole body. Blocks unless `is_in_memory`."""
        if isinstance(self.file, io.BytesIO):
            return self.file.getvalue()  # Shares the buffer.
        self.file.seek(0)
        return self.file.read(self.size_bytes)

    def map_bytes(self) -> memoryview:
        """Like `read_bytes`, but map a temporary file instead of copying it."""
        if self.is_in_memory:
            return memoryview(self.read_bytes())
        self.file.flush()
        return memoryview(mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ))

    def _write_to_disk(self, chunk: bytes) -> None:
        if self.is_in_memory:
            buffered = self.read_bytes()
            self.file = TemporaryFile()  # noqa: SIM115
            self.file.write(buffered)
        self.file.write(chunk)


class _FormParser(MultiPartParser):
    """Applies `max_part_size` to the sum of the text fields, which are all held in memory."""

    def on_part_end(self) -> None:
        super().on_part_end()
        _, value = self.items[-1]
        if isinstance(value, str):
            self.max_part_size -= len(value)


@asynccontextmanager
async def receive_form(request: Request) -> AsyncIterator[FormData]:
    """Receive a multipart body. Files over 1 MiB are spooled to disk."""
    try:
        async with aclosing(request.stream()) as stream:
            parser = _FormParser(request.headers, stream, max_files=_MAX_FORM_FILE_COUNT)
            form = await parser.parse()
    except MultiPartException as error:
        raise HTTPException(400, error.message) from None
    try:
        yield form
    finally:
        await form.close()
