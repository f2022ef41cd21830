"""/health and /methods"""

from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field
from sqlalchemy import func, select

from imputo.api.common import NO_QUERY, Output, Page, Paging, Served, Service
from imputo.methods.catalogue import DEFAULT_METHOD, METHODS
from imputo.registry.records import Process

router = APIRouter(tags=["service"])
VERSION = version("imputo")
_WORKERS = select(func.count()).where(Process.role == "worker")


class HealthOut(Output):
    status: str
    device: str
    version: str
    workers: int = Field(description="Without one, jobs wait.")


class MethodOut(Output):
    name: str
    summary: str
    default: bool
    draws_pool_validly: bool
    raw_output: str | None
    options: dict[str, Any]


def count_workers(service: Service) -> int:
    return service.store.database.look_up(_WORKERS)[0][0]


@router.get("/health", dependencies=NO_QUERY)
def readiness(service: Served) -> HealthOut:
    """200 while the database and the file storage answer, and 503 otherwise."""
    workers = count_workers(service)
    service.store.files.storage.check()
    return HealthOut(status="ok", device=str(service.device), version=VERSION, workers=workers)


@router.get("/health/live", dependencies=NO_QUERY)
async def liveness() -> dict[str, str]:
    """200 while this process answers at all. A restart does not mend a database."""
    return {"status": "ok"}


@router.get("/methods")
def list_methods(paging: Annotated[Paging, Query()]) -> Page[MethodOut]:
    """Each option is described by a JSON Schema."""
    methods = [
        MethodOut(
            name=method.name,
            summary=method.summary,
            default=method.name == DEFAULT_METHOD,
            draws_pool_validly=method.draws_pool_validly,
            raw_output=method.raw_output,
            options=method.options.model_json_schema()["properties"],
        )
        for method in METHODS.values()
    ]
    return Page(items=methods[paging.offset :][: paging.limit], total=len(methods), **paging.model_dump())
