"""Decodes one JSON array into a NumPy array, without a Python object for each number.

simdjson parses the array in chunks. That keeps its working memory in the CPU cache, and lets
other threads acquire the GIL between chunks.
"""

import re
import threading
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import orjson
import simdjson
from numpy.typing import NDArray

from app.api.parsing.json_scanner import ScanResult, scan_items
from app.config import get_settings
from app.core.arrays import Float64Array, Int64Array
from app.exceptions import InvalidInputError, LimitExceededError
from app.learning.scoring import EncodedLabels
from app.learning.scoring.labels import LabelArray
from app.request_context import reserve_memory

_CHUNK_BYTES = 2**17
_LABEL_BYTES = 128  # a short string, its code and their dictionary entry
_MAX_PATH_LENGTH = 100
_MAX_EXCERPT_BYTES = 40
_NUMBER_TYPES: set[type] = {int, float}
_LABEL_TYPES: set[type] = {int, float, str, bool}
_ARRAY_START_PATTERN = re.compile(rb"[ \t\r\n]*+\[")


class _ThreadState(threading.local):
    def __init__(self) -> None:
        # Reused, because a new parser's page faults cost as much as parsing 10,000 numbers.
        self.parser = simdjson.Parser(max_capacity=8 * _CHUNK_BYTES)


_thread_state = _ThreadState()


class ArrayRules(NamedTuple):
    """What an array may hold besides numbers."""

    allows_labels: bool = False
    limits_label_count: bool = True
    allows_null_rows: bool = False
    """Null rows are omitted from the array, and recorded in `ArrayDecoder.null_indices`."""
    text_hint: str = ""
    """Ends the error for a string in an array of numbers."""


class ArrayDecoder:
    """Decodes the array of the field `path`. `text` is `body` as a uint8 array.

    `allocated_bytes` starts as the size of the body's previous arrays, and grows with this one.
    """

    def __init__(
        self,
        body: memoryview,
        text: NDArray[np.uint8],
        path: str,
        rules: ArrayRules,
        allocated_bytes: int,
    ) -> None:
        self.allocated_bytes = allocated_bytes
        self._body = body
        self._text = text
        self._path = path[:_MAX_PATH_LENGTH]
        self._rules = rules
        self.null_indices: list[Int64Array] = []
        self._row_count = 0
        """Includes the null rows."""
        self._first_row_index = 0
        """Of the first row that is not null."""
        self._has_values = False
        self._column_count = 0
        """0 for a flat array."""
        self._label_codes: dict[Any, int] = {}
        self._first_label_description = ""

    def decode_array(self, start: int) -> tuple[LabelArray, int]:
        """Return the array whose items begin at `start`, and its closing bracket's position."""
        chunks: list[NDArray[Any]] = []
        while True:
            scan = scan_items(self._text, start, start + _CHUNK_BYTES)
            delimiter = bytes(self._body[scan.end : scan.end + 1])
            if delimiter not in (b",", b"]"):
                raise _create_syntax_error(f"{self._path} has no closing bracket")
            if scan.max_depth > 1:
                raise self._create_depth_error(start)
            if scan.max_length > get_settings().max_columns:
                raise self._create_column_count_error(scan.max_length)
            if not self._has_values:
                self._first_row_index, self._column_count = self._row_count, scan.max_length

            chunk = b"".join((b"[", self._body[start : scan.end], b"]"))
            values = self._decode_numbers(chunk, scan)
            if values is None:
                values = self._decode_objects(chunk, start, is_last=delimiter == b"]")
            chunks.append(values)
            self._has_values |= len(values) > 0
            self._row_count += len(values) // (self._column_count or 1)
            self.allocated_bytes += values.nbytes
            reserve_memory(2 * self.allocated_bytes)  # Concatenating the chunks copies them.
            if delimiter == b"]":
                return self._concatenate_chunks(chunks), scan.end
            start = scan.end + 1

    def _decode_numbers(self, chunk: bytes, scan: ScanResult) -> Float64Array | None:
        """The fast path. Return None unless `chunk` holds only numbers, in complete rows."""
        row_count = scan.container_count
        if scan.max_length != self._column_count:
            return None
        if row_count and scan.min_length != self._column_count:
            return None
        try:
            items: Any = _thread_state.parser.parse(chunk)
            values = np.frombuffer(items.as_buffer(of_type="d"))
        except ValueError, TypeError, RuntimeError:
            return None
        if row_count and (len(items) != row_count or len(values) != row_count * self._column_count):
            return None
        return values if len(values) else None

    def _decode_objects(self, chunk: bytes, start: int, is_last: bool) -> NDArray[Any]:
        """The slow path, which decodes labels and locates errors through Python objects."""
        try:
            rows = orjson.loads(chunk)
        except orjson.JSONDecodeError as error:
            raise self._convert_decode_error(error, start) from None
        if not rows:
            if self._row_count or not is_last:
                raise _create_syntax_error(f"{self._path}[{self._row_count}] is missing at a comma")
            raise InvalidInputError("empty_array", f"{self._path} is empty. Send at least one row.")
        indices: Sequence[int] = range(self._row_count, self._row_count + len(rows))
        if self._rules.allows_null_rows and None in rows:
            rows, indices = self._remove_null_rows(rows)
        if rows and not self._has_values:
            self._first_row_index, self._column_count = indices[0], _get_row_length(rows[0])
        self._check_row_lengths(rows, indices)

        values = list(chain.from_iterable(rows)) if self._column_count else rows
        value_types = set(map(type, values))
        if value_types <= _NUMBER_TYPES:  # simdjson rejects integers of over 64 bits.
            return np.array(values, np.float64)
        allows_labels = self._rules.allows_labels
        allowed_types = _LABEL_TYPES if allows_labels else _NUMBER_TYPES
        if not value_types <= allowed_types:
            location, value = self._find_first_mismatch(values, indices, allowed_types)
            expected = "a number or a label" if allows_labels else "a number"
            hint = self._rules.text_hint if value.startswith('"') else ""
            raise create_value_error(location, value, expected, hint)
        if not self._first_label_description:
            location, label = self._find_first_mismatch(values, indices, _NUMBER_TYPES)
            self._first_label_description = f"{location} is {label}"
        return self._encode_labels(values)

    def _remove_null_rows(self, rows: list[Any]) -> tuple[list[Any], list[int]]:
        """Record and count the null rows. Return the other rows and their indices."""
        is_null = np.array([row is None for row in rows])
        self.null_indices.append(self._row_count + np.flatnonzero(is_null))
        indices = self._row_count + np.flatnonzero(~is_null)
        self._row_count += len(self.null_indices[-1])
        self.allocated_bytes += self.null_indices[-1].nbytes
        return [row for row in rows if row is not None], indices.tolist()

    def _find_first_mismatch(
        self, values: list[Any], indices: Sequence[int], types: set[type]
    ) -> tuple[str, str]:
        """Return the location and the JSON text of the first value that is not of `types`."""
        index = next(index for index, value in enumerate(values) if type(value) not in types)
        row_index, column_index = divmod(index, self._column_count or 1)
        location = f"{self._path}[{indices[row_index]}]"
        if self._column_count:
            location += f"[{column_index}]"
        return location, f"{orjson.dumps(values[index]).decode():.60}"

    def _check_row_lengths(self, rows: list[Any], indices: Sequence[int]) -> None:
        if not self._column_count and list not in set(map(type, rows)):
            return
        for index, row in zip(indices, rows, strict=True):
            if row == []:
                raise InvalidInputError(
                    "empty_array", f"{self._path}[{index}] is empty. Send at least one value."
                )
            length = _get_row_length(row)
            if length != self._column_count:
                raise InvalidInputError(
                    "ragged_array",
                    f"{self._path}[{index}] is {_describe_row(length)}, but "
                    f"{self._path}[{self._first_row_index}] is "
                    f"{_describe_row(self._column_count)}. All rows must have the same length.",
                )

    def _encode_labels(self, labels: list[Any]) -> NDArray[np.int32]:
        codes, max_count = self._label_codes, get_settings().max_groups
        previous_count = len(codes)
        for label in dict.fromkeys(labels):
            codes.setdefault(label, len(codes))
        self.allocated_bytes += _LABEL_BYTES * (len(codes) - previous_count)
        if len(codes) > max_count and self._rules.limits_label_count:
            raise InvalidInputError(
                "too_many_labels",
                f"{self._first_label_description}, so {self._path} is read as labels, but it has "
                f"more than {max_count:,} distinct values (TALWEG_MAX_GROUPS). If it should hold "
                "numbers, correct that row.",
            )
        return np.fromiter(map(codes.__getitem__, labels), np.int32, len(labels))

    def _concatenate_chunks(self, chunks: list[NDArray[Any]]) -> LabelArray:
        if self._label_codes:  # The chunks that hold only numbers are not encoded yet.
            chunks = [
                chunk if chunk.dtype == np.int32 else self._encode_labels(chunk.tolist())
                for chunk in chunks
            ]
        values = chunks[0] if len(chunks) == 1 else np.concatenate(chunks)
        if self._column_count:
            values = values.reshape(-1, self._column_count)
        return EncodedLabels(values, list(self._label_codes)) if self._label_codes else values

    def _locate_item(self, start: int, position: int) -> tuple[int, int]:
        """Return the index, counted from `start`, and the offset of the item at `position`."""
        index = 0
        while (end := scan_items(self._text, start).end) < position:
            index, start = index + 1, end + 1
        return index, start

    def _convert_decode_error(self, error: orjson.JSONDecodeError, start: int) -> InvalidInputError:
        """Return an error with the index of the invalid item in the chunk at `start`."""
        if not error.doc:
            return _create_syntax_error(f"{self._path} is not UTF-8")
        # The item that a trailing comma lacks comes after the reported position.
        character_count = error.pos + 1 if "trailing comma" in error.msg else error.pos
        position = start - len(b"[") + len(error.doc[:character_count].encode())
        row_index, item_start = self._locate_item(start, position)
        location = f"{self._path}[{self._row_count + row_index}]"
        if row_start := _ARRAY_START_PATTERN.match(self._body, item_start, position):
            column_index, item_start = self._locate_item(row_start.end(), position)
            location += f"[{column_index}]"
        item_end = min(scan_items(self._text, item_start).end, item_start + _MAX_EXCERPT_BYTES)
        excerpt = bytes(self._body[item_start:item_end]).decode(errors="replace").strip()
        return create_value_error(location, excerpt or "missing", "a finite number")

    def _create_column_count_error(self, column_count: int) -> LimitExceededError:
        return LimitExceededError(
            "too_many_columns",
            f"A row of {self._path} has {column_count:,} values, and the limit is "
            f"{get_settings().max_columns:,} (TALWEG_MAX_COLUMNS). Send one row per sample.",
        )

    def _create_depth_error(self, start: int) -> InvalidInputError:
        row_index = self._row_count
        while (scan := scan_items(self._text, start)).max_depth <= 1:
            row_index, start = row_index + 1, scan.end + 1
        return InvalidInputError(
            "ragged_array",
            f"{self._path}[{row_index}] is nested too deeply. A row must be a scalar or a list of "
            "scalars.",
        )


def _get_row_length(row: Any) -> int:
    return len(row) if isinstance(row, list) else 0


def _describe_row(length: int) -> str:
    return f"a list of {length}" if length else "a scalar"


def _create_syntax_error(cause: str) -> InvalidInputError:
    return InvalidInputError("invalid_json", f"The body is not valid JSON: {cause}.")


def create_value_error(
    location: str, value: str, expected: str, hint: str = ""
) -> InvalidInputError:
    return InvalidInputError(
        "invalid_number",
        f"{location} is {value}, but must be {expected}. Correct or remove the row. {hint}".strip(),
    )
