"""Decides who may call, how much they may send and how many at once, before any route runs."""

import asyncio

from fastapi import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from imputo.api.middleware.access import Keys, without_key
from imputo.api.middleware.faults import refusal
from imputo.api.middleware.paths import route_path
from imputo.api.middleware.problems import problem
from imputo.api.workbench.browsers import PAGES, UPLOAD, Headers
from imputo.registry.errors import UnavailableError

# These stream a table or a model to disk. Any other route reads its body into memory.
_UPLOAD_PATHS = ("/impute", "/datasets", "/models", UPLOAD)
MOST_OTHER_BYTES = 8 * 2**20
# Parsed, JSON takes up to twenty times its size. Beyond their first bytes, all such bodies share this room.
FREE_BYTES, SHARED_BYTES = 2**14, 2 * MOST_OTHER_BYTES
SILENCE_SECONDS = 120


async def _in_time(receive: Receive) -> Message:
    """Or senders that vanished would keep their places for ever."""
    try:
        async with asyncio.timeout(SILENCE_SECONDS):
            return await receive()
    except TimeoutError:
        detail = f"The body stopped for {SILENCE_SECONDS} seconds. Send it again."
        raise HTTPException(408, detail, {"Connection": "close"}) from None


class Guard:
    def __init__(self, app: ASGIApp, keys: list[tuple[str, str | None]], most_bytes: int, most_uploads: int) -> None:
        """Each key comes with the one path that it is limited to, if any."""
        self._app, self._most_bytes, self._room = app, most_bytes, most_uploads
        self._shared_room = SHARED_BYTES
        self._keys = Keys(keys) if keys else None

    def _too_large(self, most: int) -> str:
        remedy = "Send it in parts, or raise IMPUTO_MAX_BODY_MB." if most == self._most_bytes else "Send less."
        return f"The body is over {most:,} bytes. {remedy}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers: Headers = dict(scope["headers"])
        uploads = scope["method"] == "POST" and route_path(scope) in _UPLOAD_PATHS
        most = self._most_bytes if uploads else min(self._most_bytes, MOST_OTHER_BYTES)
        refused = self._keys.with_key(scope, headers) if self._keys else without_key(headers)
        if refused and self._keys:
            refused = await self._keys.with_sign_in(scope, headers, refused)
        if not refused and int(headers.get(b"content-length", 0)) > most:
            refused = problem(413, self._too_large(most))
        if not refused and uploads and not self._room:
            refused = refusal(UnavailableError("The server has IMPUTO_MAX_REQUESTS tables in hand. Try again shortly."))
        if refused:
            return await refused(scope, receive, send)
        # curl -d labels every body as a form, which only the pages take. Routes that take files look at the bytes.
        is_form = headers.get(b"content-type", b"").startswith(b"application/x-www-form-urlencoded")
        if is_form and not route_path(scope).startswith(PAGES):
            others = [header for header in scope["headers"] if header[0] != b"content-type"]
            scope["unlabelled"], scope["headers"] = True, [*others, (b"content-type", b"application/json")]
        received, shared, expects_more, is_streaming = 0, 0, True, False

        async def counted() -> Message:
            nonlocal received, shared, expects_more
            message = await (_in_time(receive) if expects_more and "body_arrived" not in scope else receive())
            expects_more = expects_more and message.get("more_body", False)
            received += len(message.get("body", b""))
            if received > most:
                raise HTTPException(413, self._too_large(most))
            if not uploads and (more := received - FREE_BYTES - shared) > 0:
                if more > self._shared_room:
                    detail = "The server has too many large bodies in hand. Try again shortly."
                    raise HTTPException(503, detail, {"Retry-After": "1"})
                self._shared_room -= more
                shared += more
            return message

        async def timed(message: Message) -> None:
            """A client that stops reading a long answer would keep its place, and the answer's file, for ever."""
            nonlocal is_streaming
            is_streaming = is_streaming or message.get("more_body", False)
            if not is_streaming:
                return await send(message)
            try:
                async with asyncio.timeout(SILENCE_SECONDS):
                    return await send(message)
            except TimeoutError:
                raise ClientDisconnect from None

        self._room -= uploads
        try:
            return await self._app(scope, counted, timed if uploads else send)
        finally:
            self._room += uploads
            self._shared_room += shared
