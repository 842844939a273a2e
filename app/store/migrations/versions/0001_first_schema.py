"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "datasets",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.JSON),
        sa.Column("inline", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("profile", sa.JSON),
        sa.Index("datasets_by_kind", "inline", "id"),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("dataset_id", sa.Text, nullable=False),
        sa.Column("comparison_id", sa.Text),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("worker_id", sa.Text),
        sa.Column("lease_until", sa.Double),
        sa.Column("cancel_requested", sa.Boolean, nullable=False),
        sa.Column("crashes", sa.Integer, nullable=False),
        sa.Column("checkpoint", sa.Text),
        sa.Column("last_epoch", sa.Integer, nullable=False),
        sa.Column("sent_at", sa.Double, nullable=False),
        sa.Column("resends", sa.Integer, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("queued_at", sa.Double, nullable=False),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.Column("progress", sa.JSON),
        sa.Column("obstacle", sa.JSON),
        sa.Column("warnings", sa.JSON, nullable=False),
        sa.Column("error", sa.JSON),
        sa.Column("diagnosis", sa.JSON),
        sa.Column("result", sa.JSON),
        sa.Index("jobs_by_cancel", "cancel_requested", "status"),
        sa.Index("jobs_by_comparison", "comparison_id", "id"),
        sa.Index("jobs_by_comparison_and_status", "comparison_id", "status", "id"),
        sa.Index("jobs_by_dataset", "dataset_id", "id"),
        sa.Index("jobs_by_dataset_and_status", "dataset_id", "status", "id"),
        sa.Index("jobs_by_status", "status", "id"),
        sa.Index("jobs_by_turn", "status", "queued_at", "id"),
    )
    op.create_table(
        "specs",
        sa.Column(
            "job_id", sa.Text, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("spec", sa.JSON, nullable=False),
    )
    op.create_table(
        "uses",
        sa.Column(
            "job_id", sa.Text, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("source_id", sa.Text, primary_key=True),
        sa.Index("uses_by_source", "source_id"),
    )
    op.create_table(
        "chunks",
        sa.Column(
            "job_id", sa.Text, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("first_epoch", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("names", sa.Text, nullable=False),
        sa.Column("points", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "comparisons",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("job_ids", sa.JSON, nullable=False),
        sa.Column("request", sa.JSON, nullable=False),
    )
    op.create_table(
        "idempotency_keys",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("created_id", sa.Text, nullable=False),
        sa.Index("idempotency_keys_by_created", "created_id"),
    )
    op.create_table(
        "models",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("job_id", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("card", sa.JSON, nullable=False),
    )
    op.create_table(
        "aliases",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("model_id", sa.Text, sa.ForeignKey("models.id"), nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.Column("history", sa.JSON, nullable=False),
        sa.Index("aliases_by_model", "model_id"),
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("host", sa.Text, nullable=False),
        sa.Column("machine", sa.Text, nullable=False),
        sa.Column("pid", sa.Integer, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("seen_at", sa.Double, nullable=False),
        sa.Column("alive_until", sa.Double, nullable=False),
    )
    op.create_table(
        "loose_blobs",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("delete_at", sa.Double, nullable=False),
    )
