"""/datasets"""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field

from imputo.api import examples
from imputo.api.common import NO_QUERY, Input, Moment, Output, Page, Paging, Reference, Served, WarningOut, page
from imputo.api.uploads import add_parameter, describe_upload, read_upload
from imputo.registry import datasets
from imputo.registry.records import Dataset
from imputo.tables.columns import ColumnType
from imputo.tables.files import looks_like_json, read_file
from imputo.tables.json_rows import parse_json_request, table_from_rows
from imputo.tables.table import ReadOptions

router = APIRouter(prefix="/datasets", tags=["datasets"])


class Named(Input):
    name: Reference | None = Field(
        None, description="A job may give the name in place of the newest such dataset's id."
    )


class DatasetParameters(ReadOptions, Named):
    pass


class DatasetRows(Named):
    rows: list[dict[str, Any]]


class DatasetPaging(Paging):
    name: str | None = None


class ColumnOut(Output):
    name: str
    type: ColumnType
    missing_count: int


class DatasetOut(Output):
    id: str
    name: str | None
    row_count: int
    columns: list[ColumnOut]
    read_as: dict[str, Any]
    warnings: list[WarningOut]
    created_at: Moment


@router.post(
    "",
    status_code=201,
    response_model=DatasetOut,
    openapi_extra=describe_upload(DatasetParameters, DatasetRows, examples.DATASET),
)
async def register_dataset(request: Request, response: Response, service: Served) -> Dataset:
    """Send JSON rows, or a CSV or Parquet file. To pick a file here, choose the body type `multipart/form-data`."""
    upload = await read_upload(request)

    def register() -> Dataset:
        if upload.labelled_json or looks_like_json(upload.content):
            for name, value in parse_json_request(upload.content).items():
                add_parameter(upload.parameters, name, value)
            body = DatasetRows.model_validate(upload.parameters)
            return datasets.add_dataset(service.store, table_from_rows(body.rows), body.name)
        parameters = DatasetParameters.model_validate(upload.parameters)
        return datasets.add_dataset(service.store, read_file(upload.content, parameters).table, parameters.name)

    dataset = await service.compute(len(upload.content), register)
    response.headers["Location"] = f"/datasets/{dataset.id}"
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


@router.delete("/{id}", status_code=204, dependencies=NO_QUERY)
def delete_dataset(id: str, service: Served) -> None:
    """Its models keep working. Refused while a job needs it."""
    datasets.delete_dataset(service.store, id)
