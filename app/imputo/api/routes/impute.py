"""/impute"""

from contextlib import suppress
from functools import lru_cache, partial
from tempfile import SpooledTemporaryFile
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import Field

from imputo.api.admission import SMALL_BYTES, Turn
from imputo.api.bodies.answers import ImputeOut, choose_format, file_answer, json_answer, short_json_answer
from imputo.api.bodies.spool import Spool, check_answer_size
from imputo.api.bodies.surrogates import refuse_surrogates
from imputo.api.bodies.uploads import RowsBody, Upload, describe_upload, receive_short_json, receive_upload, with_fields
from imputo.api.common import Input, Reference, Service
from imputo.api.routes import examples
from imputo.errors import InvalidInputError
from imputo.imputer.bulk import BulkOptions
from imputo.imputer.chunking import CHUNK_BYTES, row_bytes
from imputo.imputer.filling import check_size
from imputo.imputer.model import FittedModel
from imputo.imputer.options import FillOptions
from imputo.io.footprint import MOST_OBJECT_BYTES, text_bytes_of
from imputo.io.reading import read_file, read_short_json
from imputo.io.spooled import read_spooled
from imputo.io.writing import MEDIA_TYPES
from imputo.tables.limits import check_request_bytes
from imputo.tables.read_options import ReadOptions
from imputo.tables.table import Table

# Work this small takes less than handing it to a thread and back.
TINY_BYTES, TINY_ROWS, TINY_CELLS = 4096, 4, 100
SMALL_CELLS = 12_500
FILLING_BYTES = 3 * CHUNK_BYTES  # a chunk's results, its long cells, and the model's own arrays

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


class _NotSmallError(Exception):
    """A small body asks for a large answer."""


@lru_cache(256)
def _default_options(model: str) -> Parameters:
    return Parameters(model=model)


def _options(given: dict[str, Any], table: Table) -> Parameters:
    if "model" not in given and "model" not in table.metadata.fields:
        raise InvalidInputError(
            'No model is named. Send {"model": NAME, "rows": [...]}, or a file to /impute?model=NAME.'
        )
    if markers := table.metadata.options.gap_markers:
        refuse_surrogates({"gap_markers": markers})
    if table.is_text:  # which an encoding such as UTF-7 can bring about
        refuse_surrogates({"header": table.metadata.names})
    fields = with_fields(given, table.metadata.fields.items())
    if len(fields) == 1 and isinstance(fields["model"], str):
        return _default_options(fields["model"])
    return Parameters.model_validate(fields)


def _cells(model: FittedModel, table: Table, options: FillOptions) -> int:
    return table.row_count * max(len(table.columns), len(model.columns)) * (1 + options.draws)


def _is_small(model: FittedModel, table: Table, options: FillOptions) -> bool:
    if _cells(model, table, options) > SMALL_CELLS:
        return False
    size = table.row_count * row_bytes(model, table, options, as_json=True)
    return size + (1 + options.draws) * text_bytes_of(table) <= SMALL_BYTES


async def _answer_if_tiny(service: Service, upload: Upload, accept: str) -> Response | None:
    """On the event loop. Reading so little a second time costs the other requests next to nothing."""
    reading, given = upload.split_parameters()
    if upload.size >= TINY_BYTES or reading.format not in (None, "json") or reading.encoding:
        return None
    table = read_short_json(upload.file.read(), reading)
    upload.file.seek(0)
    if table is None:
        return None
    options = _options(given, table)
    if table.row_count > TINY_ROWS or options.draws or options.raw or choose_format(accept, table) != "json":
        return None
    model_id, model = await service.model(options.model)
    if model.structure or _cells(model, table, options) > TINY_CELLS:
        return None
    return short_json_answer(model_id, model, table, options)


def _read_and_answer(service: Service, upload: Upload, accept: str, need: int, turn: Turn) -> Response:
    """In one go, so that no request waits with a table or a model in memory."""
    reading, given = upload.split_parameters()
    # A file's header is found by the model's names. A JSON body may name its model only after its rows.
    named = service.cache.find(given["model"]) if "model" in given else None
    source, known = partial(turn.watched, upload.file), named[1].column_names if named else ()
    with SpooledTemporaryFile(1, dir=str(service.store.scratch)) as rows:  # which is made only if it is written to
        if need > MOST_OBJECT_BYTES + FILLING_BYTES:
            table = read_spooled(source, reading, known, rows)
        else:
            table = read_file(source(), reading, known, is_request=True)
        options, form = _options(given, table), choose_format(accept, table)
        model_id, model = named or service.cache.find(options.model)
        check_size(model, table, options)
        if need <= SMALL_BYTES and not _is_small(model, table, options):
            raise _NotSmallError
        if options.draws:
            check_answer_size((1 + options.draws) * sum(map(text_bytes_of, table.chunks())))
        spool = Spool(service.store.scratch, turn.check)
        try:
            if form == "json":
                return json_answer(model_id, model, table, options, spool)
            bulk = BulkOptions.model_validate(options.model_dump(exclude={"model"}) | {"format": form})
            return file_answer(model_id, model, table, bulk, spool)
        except BaseException:
            spool.discard()
            raise


async def _answer(request: Request, upload: Upload) -> Response:
    service: Service = request.app.state.service
    accept = b",".join([value for name, value in request.scope["headers"] if name == b"accept"]).decode("latin-1")
    if "model" in upload.parameters:  # before any waiting
        Parameters.model_validate(upload.split_parameters()[1])
    if answer := await _answer_if_tiny(service, upload, accept):
        return answer
    need, work = await upload.reading_bytes(), partial(_read_and_answer, service, upload, accept)
    if need <= SMALL_BYTES:
        with suppress(_NotSmallError):
            return await service.admission.run(request, need, partial(work, need))
    need += FILLING_BYTES
    return await service.admission.run(request, need, partial(work, need))


@router.post(
    "/impute",
    responses={200: {"model": ImputeOut, "content": {kind: {} for kind in MEDIA_TYPES.values()}}},
    openapi_extra=describe_upload(FileParameters, ImputeIn, examples.IMPUTE),
)
async def impute(request: Request) -> Response:
    """Fill the gaps of JSON rows, or of a CSV, Excel, Parquet, JSON Lines, SPSS, Stata or SAS file.

    For a file, choose the body type `multipart/form-data` and give `model` and the other fields as parameters. The
    answer has the format of the request unless `Accept` names another. xls is answered as xlsx, and SAS as CSV.
    """
    if upload := await receive_short_json(request):
        return await _answer(request, upload)
    service: Service = request.app.state.service
    check_request_bytes(int(request.headers.get("content-length", 0)))
    async with receive_upload(request, service.store.scratch) as upload:
        check_request_bytes(upload.size)
        return await _answer(request, upload)
