"""The SQL schema. A change here needs a migration in `migrations/versions`.

Timestamps are Unix seconds on the database's clock.
"""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.expression import FunctionElement


class Now(FunctionElement[float]):
    """The Unix time on the database's clock, which is the same for all machines."""

    type = Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _compile_now_for_sqlite(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(Now, "postgresql")
def _compile_now_for_postgresql(*_: Any, **__: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


NOW = Now()
_JSON = JSON(none_as_null=True)
metadata = MetaData()


def _create_job_id_column() -> Column[str]:
    return Column("job_id", Text, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


datasets = Table(
    "datasets",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", _JSON),
    # An inline dataset was posted in a job request. It is deleted with the last job that uses it.
    Column("inline", Boolean, nullable=False),
    Column("created_at", Double, nullable=False, default=NOW),
    Column("profile", _JSON),
    Index("datasets_by_kind", "inline", "id"),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("status", Text, nullable=False),
    Column("dataset_id", Text, nullable=False),
    Column("comparison_id", Text),
    # Incremented by every change that is visible to a client.
    Column("revision", Integer, nullable=False, default=0),
    # The fencing token, incremented by every claim.
    Column("attempt", Integer, nullable=False, default=0),
    Column("worker_id", Text),
    Column("lease_until", Double),
    Column("cancel_requested", Boolean, nullable=False, default=False),
    # The number of attempts that lost their worker since the latest checkpoint.
    Column("crashes", Integer, nullable=False, default=0),
    # The blob key of the latest checkpoint.
    Column("checkpoint", Text),
    # The last epoch of the stored curve.
    Column("last_epoch", Integer, nullable=False, default=0),
    # When the job's message was last published, and how often it was resent since being queued.
    Column("sent_at", Double, nullable=False, default=NOW),
    Column("resends", Integer, nullable=False, default=0),
    Column("created_at", Double, nullable=False, default=NOW),
    # The sort key of the queue.
    Column("queued_at", Double, nullable=False, default=NOW),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("progress", _JSON),
    # Why the job cannot proceed, such as a full disk or insufficient memory.
    Column("obstacle", _JSON, key="blocked_reason"),
    Column("warnings", _JSON, nullable=False),
    Column("error", _JSON),
    Column("diagnosis", _JSON),
    Column("result", _JSON),
    # The estimated peak memory. NULL for a job that was queued under schema 0001.
    Column("memory_bytes", BigInteger),
    # The memory budget that the latest attempt counts against.
    Column("memory_pool", Text),
    Column("waiting_for_memory", Boolean, nullable=False, server_default=false()),
    Index("jobs_by_memory_wait", "waiting_for_memory", "status"),
    Index("jobs_by_status", "status", "id"),
    Index("jobs_by_turn", "status", "queued_at", "id"),
    Index("jobs_by_cancel", "cancel_requested", "status"),
    Index("jobs_by_dataset", "dataset_id", "id"),
    Index("jobs_by_dataset_and_status", "dataset_id", "status", "id"),
    Index("jobs_by_comparison", "comparison_id", "id"),
    Index("jobs_by_comparison_and_status", "comparison_id", "status", "id"),
)

# Separate from `jobs`, whose rows are rewritten ten times a second: a spec may contain weights.
specs = Table("specs", metadata, _create_job_id_column(), Column("spec", _JSON, nullable=False))

# The datasets and models that a job reads.
uses = Table(
    "uses",
    metadata,
    _create_job_id_column(),
    Column("source_id", Text, primary_key=True),
    Index("uses_by_source", "source_id"),
)

# Every point of a training curve. `app.store.curve_storage` describes this table and the next.
chunks = Table(
    "chunks",
    metadata,
    _create_job_id_column(),
    Column("first_epoch", Integer, primary_key=True, autoincrement=False),
    # Comma-separated column names, and the values as row-major, little-endian float64.
    Column("names", Text, nullable=False),
    Column("points", LargeBinary, nullable=False),
)

curve_summaries = Table(
    "curve_summaries",
    metadata,
    _create_job_id_column(),
    Column("level", Integer, primary_key=True, autoincrement=False),
    Column("page", Integer, primary_key=True, autoincrement=False),
    # Encoded as in `chunks`, with `epoch` as the first column.
    Column("names", Text, nullable=False),
    Column("points", LargeBinary, nullable=False),
)

comparisons = Table(
    "comparisons",
    metadata,
    Column("id", Text, primary_key=True),
    Column("created_at", Double, nullable=False, default=NOW),
    Column("job_ids", _JSON, nullable=False),
    Column("request", _JSON, nullable=False),
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("key", Text, primary_key=True),
    Column("fingerprint", Text, nullable=False),
    Column("created_id", Text, nullable=False),
    Index("idempotency_keys_by_created", "created_id"),
)

models = Table(
    "models",
    metadata,
    Column("id", Text, primary_key=True),
    Column("job_id", Text),
    Column("created_at", Double, nullable=False, default=NOW),
    Column("card", _JSON, nullable=False),
)

aliases = Table(
    "aliases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("model_id", Text, ForeignKey("models.id"), nullable=False),
    Column("updated_at", Double, nullable=False, default=NOW, onupdate=NOW),
    # The ids of the alias's previous models, oldest first.
    Column("history", _JSON, nullable=False),
    # Every change, oldest first. Unlike `history`, a rollback appends to it.
    Column("changes", _JSON, nullable=False, server_default="[]"),
    Index("aliases_by_model", "model_id"),
)

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("host", Text, nullable=False),
    # Equal for processes in the same PID namespace.
    Column("machine", Text, nullable=False),
    # Equal for processes that share a kernel, and so its CPUs, even in different containers.
    Column("boot_id", Text),
    Column("pid", Integer, nullable=False),
    Column("started_at", Double, nullable=False, default=NOW),
    Column("seen_at", Double, nullable=False, default=NOW),
    Column("alive_until", Double, nullable=False),
)

storage_markers = Table("storage_markers", metadata, Column("key", Text, primary_key=True))

# Blobs that no row refers to: either being written, or scheduled for deletion at `delete_at`.
loose_blobs = Table(
    "loose_blobs",
    metadata,
    Column("key", Text, primary_key=True),
    Column("delete_at", Double, nullable=False),
)


def _create_monitor_id_column(is_key: bool = True) -> Column[str]:
    foreign_key = ForeignKey("monitors.id", ondelete="CASCADE")
    return Column("monitor_id", Text, foreign_key, primary_key=is_key, nullable=False)


monitors = Table(
    "monitors",
    metadata,
    Column("id", Text, primary_key=True),
    # NULL from the monitor's deletion until its rows are purged.
    Column("name", Text),
    Column("definition", _JSON, nullable=False),
    Column("segment_columns", _JSON, nullable=False),
    Column("created_at", Double, nullable=False, default=NOW),
    Column("updated_at", Double, nullable=False, default=NOW),
    Column("next_block_number", BigInteger, nullable=False, default=0),
    # The fencing token of the only writer of the monitor's blocks, payloads and index pages.
    Column("lease_token", Text),
    Column("lease_until", Double, nullable=False, default=0),
    # A copy of the definition's `feed.alias`, which every prediction by an alias looks up.
    Column("feed_alias", Text),
    # Incremented by each write. The alert columns are a cache, computed at `alert_revision`.
    Column("revision", BigInteger, nullable=False, server_default="0"),
    Column("alert_revision", BigInteger),
    Column("alert_status", Text),
    Column("active_alert_count", Integer, nullable=False, server_default="0"),
    Index("monitors_by_name", "name", unique=True),
    Index("monitors_by_feed_alias", "feed_alias"),
)

# `app.monitoring.blocks` describes this table and the next. Their times are in microseconds.
monitor_blocks = Table(
    "monitor_blocks",
    metadata,
    _create_monitor_id_column(),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("payload_id", Text, nullable=False),
    Column("is_unmatched", Boolean, nullable=False),
    Column("first_time", BigInteger, nullable=False),
    Column("last_time", BigInteger, nullable=False),
    Column("row_count", Integer, nullable=False),
    Column("labelled_count", Integer, nullable=False),
)

monitor_payloads = Table(
    "monitor_payloads",
    metadata,
    Column("id", Text, primary_key=True),
    _create_monitor_id_column(is_key=False),
    Column("content", LargeBinary, nullable=False),
    Index("monitor_payloads_by_monitor", "monitor_id", "id"),
)

# See `app.monitoring.id_index`.
monitor_index_pages = Table(
    "monitor_index_pages",
    metadata,
    _create_monitor_id_column(),
    Column("bucket", Integer, primary_key=True, autoincrement=False),
    Column("write_id", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

# A cache of each period's points, as JSON. `view` is a digest of the options of a history.
monitor_points = Table(
    "monitor_points",
    metadata,
    _create_monitor_id_column(),
    Column("view", Text, primary_key=True),
    Column("start", BigInteger, primary_key=True, autoincrement=False),
    Column("created_at", Double, nullable=False, default=NOW),
    Column("signature", Text, nullable=False),
    Column("points", LargeBinary, nullable=False),
)
