"""Processes, files, datasets, jobs, models, names and aliases."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _optional(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name, kind in kinds.items()]


def _record() -> list[sa.Column[Any]]:
    return [
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("created_at", sa.DateTime, nullable=False, index=True),
        *_required(warnings=sa.JSON),
    ]


def _posted() -> list[sa.Column[Any]]:
    return [
        *_record(),
        sa.Column("idempotency_key", sa.String, unique=True, index=True),
        sa.Column("fingerprint", sa.String),
        sa.Column("expires_at", sa.DateTime, index=True),
    ]


def upgrade() -> None:
    op.create_table(
        "processes", sa.Column("id", sa.String, primary_key=True), *_required(role=sa.String, beats=sa.BigInteger)
    )
    op.create_table(
        "files",
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("state", sa.String, nullable=False, index=True),
        *_required(writer=sa.String, size_bytes=sa.BigInteger, sha256=sa.String),
    )
    op.create_table(
        "datasets",
        *_posted(),
        sa.Column("name", sa.String, index=True),
        *_required(row_count=sa.Integer, columns=sa.JSON, read_as=sa.JSON, file=sa.String),
    )
    op.create_table(
        "jobs",
        *_posted(),
        sa.Column("status", sa.String, nullable=False, index=True),
        *_required(kind=sa.String, dataset=sa.String, request=sa.JSON, progress=sa.Double, crashes=sa.Integer),
        *_optional(needs_model=sa.String, worker=sa.String, model=sa.String, error=sa.String),
        *_optional(file=sa.String, media_type=sa.String),
        *_optional(timeout=sa.Double, expires_in=sa.Double, started_at=sa.DateTime, finished_at=sa.DateTime),
    )
    op.create_table(
        "models",
        *_record(),
        *_optional(name=sa.String, version=sa.Integer),
        *_required(dataset=sa.String, method=sa.String, options=sa.JSON, seed=sa.BigInteger, device=sa.String),
        *_required(size_bytes=sa.BigInteger, columns=sa.JSON, file=sa.String),
        sa.UniqueConstraint("name", "version", name="one_model_a_version"),
    )
    op.create_table("model_names", sa.Column("name", sa.String, primary_key=True), *_required(last_version=sa.Integer))
    op.create_table(
        "aliases",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("alias", sa.String, primary_key=True),
        sa.Column("model", sa.String, sa.ForeignKey("models.id"), nullable=False, index=True),
    )
