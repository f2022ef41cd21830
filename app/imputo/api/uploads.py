"""Requests that carry a table: as JSON, as a raw body, or as the multipart field `file`."""

from dataclasses import dataclass
from typing import Any

from fastapi import Request
from pydantic import BaseModel
from starlette.datastructures import UploadFile

from imputo.errors import InvalidInputError, quoted

_BINARY = {"type": "string", "format": "binary"}
CSV, PARQUET, JSON = "text/csv", "application/vnd.apache.parquet", "application/json"


@dataclass(frozen=True)
class Upload:
    content: bytes
    parameters: dict[str, Any]
    labelled_json: bool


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
