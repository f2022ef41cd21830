"""Decides who may call: a local program, the holder of a key, or a browser that has signed in."""

import asyncio
import base64
import hashlib
import secrets
from contextlib import suppress

from fastapi import Request, Response
from starlette.types import Scope

from imputo.api.middleware.faults import refusal
from imputo.api.middleware.paths import route_path
from imputo.api.middleware.problems import problem
from imputo.api.workbench.browsers import COOKIE, FILES, PAGES, SIGN_IN, SIGN_OUT, Headers, from_own_page, wants_page
from imputo.registry.errors import UnavailableError
from imputo.registry.keys import is_loopback
from imputo.registry.sign_ins import is_signed_in

DOCS_FILES = "/docs/static"
_OPEN_PATHS = ("/health", "/health/live", "/docs", "/openapi.json")
_OPEN_FOLDERS = (f"{DOCS_FILES}/", f"{FILES}/")
_READING = ("GET", "HEAD")


def _digest(key: bytes) -> bytes:
    """Digests have one length, so comparing them does not even give away a key's."""
    return hashlib.sha256(key).digest()


def without_key(headers: Headers) -> Response | None:
    """A web page can make a browser call a local port, directly or through a name that resolves to it."""
    host, origin = headers.get(b"host", b""), headers.get(b"origin")
    name, _, port = host.rpartition(b":")
    if not is_loopback((name if port.isdigit() else host).decode("latin-1")):
        return problem(403, "The Host header is not a loopback name. Call localhost, or set IMPUTO_API_KEYS.")
    if origin is not None and origin != b"http://" + host:
        return problem(403, "The Origin header names another site. Set IMPUTO_API_KEYS to be called from there.")
    return None


def _presented_key(method: str, headers: Headers) -> bytes:
    scheme, _, value = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        return value.strip()
    # A browser repeats a password by itself, also when another site makes it call. So that site must not write.
    if scheme.lower() == b"basic" and (method in _READING or from_own_page(headers)):
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return b""


class Keys:
    def __init__(self, keys: list[tuple[str, str | None]]) -> None:
        """Each key comes with the one path that it is limited to, if any."""
        self._digests = [(_digest(key.encode()), path) for key, path in keys]
        self.full = [key for key, path in keys if path is None]

    def limits(self, key: bytes) -> list[str | None]:
        """None is among them for a full key, and a key that is unknown has none."""
        presented = _digest(key)
        return [limit for known, limit in self._digests if secrets.compare_digest(presented, known)]

    def with_key(self, scope: Scope, headers: Headers) -> Response | None:
        path, limits = route_path(scope), self.limits(_presented_key(scope["method"], headers))
        if None in limits or path in limits or path in _OPEN_PATHS or path.startswith(_OPEN_FOLDERS):
            return None
        if limits:
            return problem(403, f"This key is limited to {limits[0]}. Use one of IMPUTO_API_KEYS.")
        detail = "Send the header 'Authorization: Bearer KEY' with a valid key. `imputo key` on the server shows it."
        return problem(401, detail, {"WWW-Authenticate": "Bearer"})

    async def with_sign_in(self, scope: Scope, headers: Headers, refused: Response) -> Response | None:
        """For a request that `with_key` refused. A sign-in opens pages and takes their forms, and is no API key."""
        path, is_reading = route_path(scope), scope["method"] in _READING
        if refused.status_code != 401 or not (path.startswith(f"{PAGES}/") or (is_reading and wants_page(headers))):
            return refused
        if not is_reading and not from_own_page(headers):
            return problem(403, "This form was not sent from one of Imputo's own pages, so nothing was done.")
        if path in (SIGN_IN, SIGN_OUT):
            return None
        if not (token := Request(scope).cookies.get(COOKIE)):
            return refused
        try:
            scope["signed_in"] = await asyncio.to_thread(
                is_signed_in, scope["app"].state.service.store, self.full, token
            )
        except UnavailableError as error:
            return refusal(error)
        return None if scope["signed_in"] else refused
