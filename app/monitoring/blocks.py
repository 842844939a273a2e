"""The stored format of a monitor's rows, and the interfaces of its storage.

A block is a compressed Arrow IPC file of rows from one UTC day, sorted by time. Its columns are:

    id                 String
    time               Int64, microseconds since 1970 UTC
    y_pred             Array[Float64, outputs]
    y_true             Array[Float64, labels], NaN while the label is pending
    weight             Float64, null or absent for 1
    segment:<name>     String, null or absent if missing

A label whose prediction has not arrived is in an unmatched block, which has only `id`, `time` (of
its arrival) and `y_true`.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

import polars as pl

MICROSECONDS_PER_SECOND = 10**6
MICROSECONDS_PER_DAY = 86400 * MICROSECONDS_PER_SECOND
SEGMENT_PREFIX = "segment:"


class Block(NamedTuple):
    number: int
    """Identifies the block in the id index. It does not change when the block is rewritten."""
    payload_id: str
    """Identifies the block's content, which is immutable."""
    is_unmatched: bool
    first_time: int
    last_time: int
    row_count: int
    labelled_count: int

    @property
    def day(self) -> int:
        return self.first_time // MICROSECONDS_PER_DAY


class CachedPeriod(NamedTuple):
    signature: str
    """A digest of the payload ids from which `points` were computed."""
    points: bytes


class BlockReader(Protocol):
    @property
    def blocks(self) -> Mapping[int, Block]:
        """The current blocks, by number."""

    def read_payload(self, payload_id: str) -> bytes: ...


class BlockWriter(BlockReader, Protocol):
    """Exclusive access to a monitor. Changes to its blocks become visible together, or never."""

    def allocate_block_number(self) -> int: ...

    def write_payload(self, payload: bytes) -> str: ...

    def put_block(self, block: Block) -> None: ...

    def delete_block(self, number: int) -> None: ...

    def list_indexed_block_numbers(self) -> list[int]:
        """Return the numbers of the blocks that exist before or after this write."""

    def read_index_pages(self, buckets: Collection[int]) -> Sequence[tuple[int, bytes]]:
        """Return the bucket and the content of each page."""

    def write_index_page(self, bucket: int, page: bytes, replaces_bucket: bool) -> None: ...


def encode_rows(rows: pl.DataFrame) -> bytes:
    # pyarrow adds 50 MB to a process, so it is imported on demand. It takes half of polars' time
    # for a block, because it does not dispatch to a thread pool.
    import pyarrow as pa

    table, sink = rows.to_arrow(compat_level=pl.CompatLevel.oldest()), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_file(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def decode_rows(payload: bytes, column_names: Collection[str] | None = None) -> pl.DataFrame:
    """Decompress those of `column_names` that the block has, or else all of its columns."""
    import pyarrow as pa

    names = pa.ipc.open_file(payload).schema.names
    indices = [index for index, name in enumerate(names) if name in (column_names or names)]
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=indices)
    return pl.DataFrame(pa.ipc.open_file(payload, options=options).read_all())
