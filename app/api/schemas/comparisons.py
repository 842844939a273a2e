"""Comparison responses."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from app.learning.schemas.comparison import Leaderboard
from app.schemas import ResponseDict
from app.services.comparisons import ComparisonOverview, RankedComparison
from app.services.jobs import JobStatus


class ComparisonSummary(ResponseDict):
    id: str
    status: Annotated[
        JobStatus,
        Field(description="`succeeded` once all its jobs have ended, even if some have diverged."),
    ]
    created_at: datetime
    jobs: list[str]
    vary: dict[str, list[object]]


class Comparison(ComparisonSummary):
    leaderboard: Leaderboard


def build_comparison_summary(comparison: ComparisonOverview) -> ComparisonSummary:
    return {
        "id": comparison.id,
        "status": comparison.status,
        "created_at": comparison.created_at,
        "jobs": comparison.job_ids,
        "vary": comparison.vary,
    }


def build_comparison(comparison: RankedComparison) -> Comparison:
    return {**build_comparison_summary(comparison.overview), "leaderboard": comparison.leaderboard}
