"""/health and /methods"""

from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Query

from imputo.api.common import NO_QUERY, Output, Page, Paging, Served
from imputo.methods import DEFAULT_METHOD, METHODS

router = APIRouter(tags=["service"])
VERSION = version("imputo")


class HealthOut(Output):
    status: str
    device: str
    version: str


class MethodOut(Output):
    name: str
    summary: str
    default: bool
    draws_pool_validly: bool
    raw_output: str | None
    options: dict[str, Any]


@router.get("/health", dependencies=NO_QUERY)
async def health(service: Served) -> HealthOut:
    return HealthOut(status="ok", device=str(service.device), version=VERSION)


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
