"""A job's page: its progress, and then its model, its ranking or its filled table."""

from pathlib import PurePath
from typing import Annotated, Any
from urllib.parse import quote

from anyio import to_thread
from fastapi import APIRouter, Form, Request, Response
from pydantic import BaseModel, TypeAdapter
from sqlalchemy import select

from imputo.api.common import Served, Service, download
from imputo.api.routes import jobs as api
from imputo.api.routes.about import count_workers
from imputo.api.routes.datasets import get_dataset
from imputo.api.routes.job_requests import JobIn
from imputo.api.workbench.browsers import PAGES
from imputo.api.workbench.choices import default_name
from imputo.api.workbench.previews import PREVIEW_BYTES, rows_around
from imputo.api.workbench.rendering import PRIVATE, go_to, show
from imputo.errors import ConflictError
from imputo.evaluation import Evaluation
from imputo.imputer.review import BAND_EDGES
from imputo.methods.catalogue import METHODS
from imputo.registry.idempotency import IdempotencyKey
from imputo.registry.jobs import find_job, read_result, result_file
from imputo.registry.records import UNFINISHED, Dataset, Job, Model

router = APIRouter(prefix=f"{PAGES}/jobs")

_REQUESTS: TypeAdapter[JobIn] = TypeAdapter(JobIn)
_LEARNING = ("columns", "rules", "find_structure", "find_rules")


class Filling(BaseModel):
    dataset: str
    model: str
    format: str = ""
    certainty: bool = False
    fill_not_applicable: bool = False
    draws: int = 0
    min_percent: float = 0
    follows: bool = False  # The page of a train job sends this by itself, perhaps from several tabs.


def start(request: Request, service: Service, body: dict[str, Any], key: str | None = None) -> Response:
    """Submits what POST /jobs would take. The page of a train job then goes on to fill its dataset."""
    job = _REQUESTS.validate_python(body)
    job_id = api.submit_job(service, job, IdempotencyKey.of(key, body) if key else IdempotencyKey())
    return go_to(request, f"{PAGES}/jobs/{job_id}" + ("?then=fill" if job.kind == "train" else ""))


@router.post("")
def fill(asked: Annotated[Filling, Form()], request: Request, service: Served) -> Response:
    if asked.draws and asked.min_percent:
        raise ConflictError(
            "Draws are always complete, so none of their cells can stay empty. Ask for one or the other."
        )
    # A job would turn JSON into Parquet, which is for pipelines.
    sent_as = get_dataset(asked.dataset, service).read_as["format"]
    body = asked.model_dump(exclude={"min_percent", "follows"}) | {
        "kind": "impute",
        "format": asked.format or (sent_as if sent_as in ("json", "jsonl") else None),
        "min_certainty": asked.min_percent / 100,
    }
    return start(request, service, body, f"workbench-{asked.model}" if asked.follows else None)


def _find(service: Service, job_id: str) -> tuple[Job, Dataset | None, Model | None]:
    """A job outlives its dataset and its model."""
    with service.store.reading() as session:
        job = find_job(session, job_id)
        return job, session.get(Dataset, job.dataset), session.get(Model, job.model) if job.model else None


def _evaluation(service: Service, job: Job) -> Evaluation:
    return Evaluation.model_validate_json(read_result(service.store, job))


def _learned(job: Job, model: Model | None) -> list[dict[str, Any]]:
    """Training's warnings that the job does not repeat, since someone who went straight on has not seen them."""
    if not model or model.dataset != job.dataset:
        return []
    told = {(warning["code"], warning["column"]) for warning in job.warnings}
    told |= {("not_used", column) for code, column in told if code == "not_filled"}
    return [warning for warning in model.warnings if (warning["code"], warning["column"]) not in told]


def _render(request: Request, service: Service, job: Job, dataset: Dataset | None, model: Model | None) -> Response:
    known: dict[str, Any] = {"job": job, "dataset": dataset, "model": model}
    known["goes_on"] = job.kind == "train" and request.query_params.get("then") == "fill"
    if job.status in UNFINISHED:
        return show(request, "job_running", workers=count_workers(service), **known)
    if job.kind == "evaluate" and job.file:
        return show(request, "job_ranking", evaluation=_evaluation(service, job), methods=METHODS, **known)
    if job.kind == "impute" and job.file:
        with service.store.reading() as session:
            filled = session.scalar(select(Job.least_certain).where(Job.id == job.id)) or []
        sent = rows_around(service.store, dataset, filled) if filled else {}
        return show(
            request, "job_filled", filled=filled, sent=sent, learned=_learned(job, model), edges=BAND_EDGES, **known
        )
    return show(request, "job_ended", **known)


@router.get("/{id}")
async def get_job(id: str, request: Request, service: Served) -> Response:
    job, dataset, model = await to_thread.run_sync(_find, service, id)
    need = PREVIEW_BYTES if job.kind == "impute" and job.file else 0
    return await service.admission.run(request, need, lambda _: _render(request, service, job, dataset, model))


@router.get("/{id}/download")
def download_result(id: str, service: Served) -> Response:
    """As the API gives it, but named after the file that was sent."""
    job, dataset, _ = _find(service, id)
    key, stem = result_file(job), PurePath(dataset.name).stem if dataset and dataset.name else "table"
    holds = "draws" if job.request.get("draws") else "filled" if job.kind == "impute" else "ranking"
    name = quote(f"{stem}-{holds}{PurePath(key).suffix}", safe="", errors="replace")
    headers = PRIVATE | {"Content-Disposition": f"attachment; filename*=UTF-8''{name}"}
    return download(service.store, key, job.media_type, headers)


@router.post("/{id}/choose")
def fill_by_ranked_method(id: str, label: Annotated[str, Form()], request: Request, service: Served) -> Response:
    """Trains as the comparison did."""
    job, dataset, _ = _find(service, id)
    ranking = _evaluation(service, job).ranking if job.kind == "evaluate" else []
    chosen = next((entry for entry in ranking if entry.label == label), None)
    if not chosen or not dataset:
        raise ConflictError("The method or the dataset of this comparison is no longer there.")
    body = {"dataset": dataset.id, "name": default_name(dataset), "method": chosen.method, "options": chosen.options}
    return start(request, service, body | {name: job.request[name] for name in _LEARNING if name in job.request})


@router.post("/{id}/cancel")
def cancel_job(id: str, request: Request, service: Served) -> Response:
    return go_to(request, f"{PAGES}/jobs/{api.cancel_job(id, service).id}")


@router.post("/{id}/delete")
def delete_job(id: str, request: Request, service: Served) -> Response:
    api.delete_job(id, service)
    return go_to(request, f"{PAGES}/jobs")
