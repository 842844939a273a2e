"""Parses a JSON object whose long arrays are decoded directly into NumPy arrays."""

import codecs
import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np
import orjson

from app.api.parsing.json_array_decoder import ArrayDecoder, ArrayRules
from app.api.parsing.json_documents import parse_json
from app.api.parsing.json_scanner import scan_items
from app.core.arrays import Int64Array
from app.exceptions import InvalidInputError
from app.learning.scoring.labels import LabelArray

_MAX_FIELD_COUNT = 100
_WHITESPACE = rb"[ \t\r\n]*+"
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_OBJECT_START_PATTERN = re.compile(_WHITESPACE + rb"\{")
_FIELD_START_PATTERN = re.compile(
    rb"%b(?P<key>%b)%b:%b(?P<first_byte>.)" % (_WHITESPACE, _STRING, _WHITESPACE, _WHITESPACE),
    re.DOTALL,
)
_FIELD_END_PATTERN = re.compile(_WHITESPACE + b"(?P<delimiter>[,}]?)")


class ParsedDocument(NamedTuple):
    document: Any
    """Has `[]` in place of each selected array."""
    arrays: dict[str, LabelArray]
    null_indices: dict[str, Int64Array]
    """The rows that were omitted from each array that has null rows."""


def parse_with_arrays(
    body: bytes, number_paths: Collection[str], label_paths: Collection[str] = ()
) -> tuple[Any, dict[str, LabelArray]]:
    """Call `parse_document` for arrays of numbers, and for arrays that may also hold labels."""
    rules = dict.fromkeys(number_paths, ArrayRules())
    rules |= dict.fromkeys(label_paths, ArrayRules(allows_labels=True))
    return parse_document(body, rules)[:2]


def parse_document(
    body: bytes | memoryview, rules_by_path: Mapping[str, ArrayRules]
) -> ParsedDocument:
    """Parse `body`, and decode the arrays at the paths of `rules_by_path`.

    A path is a field name, or has dots as in `data.x`. Of patterns such as `group_by.*`, the
    first match applies. An array must be flat or have rows of equal length. Numbers become float64,
    and an array with strings or booleans becomes `EncodedLabels`. A value that its rules do not
    allow raises an InvalidInputError with its index.
    """
    view = memoryview(body)
    if bytes(view[: len(codecs.BOM_UTF8)]) == codecs.BOM_UTF8:
        view = view[len(codecs.BOM_UTF8) :]
    extractor = _ArrayExtractor(view, rules_by_path)
    remainder = extractor.extract_arrays()
    try:
        return ParsedDocument(parse_json(remainder), extractor.arrays, extractor.null_indices)
    except InvalidInputError as error:
        if not extractor.arrays or error.code != "invalid_json":
            raise
        detail = f"{error.detail} The position counts {', '.join(extractor.arrays)} as []."
        raise InvalidInputError(error.code, detail) from None


class _ArrayExtractor:
    """Traverses the fields of a document. Syntax errors outside the selected arrays are skipped:
    parsing the remainder reports them."""

    def __init__(self, body: memoryview, rules_by_path: Mapping[str, ArrayRules]) -> None:
        self.arrays: dict[str, LabelArray] = {}
        self.null_indices: dict[str, Int64Array] = {}
        self._body = body
        self._text = np.frombuffer(body, np.uint8)
        self._rules_by_path = rules_by_path
        self._remainder_segments: list[memoryview] = []
        self._segment_start = 0
        self._array_bytes = 0

    def extract_arrays(self) -> bytes:
        """Fill `arrays`, and return the body without the contents of those arrays."""
        if object_start := _OBJECT_START_PATTERN.match(self._body):
            self._traverse_object(object_start.end(), "")
        return b"".join([*self._remainder_segments, self._body[self._segment_start :]])

    def _traverse_object(self, position: int, path_prefix: str) -> int:
        """Traverse the fields from `position`, and return the position after the object."""
        seen_paths: set[str] = set()
        while field := _FIELD_START_PATTERN.match(self._body, position):
            path = path_prefix + _decode_key(field["key"])
            if path in seen_paths or len(seen_paths) == _MAX_FIELD_COUNT:
                raise _create_extra_field_error(path, is_duplicate=path in seen_paths)
            seen_paths.add(path)

            first_byte, position = field["first_byte"], field.end()
            if first_byte == b"[" and (rules := self._find_rules(path)):
                position = self._extract_array(position, path, rules)
            elif first_byte == b"{" and self._has_selected_path(f"{path}."):
                position = self._traverse_object(position, f"{path}.")
            else:
                position = scan_items(self._text, position - 1).end

            field_end = _FIELD_END_PATTERN.match(self._body, position)
            assert field_end
            position = field_end.end()
            if field_end["delimiter"] != b",":
                return position
        return scan_items(self._text, position, len(self._text)).end + 1

    def _extract_array(self, start: int, path: str, rules: ArrayRules) -> int:
        """Decode the array whose items begin at `start`, and return the position after it."""
        self._remainder_segments.append(self._body[self._segment_start : start])
        decoder = ArrayDecoder(self._body, self._text, path, rules, self._array_bytes)
        self.arrays[path], closing_position = decoder.decode_array(start)
        if decoder.null_indices:
            self.null_indices[path] = np.concatenate(decoder.null_indices)
        self._array_bytes = decoder.allocated_bytes
        self._segment_start = closing_position
        return closing_position + 1

    def _find_rules(self, path: str) -> ArrayRules | None:
        return self._rules_by_path.get(path) or next(
            (rules for key, rules in self._rules_by_path.items() if fnmatchcase(path, key)), None
        )

    def _has_selected_path(self, prefix: str) -> bool:
        return any(path.startswith(prefix) for path in self._rules_by_path)


def _decode_key(quoted_key: bytes) -> str:
    try:
        key: str = orjson.loads(quoted_key)
    except orjson.JSONDecodeError:
        return ""
    return key


def _create_extra_field_error(path: str, is_duplicate: bool) -> InvalidInputError:
    cause = "is a duplicate" if is_duplicate else f"exceeds the limit of {_MAX_FIELD_COUNT} fields"
    return InvalidInputError("invalid_request", f"The field {path!r:.100} {cause}. Remove it.")
