"""Add the change log of aliases, with an entry for each model that an alias has on record.

Earlier schemas stored neither the action nor the key, and only the time of the latest change.
"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("aliases", sa.Column("changes", sa.JSON, nullable=False, server_default="[]"))
    aliases = sa.table(
        "aliases",
        sa.column("name", sa.Text),
        sa.column("model_id", sa.Text),
        sa.column("updated_at", sa.Double),
        sa.column("history", sa.JSON),
        sa.column("changes", sa.JSON),
    )
    connection = op.get_bind()
    for alias in connection.execute(sa.select(aliases)).all():
        changes = [{"model_id": model_id} for model_id in alias.history]
        changes.append({"model_id": alias.model_id, "changed_at": alias.updated_at})
        connection.execute(sa.update(aliases).filter_by(name=alias.name).values(changes=changes))
