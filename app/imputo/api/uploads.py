"""Requests that carry a table: as JSON, as a raw body, or as the multipart field `file`."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, Field
from starlette.datastructures import UploadFile

from imputo.api.common import Input
from imputo.errors import InvalidInputError, quoted
from imputo.tables.datasets import Summary, store_table
from imputo.tables.files import looks_like_json, read_file
from imputo.tables.json_rows import parse_json_request, table_from_rows
from imputo.tables.table import ReadOptions

M = TypeVar("M", bound=BaseModel)
_BINARY = {"type": "string", "format": "binary"}
CSV, PARQUET, JSON = "text/csv", "application/vnd.apache.parquet", "application/json"


@dataclass(frozen=True)
class Upload:
    content: bytes
    parameters: dict[str, Any]
    labelled_json: bool

    @property
    def size(self) -> int:
        return len(self.content)

    def digest(self) -> str:
        """Of the file and the parameters, whatever boundary a form had."""
        return hashlib.sha256(repr(sorted(self.parameters.items())).encode() + self.content).hexdigest()


class RowsBody(Input):
    rows: list[dict[str, Any]] = Field(description='A gap is null, "", an absent key, or a gap marker.')


@asynccontextmanager
async def receive_upload(request: Request, folder: Path | None = None) -> AsyncIterator[Upload]:
    yield await read_upload(request)


def store_upload(upload: Upload, target: Path, fields: type[M]) -> tuple[M, Summary]:
    """Writes the dataset to `target`. `fields` describes the route's own parameters."""
    parameters = dict(upload.parameters)
    options = ReadOptions.model_validate({n: parameters.pop(n) for n in ReadOptions.model_fields if n in parameters})
    if upload.labelled_json or looks_like_json(upload.content):
        for name, value in parse_json_request(upload.content).items():
            add_parameter(parameters, name, value)
        table = table_from_rows(RowsBody.model_validate({"rows": parameters.pop("rows", None)}).rows)
    else:
        table = read_file(upload.content, options).table
    return fields.model_validate(parameters), store_table(table, target)


def add_parameter(parameters: dict[str, Any], name: str, value: Any) -> None:
    if name in parameters:
        raise InvalidInputError(f"The parameter {quoted(name)} is given twice. Give it once.")
    parameters[name] = value


async def read_upload(request: Request) -> Upload:
    parameters: dict[str, Any] = {}
    for name, text in request.query_params.multi_items():
        add_parameter(parameters, name, text)
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type != "multipart/form-data":
        return Upload(await request.body(), parameters, media_type == JSON and "unlabelled" not in request.scope)
    async with request.form(max_files=1) as form:
        for name, value in form.multi_items():
            if value != "":
                add_parameter(parameters, name, value)
        file = parameters.pop("file", None)
        if not isinstance(file, UploadFile):
            raise InvalidInputError("The form has no file in its field 'file'. With curl, write -F file=@table.csv.")
        return Upload(await file.read(), parameters, labelled_json=False)


def describe_upload(query: type[BaseModel], body: type[BaseModel], example: dict[str, Any]) -> dict[str, Any]:
    """OpenAPI for a route that reads its own body."""
    parameters = []
    for name, schema in query.model_json_schema()["properties"].items():
        # Swagger UI would send a default along, and so contradict the JSON body.
        default, description = schema.pop("default", None), schema.pop("description", "")
        schema = schema.pop("anyOf")[0] if "anyOf" in schema else schema
        description += "" if default is None else f" Default: {str(default).lower()}."
        parameters.append({"name": name, "in": "query", "description": description, "schema": schema})
    content = {
        JSON: {"schema": body.model_json_schema(), "example": example},
        "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}},
        CSV: {"schema": _BINARY},
        PARQUET: {"schema": _BINARY},
    }
    return {"parameters": parameters, "requestBody": {"required": True, "content": content}}
