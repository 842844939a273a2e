"""Computes a monitor's points one period at a time, and reuses those whose blocks are unchanged."""

import hashlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import orjson
import polars as pl
from pydantic import BeforeValidator, Field

from app.config import get_settings
from app.exceptions import InvalidInputError, LimitExceededError
from app.formatting import format_values, suggest_name
from app.learning.scoring.schemas import GroupKey
from app.monitoring.blocks import (
    MICROSECONDS_PER_DAY,
    MICROSECONDS_PER_SECOND,
    SEGMENT_PREFIX,
    Block,
    BlockReader,
    CachedPeriod,
    decode_rows,
)
from app.monitoring.columns import parse_segment_value
from app.monitoring.definition import MAX_SEGMENT_COUNT, MonitorDefinition
from app.monitoring.points import PeriodStatistics, score_rows
from app.request_context import raise_if_cancelled
from app.schemas import FailFastList, Schema
from app.tables.date_buckets import (
    Frequency,
    find_bucket_start,
    find_next_bucket_start,
    load_time_zone,
)
from app.tables.formats import normalize_name
from app.tables.size_limits import check_unpacked_size

# Increment this when a change to the scoring code or to `PeriodStatistics` invalidates the cache.
_CACHE_VERSION = 1
_UNBOUNDED_TIME = 2**62
# The decoded blocks, a period's copy of them, and the temporary arrays of the metrics.
_PEAK_FACTOR = 6
# A point exists as encoded bytes, as Python objects and in the response.
_POINT_MEMORY_FACTOR = 10


def _prepare_bound(value: object) -> object:
    """A query string decodes the unescaped `+` of a UTC offset as a space."""
    if isinstance(value, str) and value.isdecimal() and len(value) <= len("YYYYMMDD"):
        # pydantic would read it as Unix seconds.
        raise ValueError("Expected an ISO 8601 date or time, such as 2027-01-04.")
    if isinstance(value, str) and "T" in value:
        return value.replace(" ", "+")
    return value


Bound = Annotated[datetime | None, BeforeValidator(_prepare_bound)]


class HistoryQuery(Schema):
    frequency: Frequency = "day"
    """The length of a period. A week starts on Monday."""
    time_zone: str | None = None
    """The IANA time zone of the periods, such as `Europe/Paris`. Default: the monitor's."""
    start: Bound = None
    """Only rows at or after this date or time. Without a UTC offset, it is in `time_zone`."""
    end: Bound = None
    """Only rows before this date or time."""
    group_by: FailFastList[str] = Field(default_factory=list, max_length=MAX_SEGMENT_COUNT)
    """Segment columns. Each combination of their values has its own points."""


@dataclass(frozen=True)
class HistoryView:
    """A validated `HistoryQuery`. Times are in microseconds since 1970 UTC."""

    definition: MonitorDefinition
    frequency: Frequency
    time_zone: ZoneInfo
    group_by: list[str]
    start: int
    end: int

    @property
    def cache_key(self) -> str:
        scoring_fields = self.definition.dump_scoring_fields()
        return _compute_digest(
            [_CACHE_VERSION, scoring_fields, self.frequency, self.time_zone.key, self.group_by]
        )


class _Period(NamedTuple):
    start: int
    end: int
    blocks: list[Block]


def resolve_query(
    definition: MonitorDefinition, segment_columns: list[str], query: HistoryQuery
) -> HistoryView:
    time_zone = load_time_zone(query.time_zone or definition.time_zone)
    start = _convert_bound(query.start, time_zone) if query.start else -_UNBOUNDED_TIME
    end = _convert_bound(query.end, time_zone) if query.end else _UNBOUNDED_TIME
    if start >= end:
        raise InvalidInputError(
            "invalid_request",
            f"end ({query.end}) is exclusive, and must be later than start ({query.start}).",
        )
    known_names = [*(definition.segments or []), *segment_columns]
    names_by_key = {normalize_name(name): name for name in known_names}
    group_by = []
    for name in filter(None, query.group_by):
        if normalize_name(name) not in names_by_key:
            raise InvalidInputError(
                "unknown_column",
                f"group_by: the monitor has no segment column {format_values([name])}. "
                f"{suggest_name(name, names_by_key.values())}",
            )
        group_by.append(names_by_key[normalize_name(name)])
    group_by = list(dict.fromkeys(group_by))
    return HistoryView(definition, query.frequency, time_zone, group_by, start, end)


def compute_points(
    reader: BlockReader, view: HistoryView, cache: Mapping[int, CachedPeriod]
) -> tuple[list[PeriodStatistics], dict[int, CachedPeriod]]:
    """Return the points, and the entries to store in `cache`, which is keyed by period start."""
    points: list[PeriodStatistics] = []
    new_entries = {}
    scorer = _PeriodScorer(reader, view)
    for period in _iterate_periods(reader, view):
        raise_if_cancelled()
        is_complete = view.start <= period.start and period.end <= view.end
        signature = _compute_digest(sorted(block.payload_id for block in period.blocks))
        entry = cache.get(period.start) if is_complete else None
        if entry is None or entry.signature != signature:
            entry = CachedPeriod(signature, scorer.score_period(period, len(points)))
            if is_complete:
                new_entries[period.start] = entry
        scorer.reserve_points(len(entry.points))
        points += (
            PeriodStatistics(period.start, period.end, **fields)
            for fields in orjson.loads(entry.points)
        )
        _check_point_count(len(points))
    return points, new_entries


def _iterate_periods(reader: BlockReader, view: HistoryView) -> Iterator[_Period]:
    """Yield, in order, each period within the view's bounds that overlaps a block."""
    blocks_by_day = defaultdict(list)
    for _, block in sorted(reader.blocks.items()):
        if not block.is_unmatched and block.last_time >= view.start and block.first_time < view.end:
            blocks_by_day[block.day].append(block)
    days = sorted(blocks_by_day)
    time = view.start
    while (index := bisect_left(days, time // MICROSECONDS_PER_DAY)) < len(days):
        time = max(time, days[index] * MICROSECONDS_PER_DAY)
        if time >= view.end:
            return
        first = find_bucket_start(time // MICROSECONDS_PER_SECOND, view.frequency, view.time_zone)
        start = _convert_bound(first, view.time_zone)
        time = _convert_bound(find_next_bucket_start(first, view.frequency), view.time_zone)
        blocks = [
            block
            for day in range(start // MICROSECONDS_PER_DAY, time // MICROSECONDS_PER_DAY + 1)
            for block in blocks_by_day.get(day, ())
            if block.first_time < time and block.last_time >= start
        ]
        if blocks:
            yield _Period(start, time, blocks)


class _PeriodScorer:
    """Holds the decoded blocks of one period, which the next period may share."""

    def __init__(self, reader: BlockReader, view: HistoryView) -> None:
        self._reader = reader
        self._view = view
        self._group_columns = [SEGMENT_PREFIX + name for name in view.group_by]
        self._rows_by_payload: dict[str, pl.DataFrame] = {}
        self._row_bytes = self._point_bytes = 0

    def reserve_points(self, encoded_bytes: int) -> None:
        self._point_bytes += _POINT_MEMORY_FACTOR * encoded_bytes
        self._reserve_memory()

    def score_period(self, period: _Period, previous_point_count: int) -> bytes:
        """Return the fields of each group's point, as JSON."""
        rows = self._load_rows(period)
        y_true, y_pred = rows["y_true"].to_numpy(), rows["y_pred"].to_numpy()
        weights = rows["weight"].fill_null(1.0).to_numpy() if "weight" in rows.columns else None
        groups = self._split_groups(rows, previous_point_count) if len(rows) else []
        points = []
        for group, indices in groups:
            raise_if_cancelled()
            # The kernels are compiled for writable arrays, which polars does not return.
            fields = score_rows(
                self._view.definition,
                np.array(y_true[indices]),
                np.array(y_pred[indices]),
                None if weights is None else np.array(weights[indices]),
            )
            points.append({"group": group} | fields)
        return orjson.dumps(points, option=orjson.OPT_SERIALIZE_NUMPY)

    def _reserve_memory(self) -> None:
        check_unpacked_size(
            self._row_bytes + self._point_bytes,
            "Use another `frequency`, or select fewer rows with `start` and `end`",
            peak_bytes=_PEAK_FACTOR * self._row_bytes + self._point_bytes,
        )

    def _load_rows(self, period: _Period) -> pl.DataFrame:
        definition = self._view.definition
        value_count = 2 + definition.output_count + definition.label_count
        value_count += 3 * len(self._group_columns)
        self._row_bytes = 8 * value_count * sum(block.row_count for block in period.blocks)
        self._reserve_memory()

        column_names = {"time", "y_true", "y_pred", "weight", *self._group_columns}
        previous, self._rows_by_payload = self._rows_by_payload, {}
        bounds = [max(period.start, self._view.start), min(period.end, self._view.end)]
        slices = []
        for block in period.blocks:
            rows = previous.pop(block.payload_id, None)
            if rows is None:
                rows = decode_rows(self._reader.read_payload(block.payload_id), column_names)
            if block.last_time >= period.end:
                self._rows_by_payload[block.payload_id] = rows
            first, end = rows["time"].to_numpy().searchsorted(bounds).tolist()
            slices.append(rows.slice(first, end - first))
        return pl.concat(slices, how="diagonal")

    def _split_groups(
        self, rows: pl.DataFrame, previous_point_count: int
    ) -> list[tuple[GroupKey, Any]]:
        """Return the key and the row indices of each group: numbers, then text, then null."""
        if not self._group_columns:
            return [(None, slice(None))]
        missing_values = pl.repeat(None, len(rows), dtype=pl.String, eager=True)
        keys = {name: rows.get_column(name, default=missing_values) for name in self._group_columns}
        groups = pl.DataFrame(keys).with_row_index().group_by(self._group_columns).agg("index")
        _check_point_count(previous_point_count + len(groups))
        values = [list(map(parse_segment_value, row)) for row in groups.drop("index").iter_rows()]
        order = sorted(
            range(len(groups)),
            key=lambda index: [
                (value is None, isinstance(value, str), value or 0, isinstance(value, bool))
                for value in values[index]
            ],
        )
        names, indices = self._view.group_by, groups["index"]
        return [
            (
                dict(zip(names, values[index], strict=True)) if names[1:] else values[index][0],
                indices[index].to_numpy(),
            )
            for index in order
        ]


def _convert_bound(time: datetime, time_zone: ZoneInfo) -> int:
    zoned_time = time if time.tzinfo else time.replace(tzinfo=time_zone)
    return round(zoned_time.timestamp() * MICROSECONDS_PER_SECOND)


def _compute_digest(value: object) -> str:
    return hashlib.blake2b(orjson.dumps(value), digest_size=16).hexdigest()


def _check_point_count(point_count: int) -> None:
    if point_count > (max_count := get_settings().max_groups):
        raise LimitExceededError(
            "too_many_groups",
            f"The history has more than {max_count:,} points (TALWEG_MAX_GROUPS). Use a longer "
            "`frequency` or a `group_by` with fewer values, or set `start` and `end`.",
        )
