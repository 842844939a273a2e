"""Merges a batch of predictions or labels into a monitor's blocks, by id."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from app.core.arrays import BoolArray, Int64Array
from app.monitoring.blocks import (
    MICROSECONDS_PER_DAY,
    Block,
    BlockWriter,
    decode_rows,
    encode_rows,
)
from app.monitoring.id_index import Hashes, IdIndex, hash_ids

# Changing one row rewrites its block, so these bound the cost of a small request.
_MAX_BLOCK_ROWS = 2**15
_MAX_BLOCK_BYTES = 2**21
# A block takes new rows until it is this fraction of the maximum size.
_APPEND_FRACTION = 1 / 8


@dataclass(frozen=True)
class Batch:
    """Rows with distinct ids, in the columns of a block."""

    rows: pl.DataFrame
    hashes: Hashes

    @property
    def is_labels(self) -> bool:
        return "y_pred" not in self.rows.columns


@dataclass
class MergeCounts:
    replaced_count: int = 0
    """Rows that replaced a stored prediction, or a stored label."""
    unmatched_count: int = 0
    """Labels whose prediction is not stored."""
    expired_count: int = 0
    """Predictions that were dropped, because they are older than the retention period."""


def create_batch(rows: pl.DataFrame) -> Batch:
    """Keep the last row of each id, with the id's last label, as if the rows were sent in turn."""
    hashes = hash_ids(rows["id"])
    if np.diff(np.sort(hashes)).all():
        return Batch(rows, hashes)
    is_labelled = pl.col("y_true").arr.first().is_not_nan()
    label_index = pl.when(is_labelled).then("index").max().over("id").fill_null(pl.col("index"))
    rows = rows.with_row_index().with_columns(pl.col("y_true").gather(label_index)).drop("index")
    is_last = rows["id"].is_last_distinct()
    return Batch(rows.filter(is_last), hashes[is_last.to_numpy()])


def delete_expired_blocks(writer: BlockWriter, first_day: int) -> None:
    for block in list(writer.blocks.values()):
        if block.day < first_day:
            writer.delete_block(block.number)


def merge_batch(writer: BlockWriter, batch: Batch, first_day: int) -> MergeCounts:
    """Replace the stored rows of the batch's ids, and append the others from `first_day` on."""
    merger = _Merger(writer, batch)
    index = IdIndex(writer)
    for number, candidates in index.find_candidates(batch.hashes).items():
        merger.update_block(writer.blocks[number], candidates)
    index.add_entries(*merger.append_remaining_rows(first_day))
    return merger.counts


class _Merger:
    def __init__(self, writer: BlockWriter, batch: Batch) -> None:
        self.counts = MergeCounts()
        self._writer = writer
        self._batch = batch
        self._days = batch.rows["time"].to_numpy() // MICROSECONDS_PER_DAY
        # A prediction without a label inherits the stored one.
        self._y_true = batch.rows["y_true"].to_numpy().copy()
        self._is_written: BoolArray = np.zeros(len(batch.rows), bool)

    def update_block(self, block: Block, candidates: Int64Array) -> None:
        """Apply those rows of the batch, among `candidates`, whose ids are in `block`."""
        stored = decode_rows(self._writer.read_payload(block.payload_id))
        queries = pl.DataFrame({"id": self._batch.rows["id"].gather(candidates), "row": candidates})
        matches = stored.select("id").with_row_index().join(queries, "id")
        if matches.is_empty():
            return
        stored_indices, indices = matches["index"].to_numpy(), matches["row"].to_numpy()
        if self._batch.is_labels:
            updated = self._replace_labels(block, stored, stored_indices, indices)
        else:
            updated = self._replace_predictions(block, stored, stored_indices, indices)
        self._write_block(block.number, updated)

    def append_remaining_rows(self, first_day: int) -> tuple[Hashes, Int64Array]:
        """Return the hash and the block number of each row that was appended."""
        is_expired = ~self._is_written & (self._days < first_day)
        self.counts.expired_count = int(is_expired.sum())
        indices = np.flatnonzero(~self._is_written & ~is_expired)
        indices = indices[self._batch.rows["time"].to_numpy()[indices].argsort()]
        if self._batch.is_labels:
            self.counts.unmatched_count += len(indices)

        rows = self._batch.rows
        max_row_count = int(_MAX_BLOCK_BYTES * len(rows) / rows.estimated_size())
        max_row_count = max(1, min(max_row_count, _MAX_BLOCK_ROWS))
        open_blocks = {
            block.day: block
            for block in self._writer.blocks.values()
            if block.is_unmatched == self._batch.is_labels
            and block.row_count < _APPEND_FRACTION * max_row_count
        }
        block_numbers = np.empty(len(indices), np.int64)
        for day, selection in _split_by_day(self._days[indices], max_row_count):
            new_rows = self._gather_rows(indices[selection])
            if block := open_blocks.pop(day, None):
                number = block.number
                stored = decode_rows(self._writer.read_payload(block.payload_id))
                new_rows = pl.concat([stored, new_rows], how="diagonal")
            else:
                number = self._writer.allocate_block_number()
            self._write_block(number, new_rows)
            block_numbers[selection] = number
        return self._batch.hashes[indices], block_numbers

    def _replace_labels(
        self, block: Block, stored: pl.DataFrame, stored_indices: Int64Array, indices: Int64Array
    ) -> pl.DataFrame:
        y_true = stored["y_true"].to_numpy().copy()
        self.counts.replaced_count += int(np.count_nonzero(~np.isnan(y_true[stored_indices, 0])))
        if block.is_unmatched:
            self.counts.unmatched_count += len(indices)
        y_true[stored_indices] = self._y_true[indices]
        self._is_written[indices] = True
        return stored.with_columns(pl.Series("y_true", y_true))

    def _replace_predictions(
        self, block: Block, stored: pl.DataFrame, stored_indices: Int64Array, indices: Int64Array
    ) -> pl.DataFrame:
        """Remove the stored rows. A row that belongs in another block is appended later."""
        y_true = self._y_true[indices]
        stored_labels = stored["y_true"].to_numpy()[stored_indices]
        self._y_true[indices] = np.where(np.isnan(y_true), stored_labels, y_true)
        is_kept = np.ones(len(stored), bool)
        is_kept[stored_indices] = False
        if block.is_unmatched:
            return stored.filter(is_kept)
        self.counts.replaced_count += len(indices)
        indices = indices[self._days[indices] == block.day]
        self._is_written[indices] = True
        return pl.concat([stored.filter(is_kept), self._gather_rows(indices)], how="diagonal")

    def _gather_rows(self, indices: Int64Array) -> pl.DataFrame:
        rows = self._batch.rows[indices]
        if rows.is_empty():
            return rows
        y_true = pl.Series("y_true", self._y_true[indices])
        return rows.replace_column(rows.get_column_index("y_true"), y_true)

    def _write_block(self, number: int, rows: pl.DataFrame) -> None:
        if rows.is_empty():
            self._writer.delete_block(number)
            return
        if not rows["time"].is_sorted():
            rows = rows.sort("time", maintain_order=True)
        block = Block(
            number=number,
            payload_id=self._writer.write_payload(encode_rows(rows.rechunk())),
            is_unmatched="y_pred" not in rows.columns,
            first_time=rows["time"][0],
            last_time=rows["time"][-1],
            row_count=len(rows),
            labelled_count=int(np.count_nonzero(~np.isnan(rows["y_true"].to_numpy()[:, 0]))),
        )
        self._writer.put_block(block)


def _split_by_day(sorted_days: Int64Array, max_row_count: int) -> Iterator[tuple[int, slice]]:
    """Yield slices of at most `max_row_count` rows of one day, with that day."""
    start = 0
    while start < len(sorted_days):
        day = int(sorted_days[start])
        end = min(int(sorted_days.searchsorted(day, side="right")), start + max_row_count)
        yield day, slice(start, end)
        start = end
