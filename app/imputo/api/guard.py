"""Decides who may call, and how much they may send, before any route runs."""

import ipaddress
import secrets

from fastapi import HTTPException, Response
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from imputo.api.problems import problem

DOCS_FILES = "/docs/static"
_OPEN_PATHS = ("/", "/health", "/docs", "/openapi.json")


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, keys: list[str], most_bytes: int) -> None:
        self._app, self._keys, self._most_bytes = app, [key.encode() for key in keys], most_bytes
        self._too_large = f"The body is over {most_bytes:,} bytes. Send it in parts, or raise IMPUTO_MAX_BODY_MB."

    def _without_key(self, headers: Headers) -> Response | None:
        """A web page can make a browser call a local port, directly or through a name that resolves to it."""
        host, origin = headers.get("host", ""), headers.get("origin")
        name, _, port = host.rpartition(":")
        if not is_loopback(name if port.isdigit() else host):
            return problem(403, "The Host header is not a loopback name. Call localhost, or set IMPUTO_API_KEYS.")
        if origin is not None and origin != f"http://{host}":
            return problem(403, "The Origin header names another site. Set IMPUTO_API_KEYS to be called from there.")
        return None

    def _with_key(self, path: str, headers: Headers) -> Response | None:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        known = any(secrets.compare_digest(key.strip().encode("latin-1"), other) for other in self._keys)
        if (known and scheme.lower() == "bearer") or path in _OPEN_PATHS or path.startswith(f"{DOCS_FILES}/"):
            return None
        detail = "Send the header 'Authorization: Bearer KEY' with a valid key. `imputo key` on the server shows it."
        return problem(401, detail, {"WWW-Authenticate": "Bearer"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = MutableHeaders(scope=scope)
        refusal = self._with_key(scope["path"], headers) if self._keys else self._without_key(headers)
        if not refusal and int(headers.get("content-length", 0)) > self._most_bytes:
            refusal = problem(413, self._too_large)
        if refusal:
            return await refusal(scope, receive, send)
        # curl -d labels every body as a form, and no route takes one. Routes that take files look at the bytes.
        if headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
            scope["unlabelled"], headers["content-type"] = True, "application/json"
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._most_bytes:
                raise HTTPException(413, self._too_large)
            return message

        return await self._app(scope, counted, send)
