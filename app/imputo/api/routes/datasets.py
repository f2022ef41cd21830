"""/datasets"""

from dataclasses import replace
from functools import partial
from pathlib import PureWindowsPath
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field
from starlette.datastructures import UploadFile

from imputo.api.admission import Turn
from imputo.api.bodies.uploads import RowsBody, Upload, describe_upload, receive_upload, store_upload
from imputo.api.common import (
    NO_QUERY,
    ExpiresIn,
    Expiry,
    IdempotencyHeader,
    Input,
    Moment,
    Output,
    Page,
    Paging,
    Reference,
    Served,
    Service,
    WarningOut,
    announce,
    page,
)
from imputo.api.routes import examples
from imputo.registry import datasets
from imputo.registry.idempotency import IdempotencyKey
from imputo.registry.records import Dataset
from imputo.registry.store import Store
from imputo.schema.variables import Kind
from imputo.tables.read_options import ReadOptions

router = APIRouter(prefix="/datasets", tags=["datasets"])


class Named(Input):
    name: Reference | None = Field(
        None,
        description="A job may give the name in place of the newest such dataset's id. Default: the name of a form's "
        "file, such as visits.csv.",
    )
    expires_in: ExpiresIn = None


class DatasetParameters(ReadOptions, Named):
    pass


class DatasetRows(RowsBody, Named):
    pass


class DatasetPaging(Paging):
    name: str | None = None


class ColumnOut(Output):
    name: str
    type: Kind
    missing_count: int


class DatasetOut(Output):
    id: str
    name: str | None
    row_count: int
    columns: list[ColumnOut]
    read_as: dict[str, Any]
    warnings: list[WarningOut]
    created_at: Moment
    expires_at: Moment | None


def _register(
    store: Store, upload: Upload, file_name: str | None, key: str | None, turn: Turn
) -> tuple[Dataset, IdempotencyKey]:
    upload = replace(upload, file=turn.watched(upload.file))
    idempotency = IdempotencyKey.of(key, upload.digest()) if key else IdempotencyKey()
    with store.reading() as session:
        if earlier := idempotency.earlier(session, Dataset):
            return earlier, idempotency
    with store.workspace() as folder:
        given, summary = store_upload(upload, folder / "dataset", Named)
        turn.check()
        name = given.name or file_name
        dataset = datasets.add_dataset(store, folder / "dataset", summary, name, given.expires_in, idempotency)
    return dataset, idempotency


async def _file_name(request: Request) -> str | None:
    """It keeps its suffix, so that it takes over no name that a pipeline uses. One without is a client's stand-in."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return None
    sent = (await request.form()).get("file")
    name = PureWindowsPath(sent.filename or "").name if isinstance(sent, UploadFile) else ""
    return "".join(filter(str.isprintable, name))[-200:] if "." in name else None


async def receive_dataset(request: Request, service: Service, key: str | None) -> tuple[Dataset, IdempotencyKey]:
    async with receive_upload(request, service.store.scratch) as upload:
        register = partial(_register, service.store, upload, await _file_name(request), key)
        return await service.admission.run(request, await upload.reading_bytes(), register)


@router.post(
    "",
    status_code=201,
    response_model=DatasetOut,
    openapi_extra=describe_upload(DatasetParameters, DatasetRows, examples.DATASET),
)
async def register_dataset(
    request: Request, response: Response, service: Served, idempotency_key: IdempotencyHeader = None
) -> Dataset:
    """Send JSON rows, or a file. To pick a file here, choose the body type `multipart/form-data`."""
    dataset, idempotency = await receive_dataset(request, service, idempotency_key)
    announce(request, response, f"/datasets/{dataset.id}", idempotency)
    return dataset


@router.get("", response_model=Page[DatasetOut])
def list_datasets(paging: Annotated[DatasetPaging, Query()], service: Served) -> dict[str, Any]:
    return page(service.store, Dataset, paging)


@router.get("/{id}", response_model=DatasetOut, dependencies=NO_QUERY)
def get_dataset(
    id: Annotated[str, Path(description="An id, or a name.", examples=["patients"])], service: Served
) -> Dataset:
    with service.store.reading() as session:
        return datasets.find_dataset(session, id)


@router.patch("/{id}", response_model=DatasetOut, dependencies=NO_QUERY)
def set_dataset_expiry(id: str, body: Expiry, service: Served) -> Dataset:
    """Sets when the dataset is deleted, counted from now."""
    return datasets.set_dataset_expiry(service.store, id, body.expires_in)


@router.delete("/{id}", status_code=204, dependencies=NO_QUERY)
def delete_dataset(id: str, service: Served) -> None:
    """Its models keep working. Refused while a job needs it."""
    datasets.delete_dataset(service.store, id)
