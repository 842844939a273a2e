"""Add the alias that feeds a monitor, and the cache of its alert status."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for column in (
        sa.Column("feed_alias", sa.Text),
        sa.Column("revision", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("alert_revision", sa.BigInteger),
        sa.Column("alert_status", sa.Text),
        sa.Column("active_alert_count", sa.Integer, nullable=False, server_default="0"),
    ):
        op.add_column("monitors", column)
    op.create_index("monitors_by_feed_alias", "monitors", ["feed_alias"])
