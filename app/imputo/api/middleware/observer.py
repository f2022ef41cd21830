"""Gives each request an id, a line in the log and a place in the metrics."""

import logging
import os
import re
import time

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from imputo.api.middleware.faults import answer_fault
from imputo.api.routes.metrics import count_request
from imputo.logs import facts, write_info

_GIVEN_ID = re.compile(rb"[\w.:-]{1,64}")
_PROBES = ("/health", "/health/live", "/metrics")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
CLIENT_LEFT = 499

log = logging.getLogger(__name__)


def _request_id(scope: Scope) -> bytes:
    for name, value in scope["headers"]:
        if name == b"x-request-id" and _GIVEN_ID.fullmatch(value):
            return value
    return os.urandom(8).hex().encode()


class Observer:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, request_id, status = time.perf_counter(), _request_id(scope), CLIENT_LEFT

        async def labelled(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        try:
            await self._app(scope, receive, labelled)
        except ClientDisconnect:
            pass
        except Exception as error:
            answer = answer_fault(error, request_id.decode())
            if status == CLIENT_LEFT:
                await answer(scope, receive, labelled)
            status = answer.status_code  # an answer that was begun is cut off, which its client notices
        finally:
            _record(scope, status, time.perf_counter() - began, request_id.decode())
        return None


def _record(scope: Scope, status: int, seconds: float, request_id: str) -> None:
    # The route's pattern, since a path or a query can hold anything that a user typed.
    route = getattr(scope.get("route"), "path", "other")
    method = scope["method"] if scope["method"] in _METHODS else "other"
    count_request(method, route, status, seconds)
    seen = {"request_id": request_id, "method": method, "route": route, "status": status}
    seen["ms"] = round(seconds * 1000, 2)
    if status >= 500:
        log.error("Request", extra=facts(**seen))
    elif (status >= 400 or route not in _PROBES) and log.isEnabledFor(logging.INFO):
        write_info("Request", seen)
