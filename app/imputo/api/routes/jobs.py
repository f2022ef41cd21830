"""/jobs"""

from pathlib import PurePath
from typing import Annotated, Any, Literal

from anyio import to_thread
from fastapi import APIRouter, Body, Depends, Header, Query, Request, Response
from pydantic import Field

from imputo.api.common import (
    NO_QUERY,
    Expiry,
    IdempotencyHeader,
    Mended,
    Moment,
    Output,
    Page,
    Paging,
    Served,
    Service,
    WarningOut,
    announce,
    download,
    page,
)
from imputo.api.routes import examples
from imputo.api.routes.job_checks import outline_of
from imputo.api.routes.job_requests import JobIn
from imputo.api.routes.models import ModelOut
from imputo.api.waiting import preferred_wait
from imputo.evaluation import Evaluation
from imputo.io.writing import MEDIA_TYPES
from imputo.registry import jobs
from imputo.registry.datasets import find_dataset
from imputo.registry.idempotency import IdempotencyKey
from imputo.registry.models import find_model
from imputo.registry.records import Job, Model, Status

router = APIRouter(prefix="/jobs", tags=["jobs"])

Kind = Literal["train", "impute", "evaluate"]
Prefer = Annotated[
    str | None,
    Header(
        description="`wait=N` holds the answer until the job ends or N seconds pass.",
        openapi_examples={"wait": {"summary": "Wait up to a minute", "value": "wait=60"}},
    ),
]


async def _seconds_to_wait(request: Request, prefer: Prefer = None) -> int:
    """`prefer` describes the header in /docs, and has only its first line."""
    return preferred_wait(",".join(request.headers.getlist("prefer")))


Wait = Annotated[int, Depends(_seconds_to_wait)]


class JobPaging(Paging):
    status: Status | None = None
    kind: Kind | None = None


class JobOut(Output):
    id: str
    kind: Kind
    status: Status
    progress: float
    model: str | None = Field(description="The id of the model that the job made, or uses.")
    error: str | None
    warnings: Annotated[list[WarningOut], Mended]
    dataset: str
    method: str | None
    name: str | None
    seed: int | None
    created_at: Moment
    started_at: Moment | None
    finished_at: Moment | None
    expires_at: Moment | None = Field(description="When the result is deleted.")


def submit_job(service: Service, body: JobIn, idempotency: IdempotencyKey) -> str:
    with service.store.reading() as session:
        if earlier := idempotency.earlier(session, Job):
            return earlier.id
        outline = outline_of(find_dataset(session, body.dataset))
    body.check(outline, service.cache)
    with service.store.writing() as session:
        if earlier := idempotency.earlier(session, Job):
            return earlier.id
        job = body.record(session)
        idempotency.mark(job)
        service.queue.submit(session, job)
    service.queue.wake_worker()
    return job.id


async def _after_waiting(service: Service, job_id: str, seconds: int) -> Job:
    def read() -> Job:
        with service.store.reading() as session:
            return jobs.find_job(session, job_id)

    await service.watcher.wait(job_id, seconds)
    return await to_thread.run_sync(read)


@router.post("", status_code=202, response_model=JobOut, dependencies=NO_QUERY)
async def start_job(
    body: Annotated[JobIn, Body(openapi_examples=examples.JOBS)],
    request: Request,
    response: Response,
    service: Served,
    wait: Wait,
    idempotency_key: IdempotencyHeader = None,
) -> Job:
    """Train a model, fill a dataset or compare methods, in the background. To train, only `dataset` is required."""
    idempotency = (
        IdempotencyKey.of(idempotency_key, body.model_dump(mode="json", exclude_unset=True))
        if idempotency_key
        else IdempotencyKey()
    )
    job_id = await to_thread.run_sync(submit_job, service, body, idempotency)
    announce(request, response, f"/jobs/{job_id}", idempotency)
    return await _after_waiting(service, job_id, wait)


@router.get("", response_model=Page[JobOut])
def list_jobs(paging: Annotated[JobPaging, Query()], service: Served) -> dict[str, Any]:
    return page(service.store, Job, paging)


@router.get("/{id}", response_model=JobOut, dependencies=NO_QUERY)
async def get_job(id: str, service: Served, wait: Wait) -> Job:
    return await _after_waiting(service, id, wait)


@router.patch("/{id}", response_model=JobOut, dependencies=NO_QUERY)
def set_result_expiry(id: str, body: Expiry, service: Served) -> Job:
    """Sets when the result is deleted."""
    return jobs.set_result_expiry(service.store, id, body.expires_in)


@router.delete("/{id}", status_code=204, dependencies=NO_QUERY)
def delete_job(id: str, service: Served) -> None:
    """Deletes a job that has ended, with its result. A model stays."""
    jobs.delete_job(service.store, id)


@router.post("/{id}/cancel", response_model=JobOut, dependencies=NO_QUERY)
def cancel_job(id: str, service: Served) -> Job:
    return jobs.cancel_job(service.store, id)


def _deliver(service: Service, job: Job) -> Model | Response:
    jobs.require_success(job)
    if job.kind == "train":
        with service.store.reading() as session:
            return find_model(session, job.id)
    key, headers = jobs.result_file(job), {}
    if job.kind == "impute":
        headers = {
            "Imputo-Model": str(job.model),
            "Imputo-Seed": str(job.seed),
            "Content-Disposition": f'attachment; filename="filled{PurePath(key).suffix}"',
        }
    return download(service.store, key, job.media_type, headers)


@router.get(
    "/{id}/result",
    response_model=ModelOut | Evaluation,
    responses={200: {"content": {"*/*": {}}}},
    dependencies=NO_QUERY,
)
async def get_job_result(id: str, service: Served, wait: Wait) -> ModelOut | Response:
    """The trained model, the filled file or the evaluation. Answers 409 unless the job succeeded."""
    result = await to_thread.run_sync(_deliver, service, await _after_waiting(service, id, wait))
    return result if isinstance(result, Response) else ModelOut.model_validate(result)


@router.get(
    "/{id}/changes",
    response_class=Response,
    responses={200: {"content": {MEDIA_TYPES["parquet"]: {}}}},
    dependencies=NO_QUERY,
)
async def get_job_changes(id: str, service: Served, wait: Wait) -> Response:
    """For an impute job with `changes`: a Parquet file with a row for each cell that it changed."""
    key = jobs.changes_file(await _after_waiting(service, id, wait))
    headers = {"Content-Disposition": 'attachment; filename="changes.parquet"'}
    return await to_thread.run_sync(download, service.store, key, MEDIA_TYPES["parquet"], headers)


@router.delete("/{id}/result", status_code=204, dependencies=NO_QUERY)
def delete_job_result(id: str, service: Served) -> None:
    """The job's record stays."""
    jobs.delete_result(service.store, id)
