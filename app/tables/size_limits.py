"""Checks of table and job sizes against the configured limits."""

from app.config import get_settings
from app.exceptions import LimitExceededError
from app.request_context import raise_if_cancelled, reserve_memory

# While a table is read, memory holds its raw cells, its typed columns and temporary arrays.
_DEFAULT_PEAK_FACTOR = 3


def check_column_count(column_count: int) -> None:
    max_columns = get_settings().max_columns
    if column_count > max_columns:
        raise LimitExceededError(
            "too_many_columns",
            f"The table has {column_count:,} columns, and the limit is {max_columns:,}. "
            "Send fewer columns, or raise TALWEG_MAX_COLUMNS.",
        )


def check_unpacked_size(
    size_bytes: int, remedy: str = "Send fewer rows", *, peak_bytes: int | None = None
) -> None:
    """Raise if `size_bytes` exceeds the limit. Otherwise reserve `peak_bytes` for the request."""
    max_bytes = get_settings().max_unpacked_bytes
    if size_bytes > max_bytes:
        raise LimitExceededError(
            "too_large_unpacked",
            f"The table's unpacked size exceeds the limit of {max_bytes:,} bytes. "
            f"{remedy}, or raise TALWEG_MAX_UNPACKED_BYTES.",
        )
    raise_if_cancelled()
    reserve_memory(_DEFAULT_PEAK_FACTOR * size_bytes if peak_bytes is None else peak_bytes)


def check_job_bytes(estimated_bytes: int) -> None:
    max_bytes = get_settings().max_job_bytes
    if estimated_bytes > max_bytes:
        raise LimitExceededError(
            "job_too_large",
            f"The job needs about {estimated_bytes / 1e6:,.0f} MB, and the limit is "
            f"{max_bytes / 1e6:,.0f} MB. Use fewer rows, columns or units, or raise "
            "TALWEG_MAX_JOB_BYTES.",
        )
