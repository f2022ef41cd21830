"""/impute"""

from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import Field

from imputo.api import examples
from imputo.api.answers import Answer, ImputeOut, choose_format
from imputo.api.common import Input, Reference, Served, Service
from imputo.api.uploads import CSV, JSON, PARQUET, Upload, add_parameter, describe_upload, read_upload
from imputo.imputer import FillOptions, Imputer
from imputo.registry.models import find_model
from imputo.tables.files import Source, looks_like_json, read_file
from imputo.tables.json_rows import parse_json_request, table_from_rows
from imputo.tables.table import ReadOptions

router = APIRouter(tags=["impute"])


class ModelChoice(Input):
    model: Reference = Field(description="An id, `name` (the newest), `name:3` or `name@alias`.")
    certainty: bool = Field(False, description="Adds COLUMN_certainty columns to a file. JSON always has certainty.")


class FileParameters(ReadOptions, FillOptions, ModelChoice):
    pass


class ImputeIn(FillOptions, ModelChoice):
    rows: list[dict[str, Any]] = Field(description='A gap is null, "", an absent key, or one of the gap markers.')


def _load(service: Service, reference: str) -> tuple[str, Imputer]:
    with service.store.reading() as session:
        model_id = find_model(session, reference).id
    return model_id, service.cache.get(model_id)


def _fill(service: Service, upload: Upload, accept: str) -> Response:
    options: ImputeIn | FileParameters
    if upload.labelled_json or looks_like_json(upload.content):
        for name, value in parse_json_request(upload.content).items():
            add_parameter(upload.parameters, name, value)
        options = ImputeIn.model_validate(upload.parameters)
        model_id, imputer = _load(service, options.model)
        source, sent_as, rows = Source(table_from_rows(options.rows)), JSON, options.rows
    else:
        options = FileParameters.model_validate(upload.parameters)
        model_id, imputer = _load(service, options.model)
        source = read_file(upload.content, options, imputer.column_names)
        sent_as, rows = CSV if source.layout else PARQUET, None
    media_type = choose_format(accept, sent_as)
    answer = Answer(model_id, imputer.impute(source.table, options), options)
    return answer.as_json(rows) if media_type == JSON else answer.as_file(source, media_type, options.certainty)


@router.post(
    "/impute",
    responses={200: {"model": ImputeOut, "content": {CSV: {}, PARQUET: {}}}},
    openapi_extra=describe_upload(FileParameters, ImputeIn, examples.IMPUTE),
)
async def impute(request: Request, service: Served) -> Response:
    """Fill the gaps of JSON rows, or of a CSV or Parquet file.

    For a file, choose the body type `multipart/form-data` and give `model` and the other fields as parameters. The
    answer has the format of the request unless `Accept` names another.
    """
    upload = await read_upload(request)
    return await service.compute(len(upload.content), lambda: _fill(service, upload, request.headers.get("accept", "")))
