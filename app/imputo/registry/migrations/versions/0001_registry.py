"""Datasets, jobs, models, names and aliases."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _record() -> list[sa.Column[Any]]:
    return [
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("created_at", sa.DateTime, nullable=False, index=True),
    ]


def _training() -> list[sa.Column[Any]]:
    asked = _required(dataset=sa.String, method=sa.String, options=sa.JSON, seed=sa.BigInteger, columns=sa.JSON)
    return [*_record(), sa.Column("name", sa.String), *asked]


def upgrade() -> None:
    op.create_table(
        "datasets",
        *_record(),
        sa.Column("name", sa.String, index=True),
        *_required(row_count=sa.Integer, columns=sa.JSON, read_as=sa.JSON, warnings=sa.JSON),
    )
    op.create_table(
        "jobs",
        *_training(),
        *_required(kind=sa.String, progress=sa.Double, attempts=sa.Integer),
        sa.Column("status", sa.String, nullable=False, index=True),
        sa.Column("model", sa.String),
        sa.Column("error", sa.String),
        sa.Column("finished_at", sa.DateTime),
    )
    op.create_table(
        "models",
        *_training(),
        *_required(device=sa.String, size_bytes=sa.BigInteger, warnings=sa.JSON),
        sa.Column("version", sa.Integer),
        sa.UniqueConstraint("name", "version", name="one_model_a_version"),
    )
    op.create_table("model_names", sa.Column("name", sa.String, primary_key=True), *_required(last_version=sa.Integer))
    op.create_table(
        "aliases",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("alias", sa.String, primary_key=True),
        sa.Column("model", sa.String, sa.ForeignKey("models.id"), nullable=False, index=True),
    )
