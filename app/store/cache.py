"""An in-memory cache of parsed blobs. Blobs are immutable, so an entry is never stale."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock
from typing import NamedTuple
from weakref import WeakValueDictionary

from app.request_context import reserve_memory
from app.store.blobs import BlobStore

MIN_ENTRY_BYTES = 2 * 2**20
"""The minimum that an entry counts against the capacity, for the overhead of Python objects."""


class CacheEntry[T](NamedTuple):
    value: T
    size_bytes: int
    """The estimated memory of `value`."""


@dataclass
class _PendingLoad[T]:
    lock: Lock = field(default_factory=Lock)
    entry: CacheEntry[T] | None = None


class BlobCache[T]:
    """A thread-safe LRU cache. Concurrent loads of one key result in one call of `read_value`.

    `size_factor` is the memory of a parsed blob, and the peak of `read_value`, per stored byte.
    """

    def __init__(
        self,
        blobs: BlobStore,
        read_value: Callable[[str], T],
        capacity_bytes: int,
        size_factor: int,
    ) -> None:
        self.capacity_bytes = capacity_bytes
        self.size_bytes = 0
        self._blobs = blobs
        self._read_value = read_value
        self._size_factor = size_factor
        self._lock = Lock()
        self._entries: OrderedDict[str, CacheEntry[T]] = OrderedDict()
        self._pending_loads: WeakValueDictionary[str, _PendingLoad[T]] = WeakValueDictionary()

    def load_entry(self, key: str) -> CacheEntry[T]:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key]
            pending = self._pending_loads.setdefault(key, _PendingLoad())
        size_bytes = self._size_factor * self._blobs.get_size(key)
        # Reserve before locking: a thread that waits for the lock may hold the memory needed.
        reserve_memory(size_bytes, unless=lambda: pending.entry is not None)
        with pending.lock:
            if pending.entry is None:
                pending.entry = CacheEntry(self._read_value(key), size_bytes)
                self._insert_entry(key, pending.entry)
            return pending.entry

    def evict_bytes(self, byte_count: int) -> None:
        """Evict entries, largest first, until `byte_count` bytes are freed or none remain."""
        with self._lock:
            target_bytes = self.size_bytes - byte_count
            while self._entries and self.size_bytes > target_bytes:
                largest_key = max(self._entries, key=lambda key: self._entries[key].size_bytes)
                self._remove_entry(largest_key)

    def discard_entry(self, key: str) -> None:
        with self._lock:
            if key in self._entries:
                self._remove_entry(key)

    def _insert_entry(self, key: str, entry: CacheEntry[T]) -> None:
        entry_bytes = max(entry.size_bytes, MIN_ENTRY_BYTES)
        with self._lock:
            if entry_bytes <= self.capacity_bytes:
                self._entries[key] = entry
                self.size_bytes += entry_bytes
            while self.size_bytes > self.capacity_bytes:
                least_recent_key = next(iter(self._entries))
                self._remove_entry(least_recent_key)

    def _remove_entry(self, key: str) -> None:
        self.size_bytes -= max(self._entries.pop(key).size_bytes, MIN_ENTRY_BYTES)
