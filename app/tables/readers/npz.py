"""Reads NumPy `.npz` files, and builds a table from the arrays `x` and `y`."""

import math
import zipfile
from tokenize import TokenError
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from app.exceptions import InvalidInputError
from app.formatting import format_values
from app.tables.formats import TableFormat
from app.tables.readers.errors import translate_parser_errors
from app.tables.size_limits import check_column_count, check_unpacked_size
from app.tables.table import MAX_MAGNITUDE, Table

ZIP_SIGNATURE = b"PK\x03\x04"

# Values of `numpy.dtype.kind`.
_NUMERIC_KINDS = "biuf"
_STRING_KINDS = "US"


def read_npz_arrays(file: BinaryIO) -> dict[str, NDArray[Any]] | None:
    """Return the arrays by name, or None if `file` is not an `.npz` archive."""
    file.seek(0)
    signature = file.read(len(ZIP_SIGNATURE))
    file.seek(0)
    if signature != ZIP_SIGNATURE:
        return None
    with translate_parser_errors(), zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        size_bytes = sum(member.file_size for member in members)
        check_unpacked_size(size_bytes, peak_bytes=2 * size_bytes)
        arrays = {
            member.filename.removesuffix(".npy"): _read_member(archive, member)
            for member in members
        }
    file.seek(0)
    return arrays or None


def build_npz_table(arrays: dict[str, NDArray[Any]]) -> Table:
    """Build a table from the arrays named `x` and, optionally, `y`, in either case."""
    by_lowercase_name = {name.lower(): array for name, array in arrays.items()}
    if "x" not in by_lowercase_name:
        raise InvalidInputError(
            "invalid_array",
            f"The file must contain the arrays 'x' and 'y', got {format_values(arrays)}. "
            "Save it with numpy.savez(file, x=..., y=...).",
        )
    return build_array_table(by_lowercase_name["x"], by_lowercase_name.get("y"))


def build_array_table(x: NDArray[Any], y: NDArray[Any] | None) -> Table:
    """Validate `x` (numbers) and `y` (numbers or labels), and flatten each to [rows, columns]."""
    x = _convert_to_matrix("x", x, _NUMERIC_KINDS)
    if y is not None:
        y = _convert_to_matrix("y", y, _NUMERIC_KINDS + _STRING_KINDS)
        if y.dtype.kind == "S":
            y = np.char.decode(y, errors="replace")
        if len(y) != len(x):
            raise InvalidInputError(
                "shape_mismatch",
                f"`x` has {len(x):,} rows and `y` has {len(y):,}. Send one `y` for each row.",
            )
    return Table(x=x, y=y, dialect=TableFormat(has_header=False))


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    try:
        with archive.open(member) as stream:
            _check_declared_shape(stream, member.file_size)
            stream.seek(0)
            return np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, MemoryError, SyntaxError, TokenError, OverflowError) as error:
        raise InvalidInputError(
            "invalid_array",
            f"Cannot load the array {format_values([member.filename])} ({error}). Save numeric or "
            "string arrays with numpy.savez; `array.astype(str)` converts objects to strings.",
        ) from None


def _check_declared_shape(stream: IO[bytes], member_bytes: int) -> None:
    """Raise ValueError if the `.npy` header declares more data than the member contains.

    NumPy allocates the declared shape before it reads any data.
    """
    if np.lib.format.read_magic(stream) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
    if not dtype.hasobject and math.prod(shape) * max(dtype.itemsize, 1) > member_bytes:
        raise ValueError(f"the shape {shape} does not fit in its {member_bytes:,} bytes")


def _convert_to_matrix(name: str, array: NDArray[Any], allowed_kinds: str) -> NDArray[Any]:
    if array.ndim == 0 or array.size == 0:
        raise InvalidInputError(
            "no_rows", f"`{name}` must have at least one row of values, got shape {array.shape}."
        )
    is_float = array.dtype.kind == "f"
    if array.dtype.kind not in allowed_kinds or (is_float and array.itemsize > 8):
        raise InvalidInputError(
            "invalid_array", f"`{name}` must contain integers or floats, got {array.dtype}."
        )
    if is_float:
        _check_magnitude(name, array)
    matrix = array.reshape(len(array), -1)
    check_column_count(matrix.shape[1])
    return matrix


def _check_magnitude(name: str, array: NDArray[Any]) -> None:
    extremes = np.fmin.reduce(array, axis=None), np.fmax.reduce(array, axis=None)
    if np.abs(extremes).max() > MAX_MAGNITUDE:
        indices = np.unravel_index(np.argmax(np.abs(array) > MAX_MAGNITUDE), array.shape)
        subscripts = "".join(f"[{index}]" for index in indices)
        raise InvalidInputError(
            "invalid_array",
            f"`{name}{subscripts}` must be within ±{MAX_MAGNITUDE:.1e}, got {array[indices]}. "
            "Correct the value, or mark it as missing.",
        )
