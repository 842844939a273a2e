"""The status of a comparison."""

import pytest

from app.services.comparisons import aggregate_statuses


@pytest.mark.parametrize(
    ("job_statuses", "expected_status"),
    [
        ({"queued"}, "queued"),
        ({"queued", "succeeded"}, "running"),
        ({"running", "cancelled"}, "running"),
        ({"cancelled", "succeeded", "failed"}, "cancelled"),
        ({"failed"}, "failed"),
        ({"failed", "succeeded"}, "succeeded"),
        (set(), "succeeded"),
    ],
)
def test_comparison_status_aggregates_job_statuses(job_statuses, expected_status):
    assert aggregate_statuses(job_statuses) == expected_status
