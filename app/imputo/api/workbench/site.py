"""Puts the pages on the app."""

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from imputo.api.middleware.access import Keys
from imputo.api.workbench import datasets, jobs, lists, models, sign_in, swagger
from imputo.api.workbench.browsers import FILES
from imputo.api.workbench.rendering import STATIC


def add_pages(app: FastAPI, keys: list[tuple[str, str | None]]) -> None:
    """Each key comes with the one path that it is limited to, if any."""
    app.state.keys = Keys(keys)
    app.mount(FILES, StaticFiles(directory=STATIC))
    for pages in (sign_in, lists, datasets, jobs, models, swagger):
        app.include_router(pages.router, include_in_schema=False)
    swagger.complete_schema(app, needs_key=bool(keys))
