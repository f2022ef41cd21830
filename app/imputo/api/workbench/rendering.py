"""Fills the templates, which escape every value, and sends them with the headers that keep a page to itself."""

import hashlib
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from imputo.api.middleware.paths import route_path
from imputo.api.workbench import words
from imputo.api.workbench.browsers import PAGES
from imputo.errors import counted
from imputo.reports.pages import share

STATIC = Path(__file__).with_name("static")
# The back button must show no table after signing out, and no other site may frame a page to have it clicked.
PRIVATE = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADLINES = {
    403: "This is not allowed",
    404: "There is nothing here",
    405: "There is nothing here",
    410: "This is gone",
    413: "This is too large",
    429: "Imputo is busy",
    500: "Something went wrong",
    503: "Imputo is busy",
    507: "The disk is full",
}

_templates = Environment(
    loader=PackageLoader("imputo.api.workbench"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(counted=counted, share=share, chance=words.chance, thousands="{:,}".format)
_templates.filters.update(plain=words.plain, cell=words.cell_text, model_name=words.model_name)
_templates.globals["words"] = words
# It is part of each file's address, so that no browser keeps the files of an earlier release.
_templates.globals["edition"] = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(STATIC.iterdir())))).hexdigest()[:8]


def show(request: Request, template: str, status: int = 200, policy: str = POLICY, **values: Any) -> Response:
    root = request.scope.get("root_path", "")
    place = {"root": root, "pages": root + PAGES, "path": route_path(request.scope)}
    text = _templates.get_template(f"{template}.html").render(place | values, signed_in=request.scope.get("signed_in"))
    # JSON can carry half of a surrogate pair, and UTF-8 cannot.
    return HTMLResponse(text.encode(errors="replace"), status, PRIVATE | {"Content-Security-Policy": policy})


def go_to(request: Request, path: str) -> Response:
    """After a form, so that reloading does not send it again. It names no scheme or host, which a proxy may change."""
    return RedirectResponse(request.scope["root_path"] + path, 303)


def error_page(request: Request, status: int, detail: str) -> Response:
    if status == 401:
        wanted = quote(route_path(request.scope)) + (f"?{request.url.query}" if request.scope["query_string"] else "")
        return show(request, "sign_in", status, wanted=wanted if request.method == "GET" else "/", error=None)
    if status in (404, 405):
        detail = "The address is wrong, or what it needs has been deleted."
    return show(request, "error", status, headline=_HEADLINES.get(status, "That did not work"), error=detail)
