"""A POST can make a model, which then has no dataset and no device, and may not know its options and seed."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"
NO_STRUCTURE = '{"groups": [], "time": null}'


def upgrade() -> None:
    # SQLite changes a column by making its table anew, which it refuses while aliases point into that table.
    aliases = sa.table("aliases", sa.column("name"), sa.column("alias"), sa.column("model"))
    kept = [dict(row) for row in op.get_bind().execute(aliases.select()).mappings()]
    op.execute(aliases.delete())
    with op.batch_alter_table("models") as models:
        for name in ("dataset", "device", "options", "seed"):
            models.alter_column(name, nullable=True)
        models.add_column(sa.Column("idempotency_key", sa.String))
        models.add_column(sa.Column("fingerprint", sa.String))
        models.add_column(sa.Column("structure", sa.JSON, nullable=False, server_default=NO_STRUCTURE))
        models.add_column(sa.Column("rules", sa.JSON, nullable=False, server_default="[]"))
    op.create_index("ix_models_idempotency_key", "models", ["idempotency_key"], unique=True)
    op.bulk_insert(aliases, kept)
