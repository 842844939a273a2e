"""The stored format of a training curve: chunks with every point, and a pyramid of summaries.

A summary page covers BUCKETS_PER_PAGE buckets of epochs. It holds its first and last points, and
the points at which any column has its minimum, its maximum or its first NaN in a bucket. Each
level's buckets are FAN_OUT times as wide as those of the level below, so any range needs few pages.

A range of epochs is `after` + 1 to `until`, inclusive. The first epoch is 1.
"""

import math
from collections.abc import Sequence
from typing import Protocol, TypedDict

import numpy as np
from sqlalchemy import (
    Connection,
    Executable,
    Integer,
    LargeBinary,
    bindparam,
    case,
    func,
    insert,
    select,
)

from app.store.database import SqlRow
from app.store.downsampling import Points, concatenate_points, find_extreme_rows, select_rows
from app.store.tables import chunks, curve_summaries

MAX_EPOCHS_PER_CHUNK = 2048
"""Limited because SQLite loads a whole chunk to return a slice of it."""
BASE_EPOCHS_PER_BUCKET = 32
BUCKETS_PER_PAGE = 32
FAN_OUT = 4
RAW_LEVEL = -1
"""The level of the chunks. The summary levels start at 0."""

_VALUE_DTYPE = np.dtype("<f8")


class RowFetcher(Protocol):
    def __call__(self, query: Executable, **parameters: object) -> Sequence[SqlRow]: ...


class _EncodedPoints(TypedDict):
    names: str
    points: bytes


# The inclusive bounds of a query: epochs for the chunks, and page indices for the summaries.
_FIRST = bindparam("first", type_=Integer)
_LAST = bindparam("last", type_=Integer)
_IS_CHUNK_OF_JOB = chunks.c.job_id == bindparam("job_id")
_FIRST_CHUNK_START = (
    select(func.coalesce(func.max(chunks.c.first_epoch), 0))
    .where(_IS_CHUNK_OF_JOB, chunks.c.first_epoch <= _FIRST)
    .correlate(None)
    .scalar_subquery()
)
_COMMA_COUNT = func.length(chunks.c.names) - func.length(func.replace(chunks.c.names, ",", ""))
_BYTES_PER_POINT = _VALUE_DTYPE.itemsize * (_COMMA_COUNT + 1)
_SLICE_START = case((chunks.c.first_epoch < _FIRST, _FIRST), else_=chunks.c.first_epoch)
_CHUNK_SLICE = func.substr(
    chunks.c.points,
    (_SLICE_START - chunks.c.first_epoch) * _BYTES_PER_POINT + 1,
    (_LAST - _SLICE_START + 1) * _BYTES_PER_POINT,
    type_=LargeBinary,
)
_SELECT_CHUNKS = (
    select(chunks.c.names, _CHUNK_SLICE.label("points"))
    .where(_IS_CHUNK_OF_JOB, chunks.c.first_epoch.between(_FIRST_CHUNK_START, _LAST))
    .order_by(chunks.c.first_epoch)
)
_SELECT_PAGES = (
    select(curve_summaries.c.names, curve_summaries.c.points)
    .filter_by(job_id=bindparam("job_id"), level=bindparam("level"))
    .where(curve_summaries.c.page.between(_FIRST, _LAST))
    .order_by(curve_summaries.c.page)
)


def get_epochs_per_bucket(level: int) -> int:
    return int(BASE_EPOCHS_PER_BUCKET * FAN_OUT**level)


def choose_level(max_epochs_per_bucket: int) -> int:
    """Return the highest level whose buckets span at most `max_epochs_per_bucket` epochs."""
    level = RAW_LEVEL
    while get_epochs_per_bucket(level + 1) <= max_epochs_per_bucket:
        level += 1
    return level


def choose_top_level(epoch_count: int) -> int:
    """Return the highest level whose pages span at most `epoch_count` epochs."""
    return choose_level(epoch_count // BUCKETS_PER_PAGE)


def append_points(connection: Connection, job_id: str, after: int, parts: Sequence[Points]) -> int:
    """Store the points in `parts` that follow the epoch `after`, and return the last stored epoch.

    `parts` holds consecutive epochs, and starts no later than `after` + 1.
    """
    if not parts or parts[-1]["epoch"][-1] <= after:
        return after
    first_new_index = after + 1 - parts[0]["epoch"][0]
    points = select_rows(concatenate_points(parts), slice(first_new_index, None))
    epoch_count = len(points.pop("epoch"))  # A chunk stores only its first epoch.
    rows = []
    for start in range(0, epoch_count, MAX_EPOCHS_PER_CHUNK):
        chunk = select_rows(points, slice(start, start + MAX_EPOCHS_PER_CHUNK))
        rows.append({"job_id": job_id, "first_epoch": after + 1 + start, **_encode_points(chunk)})
    connection.execute(insert(chunks), rows)
    write_summaries(connection, job_id, after, after + epoch_count)
    return after + epoch_count


def write_summaries(connection: Connection, job_id: str, after: int, until: int) -> None:
    """Write the summary pages that end in the range, whose chunks must already be stored.

    Migration 0002 calls this on schema 0002, and tests/store/test_migrations.py pins the result.
    """

    def fetch_rows(query: Executable, **parameters: object) -> Sequence[SqlRow]:
        return connection.execute(query, parameters).all()

    for level in range(choose_top_level(until) + 1):
        epochs_per_page = get_epochs_per_bucket(level) * BUCKETS_PER_PAGE
        pages = range(after // epochs_per_page, until // epochs_per_page)
        if not pages:
            return
        page_bounds = [page * epochs_per_page for page in range(pages.start, pages.stop + 1)]
        points = read_points(fetch_rows, job_id, page_bounds[0], page_bounds[-1], level - 1)
        summary = _summarize_points(points, level)
        offsets = np.searchsorted(summary["epoch"], page_bounds, side="right")
        rows = []
        for page, start, stop in zip(pages, offsets[:-1], offsets[1:], strict=True):
            encoded_page = _encode_points(select_rows(summary, slice(start, stop)))
            rows.append({"job_id": job_id, "level": level, "page": page, **encoded_page})
        connection.execute(insert(curve_summaries), rows)


def read_points(fetch_rows: RowFetcher, job_id: str, after: int, until: int, level: int) -> Points:
    """Read the pages of `level` that lie inside the range, and the remainder from lower levels."""
    if until <= after:
        return {}
    if level == RAW_LEVEL:
        return _read_chunks(fetch_rows, job_id, after, until)
    epochs_per_page = get_epochs_per_bucket(level) * BUCKETS_PER_PAGE
    pages = range(math.ceil(after / epochs_per_page), until // epochs_per_page)
    rows: Sequence[SqlRow] = ()
    if pages:
        rows = fetch_rows(_SELECT_PAGES, job_id=job_id, level=level, first=pages[0], last=pages[-1])
    if not pages or len(rows) < len(pages):
        return read_points(fetch_rows, job_id, after, until, level - 1)
    summary = _decode_points(rows)
    summary["epoch"] = summary["epoch"].astype(np.int64)
    head = read_points(fetch_rows, job_id, after, pages.start * epochs_per_page, level - 1)
    tail = read_points(fetch_rows, job_id, pages.stop * epochs_per_page, until, level - 1)
    return concatenate_points([head, summary, tail])


def _read_chunks(fetch_rows: RowFetcher, job_id: str, after: int, until: int) -> Points:
    rows = fetch_rows(_SELECT_CHUNKS, job_id=job_id, first=after + 1, last=until)
    if not rows:
        return {}
    columns = _decode_points(rows)
    epoch_count = len(next(iter(columns.values())))
    return {"epoch": np.arange(after + 1, after + 1 + epoch_count), **columns}


def _summarize_points(points: Points, level: int) -> Points:
    """Select the points that the pages of `level` hold."""
    epochs_per_bucket = get_epochs_per_bucket(level)
    epochs = points["epoch"]
    columns = [column for name, column in points.items() if name != "epoch"]
    bucket_indices = (epochs - 1) // epochs_per_bucket
    # fmin and fmax ignore NaN; maximum propagates it, and so selects the first NaN.
    extreme_indices = find_extreme_rows(columns, bucket_indices, [np.fmin, np.fmax, np.maximum])
    # The remainder is 1 at a page's first epoch, and 0 at its last.
    boundary_indices = np.flatnonzero(epochs % (epochs_per_bucket * BUCKETS_PER_PAGE) <= 1)
    return select_rows(points, np.union1d(extreme_indices, boundary_indices))


def _encode_points(points: Points) -> _EncodedPoints:
    values = np.column_stack(list(points.values())).astype(_VALUE_DTYPE)
    return {"names": ",".join(points), "points": values.tobytes()}


def _decode_points(rows: Sequence[SqlRow]) -> Points:
    names = rows[0].names.split(",")
    content = b"".join([row.points for row in rows])
    values = np.frombuffer(content, _VALUE_DTYPE).reshape(-1, len(names))
    return dict(zip(names, values.T.copy(), strict=True))
