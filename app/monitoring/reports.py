"""The response to a batch of predictions or labels."""

from app.formatting import format_count
from app.monitoring.merge import MergeCounts
from app.schemas import Note, Schema


class IngestReport(Schema):
    stored: int
    """The number of distinct ids that were stored."""
    replaced: int
    """Of `stored`, those that replaced an earlier prediction, or an earlier label."""
    unmatched: int
    """Of `stored`, the labels whose prediction has not arrived. They join it when it does."""
    skipped: int
    """The number of rows that were not stored. `warnings` gives the reasons."""
    warnings: list[Note]


def build_ingest_report(
    row_count: int, valid_count: int, distinct_count: int, counts: MergeCounts
) -> IngestReport:
    """`valid_count` excludes the rows without a label from the `row_count` of a batch of labels."""
    warnings = [
        Note(code=code, detail=template.format(format_count(count, "row")))
        for code, count, template in (
            ("missing_labels", row_count - valid_count, "Skipped {} without y_true."),
            (
                "duplicate_ids",
                valid_count - distinct_count,
                "Skipped {} whose id occurs again later in the request. If they are different "
                "predictions, give each its own id.",
            ),
            (
                "expired_rows",
                counts.expired_count,
                "Skipped {} whose time is older than the monitor's retention_days.",
            ),
            (
                "unmatched_labels",
                counts.unmatched_count,
                "No prediction has the id of {} yet. Such a label is stored, and counts when its "
                "prediction arrives.",
            ),
        )
        if count
    ]
    stored_count = distinct_count - counts.expired_count
    return IngestReport(
        stored=stored_count,
        replaced=counts.replaced_count,
        unmatched=counts.unmatched_count,
        skipped=row_count - stored_count,
        warnings=warnings,
    )
