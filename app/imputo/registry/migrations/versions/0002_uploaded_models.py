"""A POST can make a model, which then has no dataset and no device, and may not know its options and seed.

A model also has a structure, rules and an expiry, and a job its changes and counts of gaps. Browsers can sign in.
A job can run in parts, which have files, and DBOS keeps track of its workers.
"""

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
        models.add_column(sa.Column("expires_at", sa.DateTime))
    op.create_index("ix_models_expires_at", "models", ["expires_at"])
    op.create_index("ix_models_idempotency_key", "models", ["idempotency_key"], unique=True)
    op.bulk_insert(aliases, kept)
    op.add_column("jobs", sa.Column("changes_file", sa.String))
    op.add_column("jobs", sa.Column("gaps", sa.JSON))
    op.add_column("jobs", sa.Column("least_certain", sa.JSON))
    for name in ("finished_share", "worked_seconds"):
        op.add_column("jobs", sa.Column(name, sa.Double, nullable=False, server_default="0"))
    op.drop_column("jobs", "worker")
    op.drop_column("jobs", "crashes")
    op.add_column("files", sa.Column("job", sa.String))
    op.create_index("ix_files_job", "files", ["job"])
    op.create_table(
        "sign_ins", sa.Column("id", sa.String, primary_key=True), sa.Column("expires_at", sa.DateTime, nullable=False)
    )
