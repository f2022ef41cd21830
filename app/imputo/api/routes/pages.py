"""The reports. Each imports its own module, so that matplotlib loads only when a report is asked for."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.responses import HTMLResponse
from sqlalchemy import select

from imputo.api.common import Served, Service
from imputo.api.routes.datasets import DatasetOut
from imputo.api.routes.models import ModelOut, Ref
from imputo.api.workbench.rendering import PRIVATE
from imputo.errors import ConflictError
from imputo.evaluation import Evaluation
from imputo.io.datasets import open_dataset
from imputo.registry.datasets import find_dataset
from imputo.registry.jobs import find_job, read_result, require_success
from imputo.registry.models import find_model
from imputo.registry.records import Dataset


async def _keep_private(response: Response) -> None:
    response.headers.update(PRIVATE)


router = APIRouter(tags=["reports"], default_response_class=HTMLResponse, dependencies=[Depends(_keep_private)])

REPORT_BYTES = 150 * 2**20

# Unlike the other routes, a page lets unknown parameters pass, since mail and chat programs add their own to links.
Plotted = Annotated[
    list[str], Query(default_factory=list, description="A model's columns to plot. Default: those with the most gaps.")
]


def _dataset_page(service: Service, reference: str) -> str:
    with service.store.reading() as session:
        dataset = find_dataset(session, reference)
    from imputo.reports.dataset import dataset_report

    with service.store.files.local_copy(dataset.file) as path:
        return dataset_report(open_dataset(path), DatasetOut.model_validate(dataset).model_dump())


def _model_page(service: Service, reference: str, plotted: list[str]) -> str:
    with service.store.reading() as session:
        model = ModelOut.model_validate(find_model(session, reference))
    from imputo.reports.model import model_report

    return model_report(service.cache.find(model.id)[1], model.model_dump(), plotted)


def _job_page(service: Service, job_id: str, plotted: list[str]) -> str:
    with service.store.reading() as session:
        job = find_job(session, job_id)
        name = session.scalar(select(Dataset.name).where(Dataset.id == job.dataset))
    require_success(job)
    if job.kind == "train" and job.model:
        return _model_page(service, job.model, plotted)
    if job.kind != "evaluate":
        raise ConflictError(
            f"Only train and evaluate jobs have a report. GET /jobs/{job.id}/result has this one's result."
        )
    from imputo.reports.evaluation import evaluation_report

    return evaluation_report(Evaluation.model_validate_json(read_result(service.store, job)), name or job.dataset)


@router.get("/datasets/{id}/report")
async def get_dataset_report(
    id: Annotated[str, Path(description="An id, or a name.", examples=["patients"])], request: Request, service: Served
) -> str:
    """A page with the map and the patterns of the gaps, and what predicts them."""
    return await service.admission.run(request, REPORT_BYTES, lambda _: _dataset_page(service, id))


@router.get("/models/{ref}/report")
async def get_model_report(ref: Ref, column: Plotted, request: Request, service: Served) -> str:
    """A page on how well the model fills each column, and whether its certainty holds."""
    return await service.admission.run(request, REPORT_BYTES, lambda _: _model_page(service, ref, column))


@router.get("/jobs/{id}/report")
async def get_job_report(id: str, column: Plotted, request: Request, service: Served) -> str:
    """A page with an evaluate job's ranking, or the report of a train job's model."""
    return await service.admission.run(request, REPORT_BYTES, lambda _: _job_page(service, id, column))
