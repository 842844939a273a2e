"""Add memory admission, the boot id of workers, storage markers and curve summaries.

The backfill calls the application's `write_summaries`. tests/store/test_migrations.py pins the rows
that it writes here; before changing them, copy the current function into this file.
"""

import sqlalchemy as sa
from alembic import op

from app.store.curve_storage import write_summaries

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("memory_bytes", sa.BigInteger))
    op.add_column("jobs", sa.Column("memory_pool", sa.Text))
    op.add_column(
        "jobs",
        sa.Column("waiting_for_memory", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    op.create_index("jobs_by_memory_wait", "jobs", ["waiting_for_memory", "status"])
    op.add_column("workers", sa.Column("boot_id", sa.Text))
    op.create_table(
        "curve_summaries",
        sa.Column(
            "job_id", sa.Text, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("level", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("page", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("names", sa.Text, nullable=False),
        sa.Column("points", sa.LargeBinary, nullable=False),
    )
    op.create_table("storage_markers", sa.Column("key", sa.Text, primary_key=True))
    connection = op.get_bind()
    for job_id, last_epoch in connection.execute(sa.text("SELECT id, last_epoch FROM jobs")).all():
        write_summaries(connection, job_id, 0, last_epoch)
