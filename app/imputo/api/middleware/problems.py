"""Every error as an RFC 9457 problem document, or as a page for a browser."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from imputo.api.workbench.browsers import wants_page
from imputo.api.workbench.rendering import error_page
from imputo.errors import ConflictError, ImputoError, InvalidInputError, NotFoundError, TooLargeError

MEDIA_TYPE = "application/problem+json"
_STATUSES: dict[type, int] = {InvalidInputError: 422, TooLargeError: 413, NotFoundError: 404, ConflictError: 409}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "description": "The request was refused. `detail` names the cause and the remedy.",
        "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}},
    }
}


class _Refusal(Response):
    """Only the request shows whether a person or a program will read it."""

    def __init__(self, document: Problem, headers: Mapping[str, str] | None) -> None:
        super().__init__(document.model_dump_json(), document.status, headers, MEDIA_TYPE)
        self._detail, self._given_headers = document.detail, headers or {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not wants_page(dict(scope["headers"])):
            return await super().__call__(scope, receive, send)
        page = error_page(Request(scope), self.status_code, self._detail)
        page.headers.update(self._given_headers)
        return await page(scope, receive, send)


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    printable = detail.encode(errors="backslashreplace").decode()
    return _Refusal(Problem(title=HTTPStatus(status).phrase, status=status, detail=printable), headers)


def explain(errors: Sequence[Any], within: str = "") -> str:
    causes = []
    for error in errors[:5]:
        place = ".".join(str(part) for part in (within, *error["loc"]) if part not in ("", "body", "query", "path"))
        if error["type"] == "json_invalid":
            causes.append(f"The body is not valid JSON: {error['ctx']['error']} at character {place}")
        elif error["type"] == "extra_forbidden":
            causes.append(f"{place[:200]}: unknown parameter; /docs lists the known ones")
        else:
            causes.append(f"{place[:200] or 'The body'}: {error['msg']}")
    return ". ".join(causes) + "."


async def _answer(request: Request, error: Exception) -> Response:
    if isinstance(error, ImputoError):
        return problem(_STATUSES.get(type(error), 500), str(error))
    if isinstance(error, RequestValidationError | ValidationError):
        return problem(422, explain(error.errors()))
    if isinstance(error, HTTPException):
        hint = (
            f": {request.method} {request.url.path}. /docs lists the routes." if error.status_code in (404, 405) else ""
        )
        return problem(error.status_code, f"{error.detail}{hint}", error.headers)
    return problem(500, "The request hit a fault in Imputo. The server's log has the details.")


def answer_errors_with_problems(app: FastAPI) -> None:
    for kind in (ImputoError, RequestValidationError, ValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _answer)
