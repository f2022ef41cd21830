"""A dataset's page: how it was read, where its gaps are, and the form that starts the work."""

from collections.abc import Callable
from typing import Any

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from pydantic import ValidationError
from sqlalchemy import select

from imputo.api.common import Served, Service
from imputo.api.middleware.problems import explain
from imputo.api.routes import datasets as api
from imputo.api.workbench import choices
from imputo.api.workbench.browsers import PAGES, UPLOAD
from imputo.api.workbench.choices import Fields
from imputo.api.workbench.jobs import start
from imputo.api.workbench.previews import MOST_COLUMNS, PREVIEW_BYTES, preview_columns
from imputo.api.workbench.rendering import go_to, show
from imputo.errors import InvalidInputError
from imputo.methods.catalogue import DEFAULT_METHOD, METHODS
from imputo.registry.records import Dataset, Job, Model
from imputo.schema.options import ColumnOptions
from imputo.tables.limits import MOST_COLUMNS as MOST_TABLE_COLUMNS

router = APIRouter(prefix=UPLOAD)

MOST_FIELDS = (MOST_TABLE_COLUMNS + 10) * len(ColumnOptions.model_fields)
MOST_JOBS, MOST_MODELS = 10, 50


def _render(request: Request, service: Service, dataset: Dataset, fields: Fields, error: str | None) -> Response:
    latest_jobs = select(Job).where(Job.dataset == dataset.id).order_by(Job.created_at.desc()).limit(MOST_JOBS)
    latest_models = select(Model.id, Model.name, Model.version).order_by(Model.created_at.desc()).limit(MOST_MODELS)
    with service.store.reading() as session:
        jobs, models = session.scalars(latest_jobs).all(), session.execute(latest_models).all()
        earlier_rules = session.scalar(select(Model.rules).where(Model.id == request.query_params.get("like")))
    return show(
        request,
        "dataset",
        422 if error else 200,
        dataset=dataset,
        previews=preview_columns(service.store, dataset),
        most_columns=MOST_COLUMNS,
        methods=METHODS,
        default_method=DEFAULT_METHOD,
        found_rules=[rule["rule"] for rule in earlier_rules or [] if rule["source"] == "found"],
        fields=fields,
        detailed=choices.detailed_columns(dataset, fields),
        error=error,
        jobs=jobs,
        models=models,
    )


async def _page(request: Request, service: Service, dataset: Dataset, fields: Fields, error: str | None) -> Response:
    return await service.admission.run(
        request, PREVIEW_BYTES, lambda _: _render(request, service, dataset, fields, error)
    )


@router.post("")
async def upload(request: Request, service: Served) -> Response:
    dataset, _ = await api.receive_dataset(request, service, None)
    return go_to(request, f"{PAGES}/datasets/{dataset.id}")


def _first_fields(service: Service, dataset: Dataset, like: str) -> Fields:
    with service.store.reading() as session:
        job = session.scalar(select(Job).where(Job.id == like, Job.kind != "impute"))
    return choices.fields_of(job, dataset) if job else choices.default_fields(dataset)


@router.get("/{id}")
async def get_dataset(id: str, request: Request, service: Served, like: str = "") -> Response:
    """`like` is a train or evaluate job whose settings the form starts with."""
    dataset = await to_thread.run_sync(api.get_dataset, id, service)
    return await _page(request, service, dataset, await to_thread.run_sync(_first_fields, service, dataset, like), None)


async def _submit(
    id: str, request: Request, service: Service, request_of: Callable[[Dataset, Fields], dict[str, Any]]
) -> Response:
    """A form that is refused comes back as it was filled in."""
    dataset = await to_thread.run_sync(api.get_dataset, id, service)
    form = await request.form(max_files=0, max_fields=MOST_FIELDS)
    fields = {name: str(value) for name, value in form.items()}
    try:
        return await to_thread.run_sync(start, request, service, request_of(dataset, fields))
    except ValidationError as error:
        return await _page(request, service, dataset, fields, explain(error.errors()))
    except InvalidInputError as error:
        return await _page(request, service, dataset, fields, str(error))


@router.post("/{id}/fill")
async def learn_and_fill(id: str, request: Request, service: Served) -> Response:
    return await _submit(id, request, service, choices.train_request)


@router.post("/{id}/compare")
async def compare_methods(id: str, request: Request, service: Served) -> Response:
    return await _submit(id, request, service, choices.evaluate_request)


@router.post("/{id}/delete")
def delete_dataset(id: str, request: Request, service: Served) -> Response:
    api.delete_dataset(id, service)
    return go_to(request, f"{PAGES}/datasets")
