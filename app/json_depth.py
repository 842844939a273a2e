"""The limit on JSON nesting depth, which protects recursive parsers."""

import numpy as np

from app.config import get_settings
from app.exceptions import InvalidInputError

_NON_STRUCTURAL_BYTES = bytes(set(range(256)) - set(b'[]{}"'))
_DEPTH_CHANGE_BY_BYTE = np.zeros(256, np.int8)
_DEPTH_CHANGE_BY_BYTE[list(b"[{")] = 1
_DEPTH_CHANGE_BY_BYTE[list(b"]}")] = -1


def check_json_depth(document: bytes) -> None:
    """Reject `document` if it is nested deeper than the limit, without parsing it."""
    tokens = remove_escapes(document).translate(None, _NON_STRUCTURAL_BYTES)
    if tokens.count(b"[") + tokens.count(b"{") <= get_settings().max_json_depth:
        return
    token_array = np.frombuffer(tokens, np.uint8)
    is_in_string = np.logical_xor.accumulate(token_array == ord('"'))
    depths = _DEPTH_CHANGE_BY_BYTE[token_array[~is_in_string]].cumsum(dtype=np.int32)
    check_measured_depth(int(depths.max(initial=0)))


def check_measured_depth(depth: int) -> None:
    max_depth = get_settings().max_json_depth
    if depth > max_depth:
        raise InvalidInputError(
            "json_too_deep",
            f"The JSON is nested {depth} levels deep, and the limit is {max_depth} "
            "(TALWEG_MAX_JSON_DEPTH). Send flatter JSON.",
        )


def remove_escapes(document: bytes) -> bytes:
    """Remove escaped backslashes and quotes, so that every remaining quote delimits a string."""
    if b"\\" not in document:
        return document
    return document.replace(b"\\\\", b"").replace(b'\\"', b"")
