"""Signing in with a key, and out."""

import re
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Depends, HTTPException, Request, Response

from imputo.api.common import Served
from imputo.api.middleware.access import Keys
from imputo.api.workbench.browsers import COOKIE, SIGN_IN, SIGN_OUT
from imputo.api.workbench.rendering import go_to, show
from imputo.registry import sign_ins

router = APIRouter()

MOST_FORM_BYTES = 2**13
# Browsers take //host and /\host for another site.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


async def _keys(request: Request) -> Keys:
    return request.app.state.keys


Accepted = Annotated[Keys, Depends(_keys)]


@router.get(SIGN_IN)
async def get_sign_in(request: Request, keys: Accepted) -> Response:
    return show(request, "sign_in", wanted="/", error=None) if keys.full else go_to(request, "/")


@router.post(SIGN_IN)
async def sign_in(request: Request, keys: Accepted, service: Served) -> Response:
    # Anyone may send this, so it must not take from the room that the holders of keys share.
    if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > MOST_FORM_BYTES:
        raise HTTPException(413, "No key is so long.")
    form = await request.form(max_files=0)
    key, wanted = str(form.get("key", "")).strip(), str(form.get("wanted", ""))
    wanted = wanted if _OWN_PATH.fullmatch(wanted) else "/"
    if None not in (limits := keys.limits(key.encode())):
        limited = "This key is for a program, and does not open these pages. Sign in with a full key."
        return show(request, "sign_in", 403, wanted=wanted, error=limited if limits else "This key is not right.")
    token = await to_thread.run_sync(sign_ins.sign_in, service.store, key)
    # Behind a proxy, only the browser knows whether it speaks HTTPS.
    secure = request.headers.get("origin", "").startswith("https:")
    answer = go_to(request, wanted)
    answer.set_cookie(
        COOKIE, token, path=request.scope["root_path"] or "/", secure=secure, httponly=True, samesite="lax"
    )
    return answer


@router.post(SIGN_OUT)
def sign_out(request: Request, keys: Accepted, service: Served) -> Response:
    sign_ins.sign_out(service.store, keys.full, request.cookies.get(COOKIE, ""))
    answer = go_to(request, SIGN_IN)
    answer.delete_cookie(COOKIE, path=request.scope["root_path"] or "/")
    return answer
