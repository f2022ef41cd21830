"""The home page, and the lists of datasets, jobs and models."""

from collections.abc import Iterable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from sqlalchemy import select

from imputo.api.common import Paging, Served, page
from imputo.api.workbench.browsers import PAGES
from imputo.api.workbench.rendering import show
from imputo.errors import NotFoundError
from imputo.registry.records import Dataset, Job, Model, Record
from imputo.registry.store import Store

router = APIRouter()

RECENT, PAGE_LENGTH = 5, 25
_KINDS: dict[str, type[Record]] = {"jobs": Job, "datasets": Dataset, "models": Model}


def dataset_names(store: Store, records: Iterable[Job | Model]) -> dict[str, str]:
    """Of the records' datasets, by id. One that has been deleted is not among them."""
    query = select(Dataset.id, Dataset.name).where(Dataset.id.in_({record.dataset for record in records}))
    with store.reading() as session:
        return {row.id: row.name or f"Dataset {row.id[:8]}" for row in session.execute(query)}


def _listed(store: Store, kinds: Iterable[str], paging: Paging) -> dict[str, Any]:
    lists = {kind: page(store, _KINDS[kind], paging) for kind in kinds}
    users = [record for kind, found in lists.items() if kind != "datasets" for record in found["items"]]
    return {"lists": lists, "names": dataset_names(store, users)}


@router.get("/")
@router.get(PAGES)
def get_home(request: Request, service: Served, again: str = "") -> Response:
    return show(request, "home", again=bool(again), **_listed(service.store, _KINDS, Paging(limit=RECENT)))


@router.get(PAGES + "/{kind}")
def get_list(
    kind: str, request: Request, service: Served, offset: Annotated[int, Query(ge=0, le=10**9)] = 0
) -> Response:
    if kind not in _KINDS:
        raise NotFoundError(f"There is no such page. The lists are: {', '.join(_KINDS)}.")
    paging = Paging(limit=PAGE_LENGTH, offset=offset)
    return show(request, "list", kind=kind, **_listed(service.store, [kind], paging))
