"""Reads and writes a safetensors file inside a zip archive.

The safetensors functions that return tensors or `bytes` copy them while they hold the GIL, which
stalls every other request of an API process. They are used only up to MAX_IN_MEMORY_BYTES. Larger
files are copied in chunks, and need a temporary file because the library's other functions take
only paths.
"""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any
from zipfile import ZipFile, ZipInfo

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from app.exceptions import ServiceUnavailableError
from app.request_context import raise_if_cancelled

Tensors = dict[str, NDArray[Any]]

MAX_IN_MEMORY_BYTES = 2**22
_MAX_HEADER_BYTES = 2**22  # the header of 64 members of 101 layers has 1.4 MB
_CHUNK_BYTES = 2**20
_DTYPES = {"BOOL": "bool", "F16": "<f2", "F32": "<f4", "F64": "<f8"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)
}


def write_tensors(archive: ZipFile, entry: ZipInfo, tensors: Tensors) -> None:
    if sum(tensor.nbytes for tensor in tensors.values()) <= MAX_IN_MEMORY_BYTES:
        archive.writestr(entry, safetensors.numpy.save(tensors))
        return
    with _create_temporary_path() as path:
        try:
            safetensors.numpy.save_file(tensors, path)
        except SafetensorError as error:
            raise OSError(str(error)) from error
        entry.file_size = path.stat().st_size  # selects ZIP64 if necessary
        with path.open("rb") as source, archive.open(entry, "w") as destination:
            shutil.copyfileobj(source, destination, _CHUNK_BYTES)


def read_tensors(archive: ZipFile, entry: ZipInfo) -> Tensors:
    """Return tensors of at most `entry.file_size` bytes. Raise ValueError if they are malformed."""
    with archive.open(entry) as source:
        size_prefix = source.read(8)
        header_size = int.from_bytes(size_prefix, "little")
        # The library accepts a header of 100 MB, which would take several times that to parse.
        if header_size > _MAX_HEADER_BYTES:
            raise ValueError(f"The safetensors header exceeds {_MAX_HEADER_BYTES:,} bytes")
        try:
            if entry.file_size <= MAX_IN_MEMORY_BYTES:
                source.seek(0)
                # Without a size, `read` would inflate the entry beyond its declared size.
                return safetensors.numpy.load(source.read(entry.file_size))
            tensors = _allocate_tensors(size_prefix + source.read(header_size), entry.file_size)
        except SafetensorError as error:
            raise ValueError(str(error)) from None
        except KeyError as error:
            raise ValueError(f"A tensor has the unsupported dtype {error}") from None
        for tensor in tensors.values():
            _fill_tensor(tensor, source)
    return tensors


def _allocate_tensors(header: bytes, file_size: int) -> Tensors:
    """Return the uninitialized tensors that `header` describes, in the order of their data.

    `safe_open` checks that the tensors are contiguous and fill the file exactly. It takes only a
    path, so it gets a sparse file that has the right size but contains only the header.
    """
    tensors = {}
    with _create_temporary_path() as path:
        path.write_bytes(header)
        os.truncate(path, file_size)
        with safe_open(path, framework="numpy", backend="pread") as file:
            for name in file.offset_keys():
                metadata = file.get_slice(name)
                tensors[name] = np.empty(metadata.get_shape(), _DTYPES[metadata.get_dtype()])
    return tensors


def _fill_tensor(tensor: NDArray[Any], source: IO[bytes]) -> None:
    buffer = tensor.reshape(-1).view(np.uint8).data
    for start in range(0, len(buffer), _CHUNK_BYTES):
        raise_if_cancelled()
        chunk = buffer[start : start + _CHUNK_BYTES]
        chunk[:] = source.read(len(chunk))


@contextmanager
def _create_temporary_path() -> Iterator[Path]:
    """Yield a path that is deleted on exit. An OSError in the block is a storage outage."""
    try:
        with TemporaryDirectory(prefix="talweg-") as directory:
            yield Path(directory, "weights.safetensors")
    except OSError as error:
        # safetensors reports the cause only as text.
        is_full = any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT))
        raise ServiceUnavailableError(
            "storage_full" if is_full else "storage_unavailable",
            "Cannot write a temporary file for the model's weights. Check that the server's "
            "TMPDIR is writable and has free space.",
        ) from error
