"""Tokenizes text into hashed terms: words, word bigrams and word prefixes."""

import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from app.core.arrays import Int64Array
from app.core.jit import kernel
from app.request_context import raise_if_cancelled
from app.tables.features.blocks import split_by_size
from app.tables.table import Column

BYTES_PER_CHARACTER = 64  # the working memory of hashing and counting terms
MAX_BLOCK_CHARACTERS = 2**18

_MAX_TEXT_LENGTH = 10_000  # longer cells are truncated
_PREFIX_LENGTH = 4  # `refund`, `refunded` and the typo `refudn` have this prefix in common
_FNV_OFFSET_BASIS = 0x811C9DC5
_FNV_PRIME = 0x01000193
_HASH_MASK = 0xFFFFFFFF


class TermCounts(NamedTuple):
    """The distinct (row, term) pairs of a block of rows, sorted by row and then by hash."""

    first_row: int
    rows: Int64Array
    """Relative to `first_row`."""
    hashes: Int64Array
    counts: Int64Array


def get_text_lengths(column: Column) -> Int64Array:
    """Return the number of characters that are tokenized in each row, including a terminator."""
    lengths = column.to_series().cast(pl.String).str.len_chars().fill_null(0).to_numpy()
    truncated_lengths: Int64Array = np.minimum(lengths.astype(np.int64), _MAX_TEXT_LENGTH)
    return truncated_lengths + 1


def is_single_block(row_count: int) -> bool:
    """Return whether the rows fit in one block at any length, so that they need no measuring."""
    return row_count * (_MAX_TEXT_LENGTH + 1) <= MAX_BLOCK_CHARACTERS


def count_terms(column: Column) -> Iterator[TermCounts]:
    """Yield the term counts of `column`, in blocks of at most MAX_BLOCK_CHARACTERS."""
    row_count = len(column.values)
    blocks = [range(row_count)]
    if not is_single_block(row_count):
        blocks = list(split_by_size(get_text_lengths(column), MAX_BLOCK_CHARACTERS))
    for block in blocks:
        raise_if_cancelled()
        code_points = _convert_to_code_points(column.take(slice(block.start, block.stop)).to_list())
        keys = np.empty(2 * len(code_points), np.int64)
        key_count = _hash_terms(code_points, keys)
        keys, counts = np.unique(keys[:key_count], return_counts=True)
        yield TermCounts(block.start, keys >> 32, keys & _HASH_MASK, counts)


def _convert_to_code_points(cells: list[Any]) -> NDArray[np.uint32]:
    """Return the cells concatenated, NUL-terminated, in NFKD and case-folded."""
    texts = [
        "" if cell is None else str(cell)[:_MAX_TEXT_LENGTH].replace("\0", " ") for cell in cells
    ]
    text = unicodedata.normalize("NFKD", "\0".join(texts) + "\0").casefold()
    return np.frombuffer(bytearray(text, "utf-32-le", "replace"), np.uint32)


@kernel
def _hash_terms(code_points: NDArray[Any], keys: Int64Array) -> int:
    """Write `row << 32 | hash` to `keys` for each term, and return the number of terms.

    `code_points` is [characters], with a NUL after each row. `keys` is [2 * characters]. The hash
    is 32-bit FNV-1a. Stored models depend on the hash and on the tokenization rules.
    """
    key_count = 0
    row = 0
    word_hash = _FNV_OFFSET_BASIS
    word_length = 0
    previous_hash = 0  # of the row's previous token, or 0
    for index in range(len(code_points)):
        code_point: Any = np.int64(code_points[index])
        is_modifier = 0x300 <= code_point < 0x370 or code_point == 0xFE0F  # accents, emoji style
        if is_modifier:
            continue
        # Each of these is a token: `!`, `?`, a Thai or CJK character, a symbol or an emoji.
        is_symbol = (
            code_point == 0x21
            or code_point == 0x3F
            or 0xE00 <= code_point < 0xE80
            or code_point >= 0x2600
        )
        is_alphanumeric = (
            0x30 <= code_point <= 0x39 or 0x61 <= code_point <= 0x7A or 0xC0 <= code_point < 0x2000
        )
        if is_alphanumeric and not is_symbol:
            if word_length == _PREFIX_LENGTH:
                keys[key_count] = row << 32 | word_hash
                key_count += 1
            word_hash = (word_hash ^ code_point) * _FNV_PRIME & _HASH_MASK
            word_length += 1
            continue
        # Any other character ends the current word. A hash of 0 means that there is no token.
        symbol_hash = (_FNV_OFFSET_BASIS ^ code_point) * _FNV_PRIME & _HASH_MASK
        for token_hash in (word_hash if word_length else 0, symbol_hash if is_symbol else 0):
            if not token_hash:
                continue
            keys[key_count] = row << 32 | token_hash
            key_count += 1
            if previous_hash:
                bigram_hash = (previous_hash * _FNV_PRIME + token_hash) & _HASH_MASK
                keys[key_count] = row << 32 | bigram_hash
                key_count += 1
            previous_hash = token_hash
        word_hash = _FNV_OFFSET_BASIS
        word_length = 0
        if code_point == 0:
            row += 1
            previous_hash = 0
    return key_count
