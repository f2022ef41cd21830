"""Commands that run the service, or work on its store."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from imputo.logs import start_logging
from imputo.settings import Settings


@contextmanager
def _until_signalled(**overrides: Any) -> Iterator[Settings]:
    settings = Settings(**{name: value for name, value in overrides.items() if value is not None})
    start_logging(settings.log_level)
    for kind in (signal.SIGINT, signal.SIGTERM):
        signal.signal(kind, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield settings


def serve(
    host: Annotated[
        str | None, typer.Option(help="Default 127.0.0.1. Any other than loopback requires an API key.")
    ] = None,
    port: Annotated[int | None, typer.Option(help="Default 8000.")] = None,
    processes: Annotated[int | None, typer.Option(help="How many API processes. Default 1.")] = None,
    worker: Annotated[bool, typer.Option(help="Also run jobs.")] = True,
) -> None:
    """Start the API, and a worker beside it."""
    from imputo.api.running import run_server

    with _until_signalled(host=host, port=port, processes=processes) as settings:
        run_server(settings, worker)


def worker() -> None:
    """Run jobs. Any number of workers may share a store."""
    from imputo.jobs.child import Child

    with _until_signalled() as settings, Child(settings.device) as child:
        from imputo.jobs.worker import Worker

        with Worker(settings, child):
            threading.Event().wait()


def key() -> None:
    """Show the API key that is required on an address other than loopback."""
    from imputo.registry.keys import full_keys

    typer.echo("\n".join(full_keys(Settings())))


def backup(folder: Annotated[Path, typer.Argument(help="A folder that does not exist yet.")]) -> None:
    """Copy the store as it is at one moment. The service may be running."""
    from imputo.registry.backup import back_up

    typer.echo(f"Backed up {back_up(Settings(), folder)}.")


def restore(folder: Annotated[Path, typer.Argument(help="What `imputo backup` made.")]) -> None:
    """Copy a backup into an empty store: a folder, or PostgreSQL and S3."""
    from imputo.registry.backup import restore_into

    typer.echo(f"Restored {restore_into(Settings(), folder)}.")


COMMANDS: list[Callable[..., None]] = [serve, worker, key, backup, restore]
