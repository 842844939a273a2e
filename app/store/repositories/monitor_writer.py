"""An atomic write to a monitor's blocks, in several short transactions.

A writer holds the monitor's lease. It inserts new payloads, to which nothing refers yet, in
transactions of bounded size. One transaction then points the block rows to them, which commits the
write. Finally it deletes the unreferenced payloads, including those of an aborted write.

Each transaction first renews the lease, so a writer that lost it cannot change anything.
"""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import batched
from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from app.exceptions import ServiceUnavailableError
from app.monitoring.blocks import Block
from app.store.database import Database, SqlRow
from app.store.ids import generate_id
from app.store.tables import (
    NOW,
    monitor_blocks,
    monitor_index_pages,
    monitor_payloads,
    monitor_points,
    monitors,
)

MAX_TRANSACTION_BYTES = 4 * 2**20

_DELETED_PAYLOADS_PER_TRANSACTION = 16
_DELETED_BUCKETS_PER_TRANSACTION = 16
_MAX_LIST_PARAMETERS = 5000
# SQLite's write lock is not fair: other writers poll it. It stays free for at least this fraction
# of the time that the previous transaction took.
_PAUSE_FRACTION = 0.5

SELECT_BLOCKS = select(*(monitor_blocks.c[name] for name in Block._fields)).where(
    monitor_blocks.c.monitor_id == bindparam("monitor_id")
)
SELECT_PAYLOAD = select(monitor_payloads.c.content).where(monitor_payloads.c.id == bindparam("id"))


class MonitorWriter:
    """Implements `BlockWriter`. `row` is the monitor's, with the lease that this writer holds."""

    def __init__(self, database: Database, row: SqlRow, lease_seconds: float) -> None:
        self._database = database
        self._lease_seconds = lease_seconds
        self._monitor_id: str = row.id
        self._lease_token: str = row.lease_token
        self._next_block_number: int = row.next_block_number
        self._renewed_at = self._resume_at = time.monotonic()
        self._is_released = False

        block_rows = database.fetch_rows(SELECT_BLOCKS, monitor_id=row.id)
        self.blocks = {block.number: Block(*block) for block in block_rows}
        self.changed_numbers: set[int] = set()
        self._committed_numbers = set(self.blocks)
        self._pending_payloads: dict[str, bytes] = {}
        self._pending_pages: list[dict[str, Any]] = []
        self._replaced_buckets: list[int] = []
        self._pending_bytes = 0

    def read_payload(self, payload_id: str) -> bytes:
        self._flush_if_due()
        if payload_id in self._pending_payloads:
            return self._pending_payloads[payload_id]
        row = self._database.fetch_first_row(SELECT_PAYLOAD, id=payload_id)
        if row is None:  # Only the holder of the lease deletes payloads.
            raise _create_lease_lost_error()
        return bytes(row.content)

    def allocate_block_number(self) -> int:
        self._next_block_number += 1
        return self._next_block_number - 1

    def write_payload(self, payload: bytes) -> str:
        payload_id = generate_id("payload")
        self._pending_payloads[payload_id] = payload
        self._pending_bytes += len(payload)
        self._flush_if_due()
        return payload_id

    def put_block(self, block: Block) -> None:
        self.blocks[block.number] = block
        self.changed_numbers.add(block.number)

    def delete_block(self, number: int) -> None:
        del self.blocks[number]
        self.changed_numbers.add(number)

    def list_indexed_block_numbers(self) -> list[int]:
        return list(self._committed_numbers | self.blocks.keys())

    def read_index_pages(self, buckets: Collection[int]) -> Sequence[tuple[int, bytes]]:
        self._flush_if_due()
        pages = monitor_index_pages.c
        query = select(pages.bucket, pages.content).where(
            pages.monitor_id == self._monitor_id, pages.bucket.in_(buckets)
        )
        return [(bucket, content) for bucket, content in self._database.fetch_rows(query)]

    def write_index_page(self, bucket: int, page: bytes, replaces_bucket: bool) -> None:
        if replaces_bucket:
            self._replaced_buckets.append(bucket)
        key = {"monitor_id": self._monitor_id, "bucket": bucket, "write_id": self._lease_token}
        self._pending_pages.append(key | {"content": page})
        self._pending_bytes += len(page)
        self._flush_if_due()

    def commit_changes(self, **monitor_values: Any) -> None:
        """Publish the blocks, set `monitor_values` in the monitor's row, and release the lease."""
        with self._begin_write() as connection:
            self._write_pending(connection)
            self._write_blocks(connection)
            values = monitor_values | {"next_block_number": self._next_block_number}
            values["revision"] = monitors.c.revision + 1
            connection.execute(update(monitors).filter_by(id=self._monitor_id).values(values))
            has_garbage = self._delete_garbage(connection)
            if not has_garbage:
                self._clear_lease(connection)
        self._is_released = not has_garbage
        with suppress(ServiceUnavailableError):  # The next writer deletes the remainder.
            while has_garbage:
                with self._begin_write() as connection:
                    has_garbage = self._delete_garbage(connection)

    def delete_points(self, before: int) -> None:
        """Delete the cached points of the periods that start before the time `before`."""
        points = monitor_points.c
        with self._begin_write() as connection:
            connection.execute(
                delete(monitor_points).where(
                    points.monitor_id == self._monitor_id, points.start < before
                )
            )

    def purge_monitor(self) -> None:
        """Delete all rows of a monitor that has no name any more."""
        for number in list(self.blocks):
            self.delete_block(number)
        with self._begin_write() as connection:
            self._write_blocks(connection)
        while True:
            with self._begin_write() as connection:
                if not self._delete_garbage(connection):
                    break
        query = select(monitor_index_pages.c.bucket).filter_by(monitor_id=self._monitor_id)
        buckets = [row.bucket for row in self._database.fetch_rows(query.distinct())]
        for group in batched(buckets, _DELETED_BUCKETS_PER_TRANSACTION, strict=False):
            with self._begin_write() as connection:
                self._delete_buckets(connection, group)
        with self._begin_write() as connection:
            connection.execute(delete(monitors).filter_by(id=self._monitor_id))
        self._is_released = True

    def release_lease(self) -> None:
        """If the database is unavailable, the lease expires instead."""
        if not self._is_released:
            with suppress(ServiceUnavailableError), self._database.begin_write() as connection:
                self._clear_lease(connection)

    @contextmanager
    def _begin_write(self) -> Iterator[Connection]:
        if self._database.is_sqlite:
            time.sleep(max(0.0, self._resume_at - time.monotonic()))
        with self._database.begin_write() as connection:
            self._renewed_at = time.monotonic()
            renewal = (
                update(monitors)
                .filter_by(id=self._monitor_id, lease_token=self._lease_token)
                .values(lease_until=NOW + self._lease_seconds)
            )
            if connection.execute(renewal).rowcount == 0:
                raise _create_lease_lost_error()
            yield connection
        now = time.monotonic()
        self._resume_at = now + _PAUSE_FRACTION * (now - self._renewed_at)

    def _flush_if_due(self) -> None:
        is_renewal_due = time.monotonic() - self._renewed_at > self._lease_seconds / 4
        if is_renewal_due or self._pending_bytes >= MAX_TRANSACTION_BYTES:
            with self._begin_write() as connection:
                self._write_pending(connection)

    def _write_pending(self, connection: Connection) -> None:
        if self._pending_payloads:
            payload_rows = [
                {"id": payload_id, "monitor_id": self._monitor_id, "content": content}
                for payload_id, content in self._pending_payloads.items()
            ]
            connection.execute(insert(monitor_payloads), payload_rows)
        if self._replaced_buckets:
            self._delete_buckets(connection, self._replaced_buckets)
        if self._pending_pages:
            connection.execute(insert(monitor_index_pages), self._pending_pages)
        self._pending_payloads, self._pending_pages, self._replaced_buckets = {}, [], []
        self._pending_bytes = 0

    def _write_blocks(self, connection: Connection) -> None:
        replaced_numbers = self.changed_numbers & self._committed_numbers
        for numbers in batched(replaced_numbers, _MAX_LIST_PARAMETERS, strict=False):
            connection.execute(
                delete(monitor_blocks)
                .filter_by(monitor_id=self._monitor_id)
                .where(monitor_blocks.c.number.in_(numbers))
            )
        block_rows = [
            {"monitor_id": self._monitor_id, **self.blocks[number]._asdict()}
            for number in self.changed_numbers & self.blocks.keys()
        ]
        if block_rows:
            connection.execute(insert(monitor_blocks), block_rows)

    def _delete_buckets(self, connection: Connection, buckets: Collection[int]) -> None:
        connection.execute(
            delete(monitor_index_pages)
            .filter_by(monitor_id=self._monitor_id)
            .where(monitor_index_pages.c.bucket.in_(buckets))
        )

    def _delete_garbage(self, connection: Connection) -> bool:
        """Delete some of the unreferenced payloads, and return whether any remain."""
        query = select(monitor_payloads.c.id).filter_by(monitor_id=self._monitor_id)
        referenced_ids = {block.payload_id for block in self.blocks.values()}
        garbage_ids = sorted(set(connection.scalars(query)) - referenced_ids)
        if deleted_ids := garbage_ids[:_DELETED_PAYLOADS_PER_TRANSACTION]:
            connection.execute(
                delete(monitor_payloads).where(monitor_payloads.c.id.in_(deleted_ids))
            )
        return len(garbage_ids) > len(deleted_ids)

    def _clear_lease(self, connection: Connection) -> None:
        connection.execute(
            update(monitors)
            .filter_by(id=self._monitor_id, lease_token=self._lease_token)
            .values(lease_token=None, lease_until=0)
        )


def _create_lease_lost_error() -> ServiceUnavailableError:
    return ServiceUnavailableError(
        "write_interrupted",
        "The monitor was deleted, or this write stalled for longer than TALWEG_LEASE_SECONDS. "
        "None of its rows were stored. Send the request again.",
    )
