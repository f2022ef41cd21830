"""What the routers share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Any, Generic, TypeVar

import torch
from anyio import CapacityLimiter, to_thread
from fastapi import Depends, Request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from sqlalchemy import ColumnElement, func, select

from imputo.api.waiting import JobWatcher
from imputo.errors import InvalidInputError, quoted
from imputo.jobs.queue import JobQueue
from imputo.registry.cache import ModelCache
from imputo.registry.records import Record
from imputo.registry.store import Store

T = TypeVar("T")
LARGE_REQUEST_BYTES = 100_000

Moment = Annotated[datetime, AfterValidator(lambda moment: moment.replace(tzinfo=UTC))]
Reference = Annotated[str, Field(min_length=1, max_length=200)]


@dataclass
class Service:
    store: Store
    device: torch.device
    cache: ModelCache
    queue: JobQueue
    watcher: JobWatcher
    _large: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(2))
    _small: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(4))

    async def compute(self, size: int, work: Callable[[], T]) -> T:
        """Large requests have threads of their own, so that neither small ones nor look-ups queue behind them."""
        limiter = self._large if size > LARGE_REQUEST_BYTES else self._small
        return await to_thread.run_sync(work, limiter=limiter, abandon_on_cancel=True)


async def _service(request: Request) -> Service:
    return request.app.state.service


async def _refuse_query(request: Request) -> None:
    for name in request.query_params:
        raise InvalidInputError(f"{quoted(name)}: unknown parameter; this route takes none in its query.")


Served = Annotated[Service, Depends(_service)]
NO_QUERY = [Depends(_refuse_query)]


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Output(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class WarningOut(Output):
    code: str
    column: str | None
    message: str


class Paging(Input):
    limit: int = Field(50, ge=1, le=500)
    offset: int = Field(0, ge=0, le=10**9)


class Page(Output, Generic[T]):
    """Newest first."""

    items: list[T]
    total: int
    limit: int
    offset: int


def page(store: Store, kind: type[Record], paging: Paging) -> dict[str, Any]:
    """Any further field of `paging` filters on the column of its name."""
    wanted = paging.model_dump(exclude={"limit", "offset"}, exclude_none=True)
    filters: list[ColumnElement[bool]] = [getattr(kind, name) == value for name, value in wanted.items()]
    query = (
        select(kind).where(*filters).order_by(kind.created_at.desc(), kind.id).limit(paging.limit).offset(paging.offset)
    )
    with store.reading() as session:
        total = session.scalar(select(func.count()).select_from(kind).where(*filters))
        return {"items": session.scalars(query).all(), "total": total, "limit": paging.limit, "offset": paging.offset}
