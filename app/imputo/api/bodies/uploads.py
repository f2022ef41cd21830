"""Requests that carry a file: as JSON, as a raw body, or as the multipart field `file`. Large ones go to disk."""

import hashlib
import io
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Request
from pydantic import BaseModel, Field
from pydantic_core import PydanticSerializationError
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect

from imputo.api.bodies.surrogates import HALF_A_PAIR, refuse_surrogates
from imputo.api.common import Input
from imputo.errors import InvalidInputError, quoted
from imputo.io.datasets import Summary, summarise, write_dataset
from imputo.io.footprint import is_packed, reading_bytes
from imputo.io.writing import MEDIA_TYPES
from imputo.tables.cells import Mark
from imputo.tables.read_options import DETECT, ReadOptions

M = TypeVar("M", bound=BaseModel)
SPOOLED_BYTES = 2**16
MOST_FORM_FIELDS = 64
BINARY = {"type": "string", "format": "binary"}
_LISTS = ("gap_markers", "delta")  # which a query may give several times
_AS_JSON = ReadOptions(format="json")
_WEIGHING = CapacityLimiter(2)  # so that look-ups find a thread while many files are unpacked to be weighed


class RowsBody(Input):
    rows: list[dict[str, Any]] = Field(description='A gap is null, "", an absent key, or a gap marker.')
    gap_markers: list[str | int | float] = ReadOptions.model_fields["gap_markers"]  # type: ignore[assignment]
    decimal: Mark | None = ReadOptions.model_fields["decimal"]  # type: ignore[assignment]
    day_first: bool | None = ReadOptions.model_fields["day_first"]  # type: ignore[assignment]


@dataclass(frozen=True)
class Upload:
    file: IO[bytes]
    size: int
    parameters: dict[str, Any]  # of the query and the form
    labelled_json: bool = False

    def digest(self) -> str:
        """Of the file and the parameters, whatever boundary a form had."""
        digest = hashlib.sha256(ascii(sorted(self.parameters.items())).encode())
        for block in iter(partial(self.file.read, 2**20), b""):
            digest.update(block)
        self.file.seek(0)
        return digest.hexdigest()

    async def reading_bytes(self) -> int:
        if is_packed(self.file):
            return await to_thread.run_sync(reading_bytes, self.file, self.size, limiter=_WEIGHING)
        return reading_bytes(self.file, self.size)

    def split_parameters(self) -> tuple[ReadOptions, dict[str, Any]]:
        """Those that say how to read the file, and the rest."""
        unset = _AS_JSON if self.labelled_json else DETECT
        if not self.parameters:
            return unset, {}
        reading = {name: value for name, value in self.parameters.items() if name in ReadOptions.model_fields}
        rest = {name: value for name, value in self.parameters.items() if name not in reading}
        if not reading:
            return unset, rest
        options = ReadOptions.model_validate(({"format": "json"} if self.labelled_json else {}) | reading)
        refuse_surrogates(vars(options))
        return options, rest


def with_fields(parameters: dict[str, Any], fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    merged = dict(parameters)
    for name, value in fields:
        if name in merged:
            if name not in _LISTS or not isinstance(value, str) or not isinstance(merged[name], str):
                raise InvalidInputError(f"The parameter {quoted(name)} is given twice. Give it once.")
            value = f"{merged[name]},{value}"
        merged[name] = value
    return merged


async def _spool(request: Request, file: IO[bytes]) -> int:
    pending = bytearray()
    async for block in request.stream():
        pending += block
        if len(pending) > SPOOLED_BYTES:
            await to_thread.run_sync(file.write, pending)
            pending.clear()
    file.write(pending)
    size = file.tell()
    file.seek(0)
    return size


async def receive_short_json(request: Request) -> Upload | None:
    """Gives what `receive_upload` would in a fraction of its time, or None with the body unread."""
    scope = request.scope
    headers = dict(scope["headers"])
    is_short = int(headers.get(b"content-length", SPOOLED_BYTES)) < SPOOLED_BYTES
    if scope["query_string"] or not is_short or headers.get(b"content-type") != b"application/json":
        return None
    body, more = b"", True
    while more:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body, more = body + message.get("body", b""), message.get("more_body", False)
    return Upload(io.BytesIO(body), len(body), {}, "unlabelled" not in scope)


@asynccontextmanager
async def receive_upload(request: Request, folder: Path | None = None) -> AsyncIterator[Upload]:
    """A large body goes into a nameless file in `folder`."""
    parameters = with_fields({}, request.query_params.multi_items()) if request.scope["query_string"] else {}
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type == "multipart/form-data":
        async with request.form(max_files=1, max_fields=MOST_FORM_FIELDS, max_part_size=SPOOLED_BYTES) as form:
            parameters = with_fields(parameters, (item for item in form.multi_items() if item[1] != ""))
            if not isinstance(sent := parameters.pop("file", None), UploadFile):
                raise InvalidInputError("The form has no file in its field 'file'. With curl, write -F file=@PATH.")
            if (sent.size or 0) > SPOOLED_BYTES:
                await to_thread.run_sync(sent.file.fileno)  # which moves it to the disk
            yield Upload(sent.file, sent.size or 0, parameters)
        return
    labelled_json = media_type == MEDIA_TYPES["json"] and "unlabelled" not in request.scope
    if int(request.headers.get("content-length", SPOOLED_BYTES)) < SPOOLED_BYTES:
        body = await request.body()
        yield Upload(io.BytesIO(body), len(body), parameters, labelled_json)
        return
    with SpooledTemporaryFile(SPOOLED_BYTES, dir=str(folder) if folder else None) as file:
        yield Upload(file, await _spool(request, file), parameters, labelled_json)


def store_upload(upload: Upload, target: Path, fields: type[M]) -> tuple[M, Summary]:
    """Writes the dataset to `target`. `fields` describes the route's own parameters."""
    options, parameters = upload.split_parameters()
    fields.model_validate(parameters)  # before the work, as far as they are known
    try:
        in_body = write_dataset(upload.file, target, options)
    except PydanticSerializationError as error:  # a body's own reading options are stored before they are seen here
        if "surrogate" not in str(error):
            raise
        raise InvalidInputError(f"A gap marker or a column's name {HALF_A_PAIR}") from None
    return fields.model_validate(with_fields(parameters, in_body.items())), summarise(target)


def describe_file_upload(query: type[BaseModel], raw: dict[str, Any]) -> dict[str, Any]:
    """OpenAPI for a route that reads its own body. `raw` describes the bodies that are no form."""
    parameters = []
    for name, schema in query.model_json_schema()["properties"].items():
        # Swagger UI would send a default along, and so contradict the JSON body.
        default, description = schema.pop("default", None), schema.pop("description", "")
        schema = {"type": "string"} if name in _LISTS else schema.pop("anyOf")[0] if "anyOf" in schema else schema
        description += "" if default in (None, [], {}) else f" Default: {str(default).lower()}."
        parameters.append({"name": name, "in": "query", "description": description, "schema": schema})
    form = {"schema": {"type": "object", "properties": {"file": BINARY}, "required": ["file"]}}
    return {"parameters": parameters, "requestBody": {"required": True, "content": raw | {"multipart/form-data": form}}}


def describe_upload(query: type[BaseModel], body: type[BaseModel], example: dict[str, Any]) -> dict[str, Any]:
    """The same for a table, which may also come as JSON rows."""
    raw: dict[str, Any] = {media_type: {"schema": BINARY} for media_type in MEDIA_TYPES.values()}
    raw[MEDIA_TYPES["json"]] = {"schema": body.model_json_schema(), "example": example}
    return describe_file_upload(query, raw)
