"""/docs, where the API can be clicked through, and what it needs of the schema beyond what FastAPI writes."""

from functools import cache
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response

from imputo.api.middleware.access import DOCS_FILES
from imputo.api.routes import examples
from imputo.api.workbench.rendering import show

router = APIRouter()

# Swagger UI styles its elements inline, and offers a download as a blob.
_POLICY = "default-src 'self' blob: data:; script-src 'self'; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"


@router.get("/docs")
async def get_docs(request: Request) -> Response:
    return show(request, "swagger", policy=_POLICY, swagger_files=DOCS_FILES)


def complete_schema(app: FastAPI, needs_key: bool) -> None:
    written = app.openapi

    @cache
    def completed() -> dict[str, Any]:
        schema = written()
        # FastAPI drops every null from the schema, and in these examples the nulls are the gaps.
        for path, example in (("/datasets", examples.DATASET), ("/impute", examples.IMPUTE)):
            schema["paths"][path]["post"]["requestBody"]["content"]["application/json"]["example"] = example
        # Swagger UI accepts the first media type, and a table should come back as it was sent.
        answer = schema["paths"]["/impute"]["post"]["responses"]["200"]
        answer["content"] = {"*/*": {}} | answer["content"]
        if needs_key:  # This adds the Authorize button. The guard does the checking.
            schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            schema["security"] = [{"key": []}]
        return schema

    app.openapi = completed  # type: ignore[method-assign]
