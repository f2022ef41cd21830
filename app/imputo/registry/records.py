"""The registry's tables. A change here needs a migration."""

import uuid
from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, ForeignKey, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

UNFINISHED = ("queued", "running")


def new_id() -> str:
    return uuid.uuid4().hex


def now() -> datetime:
    """UTC, without the zone, which SQLite would not keep."""
    return datetime.now(UTC).replace(tzinfo=None)


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {dict[str, Any]: JSON, list[dict[str, Any]]: JSON}


class Record(Base):
    __abstract__ = True

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)


class Dataset(Record):
    __tablename__ = "datasets"

    name: Mapped[str | None] = mapped_column(index=True)
    row_count: Mapped[int]
    columns: Mapped[list[dict[str, Any]]]
    read_as: Mapped[dict[str, Any]]
    warnings: Mapped[list[dict[str, Any]]]


class Training(Record):
    """What was asked for. The dataset is no foreign key, since jobs and models outlive it."""

    __abstract__ = True

    dataset: Mapped[str]
    name: Mapped[str | None]
    method: Mapped[str]
    options: Mapped[dict[str, Any]]
    seed: Mapped[int] = mapped_column(BigInteger)


class Job(Training):
    __tablename__ = "jobs"

    kind: Mapped[str]
    columns: Mapped[dict[str, Any]]
    status: Mapped[str] = mapped_column(default="queued", index=True)
    progress: Mapped[float] = mapped_column(default=0.0)
    attempts: Mapped[int] = mapped_column(default=0)
    model: Mapped[str | None]
    error: Mapped[str | None]
    finished_at: Mapped[datetime | None]


class Model(Training):
    __tablename__ = "models"
    __table_args__ = (UniqueConstraint("name", "version", name="one_model_a_version"),)

    version: Mapped[int | None]
    device: Mapped[str]
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    columns: Mapped[list[dict[str, Any]]]
    warnings: Mapped[list[dict[str, Any]]]
    alias_records: Mapped[list["Alias"]] = relationship(lazy="selectin", order_by="Alias.alias", viewonly=True)

    @property
    def aliases(self) -> list[str]:
        return [record.alias for record in self.alias_records]


class ModelName(Base):
    """Outlives its models, so that a version number never comes to mean another model."""

    __tablename__ = "model_names"

    name: Mapped[str] = mapped_column(primary_key=True)
    last_version: Mapped[int]


class Alias(Base):
    __tablename__ = "aliases"

    name: Mapped[str] = mapped_column(primary_key=True)
    alias: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(ForeignKey("models.id"), index=True)
