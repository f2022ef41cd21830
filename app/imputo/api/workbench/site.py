"""Puts the pages on the app."""

from fastapi import FastAPI


def add_pages(app: FastAPI, keys: list[tuple[str, str | None]]) -> None:
    """Each key comes with the one path that it is limited to, if any."""
    app.state.keys = keys
