"""Add the tables of monitors."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def _create_monitor_id_column(is_key: bool = True) -> sa.Column[str]:
    foreign_key = sa.ForeignKey("monitors.id", ondelete="CASCADE")
    return sa.Column("monitor_id", sa.Text, foreign_key, primary_key=is_key, nullable=False)


def upgrade() -> None:
    op.create_table(
        "monitors",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text),
        sa.Column("definition", sa.JSON, nullable=False),
        sa.Column("segment_columns", sa.JSON, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.Column("next_block_number", sa.BigInteger, nullable=False),
        sa.Column("lease_token", sa.Text),
        sa.Column("lease_until", sa.Double, nullable=False),
    )
    op.create_index("monitors_by_name", "monitors", ["name"], unique=True)
    op.create_table(
        "monitor_blocks",
        _create_monitor_id_column(),
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("payload_id", sa.Text, nullable=False),
        sa.Column("is_unmatched", sa.Boolean, nullable=False),
        sa.Column("first_time", sa.BigInteger, nullable=False),
        sa.Column("last_time", sa.BigInteger, nullable=False),
        sa.Column("row_count", sa.Integer, nullable=False),
        sa.Column("labelled_count", sa.Integer, nullable=False),
    )
    op.create_table(
        "monitor_payloads",
        sa.Column("id", sa.Text, primary_key=True),
        _create_monitor_id_column(is_key=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_index("monitor_payloads_by_monitor", "monitor_payloads", ["monitor_id", "id"])
    op.create_table(
        "monitor_index_pages",
        _create_monitor_id_column(),
        sa.Column("bucket", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("write_id", sa.Text, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "monitor_points",
        _create_monitor_id_column(),
        sa.Column("view", sa.Text, primary_key=True),
        sa.Column("start", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("signature", sa.Text, nullable=False),
        sa.Column("points", sa.LargeBinary, nullable=False),
    )
