"""Finds the item boundaries of a JSON array or object without parsing it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.core.jit import kernel

_QUOTE, _BACKSLASH, _COMMA, _OPENING_BRACE, _CLOSING_BRACE = b'"\\,{}'
# Setting this bit maps [ and ] to { and }.
_BRACKET_FOLDING_BIT = 0x20
_BLOCK_BYTES = 64


class ScanResult(NamedTuple):
    end: int
    """The byte offset of the comma or closing bracket that ended the scan, else the text length."""
    container_count: int
    """The number of scanned items that are arrays or objects."""
    min_length: int
    """The minimum item count of those containers. Valid only if `max_depth` is 1."""
    max_length: int
    """The maximum item count of those containers. Valid only if `max_depth` is at most 1."""
    max_depth: int
    """The maximum nesting depth of the scanned items: 0 for scalars."""


def scan_items(text: NDArray[np.uint8], start: int, min_end: int = 0) -> ScanResult:
    """Scan a container's items from `start` to the first comma between two items at or after
    `min_end`, or to the container's closing bracket. By default, scan one item.

    `text` is UTF-8 of shape [byte_count]. `start` is a byte offset between two items.
    """
    return ScanResult._make(_scan_items(text, start, min_end))


@kernel
def _scan_items(text: NDArray[np.uint8], start: int, min_end: int) -> tuple[int, ...]:
    """Return the fields of a `ScanResult`."""
    depth = max_depth = container_count = comma_count = max_length = 0
    min_length = len(text)
    is_in_string = is_escaped = False
    for block_start in range(start, len(text), _BLOCK_BYTES):
        block = text[block_start : block_start + _BLOCK_BYTES]

        # Most blocks of a large body hold only numbers. This vectorized loop detects them.
        delimiter_count = block_comma_count = np.uint8(0)
        for i in range(len(block)):
            byte, folded = block[i], block[i] | _BRACKET_FOLDING_BIT
            is_bracket = (folded == _OPENING_BRACE) | (folded == _CLOSING_BRACE)
            delimiter_count = np.uint8(delimiter_count + (is_bracket | (byte == _QUOTE)))
            block_comma_count = np.uint8(block_comma_count + (byte == _COMMA))
        can_end_at_comma = depth == 0 and block_start + _BLOCK_BYTES > min_end
        if not (delimiter_count or is_in_string or can_end_at_comma):
            comma_count += int(block_comma_count)
            continue

        for i in range(len(block)):
            byte = block[i]
            if is_in_string:
                is_in_string = is_escaped or byte != _QUOTE
                is_escaped = not is_escaped and byte == _BACKSLASH
            elif byte == _COMMA:
                if depth == 0 and block_start + i >= min_end:
                    return block_start + i, container_count, min_length, max_length, max_depth
                comma_count += 1
            elif byte == _QUOTE:
                is_in_string = True
            elif byte | _BRACKET_FOLDING_BIT == _OPENING_BRACE:
                depth, comma_count = depth + 1, 0
                max_depth = max(max_depth, depth)
            elif byte | _BRACKET_FOLDING_BIT == _CLOSING_BRACE:
                if depth == 0:
                    return block_start + i, container_count, min_length, max_length, max_depth
                depth -= 1
                if depth == 0:
                    container_count += 1
                    min_length = min(min_length, comma_count + 1)
                    max_length = max(max_length, comma_count + 1)
    return len(text), container_count, min_length, max_length, max_depth
