"""The registry's tables. A change here needs a migration."""

import uuid
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar, Literal, get_args

from sqlalchemy import JSON, BigInteger, ForeignKey, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
STATUSES = get_args(Status)
UNFINISHED = ("queued", "running")
FILE_COLUMNS = ("file", "changes_file")  # those of any table that hold a stored file's key


def new_id() -> str:
    return uuid.uuid4().hex


def now() -> datetime:
    """UTC, without the zone, which SQLite would not keep."""
    return datetime.now(UTC).replace(tzinfo=None)


def after(seconds: float | None) -> datetime | None:
    return None if seconds is None else now() + timedelta(seconds=seconds)


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {dict[str, Any]: JSON, list[dict[str, Any]]: JSON}


class Process(Base):
    """A running API process or worker. Others watch its beats on their own clocks, so clocks need not agree."""

    __tablename__ = "processes"

    id: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[str]
    beats: Mapped[int] = mapped_column(BigInteger, default=0)


class SignIn(Base):
    """A browser that gave a key. The id is a keyed digest of its cookie, so the registry cannot sign anyone in."""

    __tablename__ = "sign_ins"

    id: Mapped[str] = mapped_column(primary_key=True)
    expires_at: Mapped[datetime]


class File(Base):
    """Written before its file and deleted after it, so that no crash leaves a file that nobody knows of."""

    __tablename__ = "files"

    key: Mapped[str] = mapped_column(primary_key=True)
    state: Mapped[str] = mapped_column(index=True)  # writing, kept or discarded
    writer: Mapped[str]
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    sha256: Mapped[str]
    job: Mapped[str | None] = mapped_column(index=True)  # of a part's file, which lasts until that job ends


class Record(Base):
    __abstract__ = True

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)
    warnings: Mapped[list[dict[str, Any]]] = mapped_column(default=list)


class Posted(Record):
    """What a POST creates."""

    __abstract__ = True

    idempotency_key: Mapped[str | None] = mapped_column(unique=True, index=True)
    fingerprint: Mapped[str | None]
    expires_at: Mapped[datetime | None] = mapped_column(index=True)


class Dataset(Posted):
    __tablename__ = "datasets"

    name: Mapped[str | None] = mapped_column(index=True)
    row_count: Mapped[int]
    columns: Mapped[list[dict[str, Any]]]
    read_as: Mapped[dict[str, Any]]
    file: Mapped[str]


class Job(Posted):
    """The dataset and the models are no foreign keys, since a job's record outlives them."""

    __tablename__ = "jobs"

    kind: Mapped[str]
    dataset: Mapped[str]
    needs_model: Mapped[str | None]
    request: Mapped[dict[str, Any]]
    timeout: Mapped[float | None]
    expires_in: Mapped[float | None]
    status: Mapped[str] = mapped_column(default="queued", index=True)
    progress: Mapped[float] = mapped_column(default=0.0)
    finished_share: Mapped[float] = mapped_column(default=0.0)  # the progress that its finished parts stand for
    worked_seconds: Mapped[float] = mapped_column(default=0.0)  # and the time that they took together
    model: Mapped[str | None]
    file: Mapped[str | None]  # the result, unless that is a model
    changes_file: Mapped[str | None]  # It lasts as long as the result.
    media_type: Mapped[str | None]
    gaps: Mapped[list[dict[str, Any]] | None]  # An impute job counts each column's, and those that it filled.
    least_certain: Mapped[list[dict[str, Any]] | None] = mapped_column(deferred=True)  # its rows, with their fills
    error: Mapped[str | None]
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    @property
    def method(self) -> str | None:
        return self.request.get("method")

    @property
    def name(self) -> str | None:
        return self.request.get("name")

    @property
    def seed(self) -> int | None:
        return self.request.get("seed")


class Model(Posted):
    """An uploaded model has no dataset and no device. It has options and a seed if its file does."""

    __tablename__ = "models"
    __table_args__ = (UniqueConstraint("name", "version", name="one_model_a_version"),)

    name: Mapped[str | None]
    version: Mapped[int | None]
    dataset: Mapped[str | None]
    method: Mapped[str]
    options: Mapped[dict[str, Any] | None]
    seed: Mapped[int | None] = mapped_column(BigInteger)
    device: Mapped[str | None]
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    columns: Mapped[list[dict[str, Any]]]
    structure: Mapped[dict[str, Any]] = mapped_column(default={"groups": [], "time": None})
    rules: Mapped[list[dict[str, Any]]] = mapped_column(default=[])
    file: Mapped[str]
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
