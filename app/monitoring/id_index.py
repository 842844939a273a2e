"""A hash index from row ids to the blocks that may contain them.

An entry is a 64-bit hash of an id and a block number. The top bits of the hash select a bucket, and
a bucket is a few immutable pages of entries. A write appends one page, or merges a full bucket.

Entries are only candidates: the caller compares the ids in the block. Hash collisions are therefore
harmless, as are the entries of moved rows and of aborted writes.
"""

from collections import Counter
from itertools import batched
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from app.core.arrays import Int64Array
from app.core.jit import kernel
from app.monitoring.blocks import BlockWriter

type Hashes = NDArray[np.uint64]

_BUCKET_BITS = 10
_ENTRY_DTYPE = np.dtype([("hash", "<u8"), ("block", "<u4")])
_ENTRIES_PER_READ = 2**18
# The limit varies by bucket, so that one write does not merge all buckets.
_MIN_PAGE_LIMIT = 8
_PAGE_LIMIT_RANGE = 16


class IdIndex:
    """The index during one write, which calls `find_candidates` and then `add_entries`."""

    def __init__(self, writer: BlockWriter) -> None:
        self._writer = writer
        self._page_counts: Counter[int] = Counter()

    def find_candidates(self, hashes: Hashes) -> dict[int, Int64Array]:
        """Return, for each block number, the indices of the `hashes` that it may contain."""
        blocks = self._writer.blocks
        if not blocks:
            return {}
        order = hashes.argsort()
        sorted_hashes = hashes[order]
        bounds = _find_bucket_bounds(sorted_hashes)
        stored_count = sum(block.row_count for block in blocks.values())
        buckets_per_read = max(
            1, (_ENTRIES_PER_READ << _BUCKET_BITS) // max(stored_count, _ENTRIES_PER_READ)
        )
        matches = []
        for buckets in batched(
            np.diff(bounds).nonzero()[0].tolist(), buckets_per_read, strict=False
        ):
            pages = self._writer.read_index_pages(buckets)
            self._page_counts.update(bucket for bucket, _ in pages)
            entries = np.frombuffer(b"".join(page for _, page in pages), _ENTRY_DTYPE)
            selection = slice(bounds[buckets[0]], bounds[buckets[-1] + 1])
            queries = pl.DataFrame({"hash": sorted_hashes[selection], "row": order[selection]})
            stored = pl.DataFrame({"hash": entries["hash"], "block": entries["block"]})
            matches.append(stored.join(queries, "hash").drop("hash"))
        return {
            number: np.unique(rows["row"].to_numpy())
            for (number,), rows in pl.concat(matches).partition_by("block", as_dict=True).items()
            if number in blocks
        }

    def add_entries(self, hashes: Hashes, block_numbers: Int64Array) -> None:
        order = hashes.argsort()
        entries = np.empty(len(hashes), _ENTRY_DTYPE)
        entries["hash"], entries["block"] = hashes[order], block_numbers[order]
        bounds = _find_bucket_bounds(hashes[order])
        live_numbers = np.array(self._writer.list_indexed_block_numbers())
        for bucket in np.diff(bounds).nonzero()[0].tolist():
            page = entries[bounds[bucket] : bounds[bucket + 1]].tobytes()
            is_full = self._page_counts[bucket] >= _MIN_PAGE_LIMIT + bucket % _PAGE_LIMIT_RANGE
            if is_full:
                pages = [stored_page for _, stored_page in self._writer.read_index_pages([bucket])]
                merged = np.frombuffer(b"".join([*pages, page]), _ENTRY_DTYPE)
                page = merged[np.isin(merged["block"], live_numbers)].tobytes()
            self._writer.write_index_page(bucket, page, replaces_bucket=is_full)


def hash_ids(ids: pl.Series) -> Hashes:
    """Return the stored hash of each id. polars' own hash may change between its releases."""
    text = np.frombuffer(ids.str.join("").item().encode(), np.uint8)
    hashes = np.empty(len(ids), np.uint64)
    _hash_strings(text, ids.str.len_bytes().to_numpy().astype(np.int64), hashes)
    return hashes


def warm_up_hashing() -> None:
    """Compile the kernel of `hash_ids`, or load it from the cache."""
    hash_ids(pl.Series(["id"]))


@kernel
def _hash_strings(text: NDArray[Any], lengths: Int64Array, hashes: Hashes) -> None:
    """Compute 64-bit FNV-1a, then mix the low bits into the high bits, which select the bucket."""
    start = 0
    for row in range(len(lengths)):
        value = np.uint64(0xCBF29CE484222325)
        for index in range(start, start + lengths[row]):
            value = (value ^ np.uint64(text[index])) * np.uint64(0x100000001B3)
        hashes[row] = (value ^ (value >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        start += lengths[row]


def _find_bucket_bounds(sorted_hashes: Hashes) -> Int64Array:
    """Return [buckets + 1] offsets into `sorted_hashes`."""
    buckets = (sorted_hashes >> np.uint64(64 - _BUCKET_BITS)).astype(np.int64)
    return buckets.searchsorted(np.arange(2**_BUCKET_BITS + 1))
