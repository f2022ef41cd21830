"""/impute"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from fastapi import APIRouter, Request, Response
from pydantic import Field
from starlette.routing import Route

from imputo.api import examples
from imputo.api.answers import ImputeOut, choose_format, file_answer, json_answer, plain_answer
from imputo.api.common import Input, Reference, Service
from imputo.api.uploads import RowsBody, Upload, describe_upload, receive_upload, with_fields
from imputo.errors import InvalidInputError
from imputo.imputer import FillOptions
from imputo.imputer.bulk import BulkOptions
from imputo.tables.files import read_file
from imputo.tables.json_rows import read_small_body
from imputo.tables.limits import check_request_bytes
from imputo.tables.read_options import ReadOptions
from imputo.tables.writing import MEDIA_TYPES

T = TypeVar("T")
# Work this small takes less than handing it to a thread and back.
TINY_BYTES, TINY_ROWS, TINY_CELLS = 4096, 4, 100
BYTES_IN_CELL = 8
DIRECT_BYTES, DIRECT_FIELDS = 8192, {"model", "level", "seed"}

router = APIRouter(tags=["impute"])


class ModelChoice(Input):
    model: Reference = Field(description="An id, `name` (the newest), `name:3` or `name@alias`.")
    certainty: bool = Field(False, description="Adds COLUMN_certainty columns to a file. JSON always has certainty.")


class Parameters(FillOptions, ModelChoice):
    pass


class FileParameters(ReadOptions, Parameters):
    pass


class ImputeIn(RowsBody, Parameters):
    pass


async def _run(service: Service, size: int, is_tiny: bool, work: Callable[[], T]) -> T:
    return work() if is_tiny else await service.compute(size, work)


async def _answer(service: Service, upload: Upload, accept: str) -> Response:
    check_request_bytes(upload.size)
    reading, given = upload.split_parameters()
    # A file's header is found by the model's names. A JSON body may name its model only after its rows.
    named = await service.model(Parameters.model_validate(given).model) if "model" in given else None
    read = partial(read_file, upload.file, reading, named[1].column_names if named else (), is_request=True)
    is_tiny = upload.size < TINY_BYTES and upload.file.read(1) == b"{"  # so not a small archive of much
    upload.file.seek(0)
    table = await _run(service, upload.size, is_tiny, read)
    if not named and "model" not in table.heading.fields:
        raise InvalidInputError(
            'No model is named. Send {"model": NAME, "rows": [...]}, or a file to /impute?model=NAME.'
        )
    options = Parameters.model_validate(with_fields(given, table.heading.fields.items()))
    model_id, imputer = named or await service.model(options.model)
    cells = table.row_count * max(len(table.columns), len(imputer.fields)) * (1 + options.draws)
    if (form := choose_format(accept, table)) == "json":
        is_tiny = table.row_count <= TINY_ROWS and cells <= TINY_CELLS and not options.draws and not options.raw
        return await _run(
            service, cells * BYTES_IN_CELL, is_tiny, partial(json_answer, model_id, imputer, table, options)
        )
    bulk = BulkOptions.model_validate(options.model_dump(exclude={"model"}) | {"format": form})
    answer = partial(file_answer, model_id, imputer, table, bulk, service.store.scratch)
    return await service.compute(max(upload.size, cells * BYTES_IN_CELL), answer)


@router.post(
    "/impute",
    responses={200: {"model": ImputeOut, "content": {kind: {} for kind in MEDIA_TYPES.values()}}},
    openapi_extra=describe_upload(FileParameters, ImputeIn, examples.IMPUTE),
)
async def impute(request: Request) -> Response:
    """Fill the gaps of JSON rows, or of a CSV, xlsx, Parquet or JSON Lines file.

    For a file, choose the body type `multipart/form-data` and give `model` and the other fields as parameters. The
    answer has the format of the request unless `Accept` names another.
    """
    service: Service = request.app.state.service
    check_request_bytes(int(request.headers.get("content-length", 0)))
    async with receive_upload(request, service.store.scratch) as upload:
        return await _answer(service, upload, request.headers.get("accept", "").strip())


async def _answer_directly(request: Request) -> Response | None:
    """For a few JSON rows with the plainest options, which a pipeline may send by the million."""
    headers = dict(request.scope["headers"])
    if (
        request.scope["query_string"]
        or not 0 < int(headers.get(b"content-length", 0)) < DIRECT_BYTES
        or headers.get(b"accept", b"*/*") not in (b"*/*", b"application/json")
        or not headers.get(b"content-type", b"").startswith(b"application/json")
        or not (body := read_small_body(await request.body()))
    ):
        return None
    rows, fields = body
    if "model" not in fields or not DIRECT_FIELDS.issuperset(fields):
        return None
    options = Parameters.model_validate(fields)
    service: Service = request.app.state.service
    model_id, imputer = await service.model(options.model)
    if not imputer.plain_rows:
        return None
    is_tiny = len(rows) <= TINY_ROWS and len(rows) * len(imputer.fields) <= TINY_CELLS
    filled = await _run(service, 0, is_tiny, partial(imputer.plain_rows.fill, rows, options.level))
    return plain_answer(model_id, filled, options.chosen_seed()) if filled else None


async def _impute_in_a_hurry(request: Request) -> Response:
    request.scope["route"] = bare_route  # for the log and the metrics
    return await _answer_directly(request) or await impute(request)


# /impute is in a hurry and reads its own request, so this route answers it, and FastAPI's only describes it.
bare_route = Route("/impute", _impute_in_a_hurry, methods=["POST"], include_in_schema=False)
