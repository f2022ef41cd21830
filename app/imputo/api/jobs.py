"""/jobs"""

import re
from typing import Annotated, Any, Literal

from anyio import to_thread
from fastapi import APIRouter, Body, Header, Query, Response
from pydantic import Field, ValidationError, field_validator

from imputo.api import examples
from imputo.api.common import NO_QUERY, Input, Moment, Output, Page, Paging, Reference, Served, Service, page
from imputo.api.models import NAME_PATTERN, ModelOut
from imputo.api.problems import explain
from imputo.api.waiting import preferred_wait
from imputo.errors import ConflictError, InvalidInputError
from imputo.imputer.request import LARGEST_SEED
from imputo.jobs.queue import find_job
from imputo.methods import DEFAULT_METHOD, find_method
from imputo.registry.datasets import find_dataset
from imputo.registry.models import find_model
from imputo.registry.records import Job, Model
from imputo.tables.column_types import ColumnOptions, check_declared_names

router = APIRouter(prefix="/jobs", tags=["jobs"])

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Prefer = Annotated[
    str | None,
    Header(
        description="`wait=N` holds the answer until the job ends or N seconds pass.",
        openapi_examples={"wait": {"summary": "Wait up to a minute", "value": "wait=60"}},
    ),
]


class JobIn(Input):
    kind: Literal["train"] = "train"
    dataset: Reference = Field(description="An id, or a name for the newest dataset that has it.")
    method: str = Field(DEFAULT_METHOD, description="One of GET /methods.")
    name: str | None = Field(None, pattern=NAME_PATTERN, description="The model becomes this name's next version.")
    seed: int = Field(0, ge=0, le=LARGEST_SEED)
    options: dict[str, Any] = Field({}, description="The method's options, as GET /methods lists them.")
    columns: dict[str, ColumnOptions] = Field({}, description="What to change about single columns.")

    @field_validator("name")
    @classmethod
    def _unlike_an_id(cls, name: str | None) -> str | None:
        if name and re.fullmatch(r"[0-9a-f]{32}", name):
            raise ValueError("a name must not look like an id")
        return name


class JobPaging(Paging):
    status: Status | None = None


class JobOut(Output):
    id: str
    kind: str
    status: Status
    progress: float
    model: str | None
    error: str | None
    dataset: str
    method: str
    name: str | None
    created_at: Moment
    finished_at: Moment | None


def _submit(service: Service, body: JobIn) -> str:
    try:
        options = find_method(body.method).options.model_validate(body.options)
    except ValidationError as error:
        raise InvalidInputError(f"{explain(error.errors(), 'options')} GET /methods lists the options.") from None
    job = Job(**body.model_dump(exclude={"options"}), options=options.model_dump(by_alias=True))
    with service.store.writing() as session:
        dataset = find_dataset(session, body.dataset)
        check_declared_names([column["name"] for column in dataset.columns], body.columns)
        job.dataset = dataset.id
        service.queue.submit(session, job)
    return job.id


async def _after_waiting(service: Service, job_id: str, prefer: str | None) -> Job:
    def read() -> Job:
        with service.store.reading() as session:
            return find_job(session, job_id)

    await service.watcher.wait(job_id, preferred_wait(prefer))
    return await to_thread.run_sync(read)


@router.post("", status_code=202, response_model=JobOut, dependencies=NO_QUERY)
async def start_job(
    body: Annotated[JobIn, Body(examples=[examples.JOB])], response: Response, service: Served, prefer: Prefer = None
) -> Job:
    """Train a model in the background. Only `dataset` is required."""
    job_id = await to_thread.run_sync(_submit, service, body)
    response.headers["Location"] = f"/jobs/{job_id}"
    return await _after_waiting(service, job_id, prefer)


@router.get("", response_model=Page[JobOut])
def list_jobs(paging: Annotated[JobPaging, Query()], service: Served) -> dict[str, Any]:
    return page(service.store, Job, paging)


@router.get("/{id}", response_model=JobOut, dependencies=NO_QUERY)
async def get_job(id: str, service: Served, prefer: Prefer = None) -> Job:
    return await _after_waiting(service, id, prefer)


@router.post("/{id}/cancel", response_model=JobOut, dependencies=NO_QUERY)
def cancel_job(id: str, service: Served) -> Job:
    return service.queue.cancel(id)


@router.get("/{id}/result", response_model=ModelOut, dependencies=NO_QUERY)
async def get_job_result(id: str, service: Served, prefer: Prefer = None) -> Model:
    """The trained model. Answers 409 unless the job succeeded."""
    job = await _after_waiting(service, id, prefer)
    if not (model_id := job.model):
        raise ConflictError(f"The job has no result: its status is {job.status}. {job.error or ''}".strip())

    def read() -> Model:
        with service.store.reading() as session:
            return find_model(session, model_id)

    return await to_thread.run_sync(read)
