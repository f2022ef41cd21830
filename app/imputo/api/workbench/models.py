"""A model's page: what it found, how well it fills, and its aliases."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from sqlalchemy import select

from imputo.api.common import Served
from imputo.api.routes import models as api
from imputo.api.workbench.browsers import PAGES
from imputo.api.workbench.choices import checked_name
from imputo.api.workbench.lists import dataset_names
from imputo.api.workbench.rendering import go_to, show
from imputo.registry.records import Dataset

router = APIRouter(prefix=f"{PAGES}/models")

MOST_DATASETS = 50
Alias = Annotated[str, Form()]


@router.get("/{ref}")
def get_model(ref: str, request: Request, service: Served) -> Response:
    model = api.get_model(ref, service)
    newest = select(Dataset.id, Dataset.name, Dataset.created_at).order_by(Dataset.created_at.desc())
    with service.store.reading() as session:
        datasets = session.execute(newest.limit(MOST_DATASETS)).all()
    return show(request, "model", model=model, datasets=datasets, names=dataset_names(service.store, [model]))


@router.post("/{ref}/promote")
def promote(ref: str, alias: Alias, request: Request, service: Served) -> Response:
    return go_to(request, f"{PAGES}/models/{api.set_alias(ref, checked_name(alias.strip()), service).id}")


@router.post("/{ref}/demote")
def remove_alias(ref: str, alias: Alias, request: Request, service: Served) -> Response:
    model = api.get_model(ref, service)
    if alias in model.aliases:  # Since the page was shown, it may have moved to another version.
        api.delete_alias(model.id, alias, service)
    return go_to(request, f"{PAGES}/models/{model.id}")


@router.post("/{ref}/delete")
def delete_model(ref: str, request: Request, service: Served) -> Response:
    api.delete_model(ref, service)
    return go_to(request, f"{PAGES}/models")
