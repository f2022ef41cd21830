"""The `imputo` command. Each subcommand imports what it needs, since torch takes seconds to load."""

import csv
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from imputo.errors import ImputoError, SetupError
from imputo.example import example_rows
from imputo.logs import start_logging
from imputo.settings import Settings

app = typer.Typer(
    help="Fills missing data and says how sure it is.", add_completion=False, pretty_exceptions_enable=False
)


@app.callback()
def _before_torch_loads() -> None:
    # OpenMP threads that spin while they wait make training many times slower whenever anything else wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


@contextmanager
def _settings(**overrides: Any) -> Iterator[Settings]:
    """Also turns a fault in the setup into one line and a failing exit."""
    try:
        try:
            settings = Settings(**{name: value for name, value in overrides.items() if value is not None})
        except ValidationError as error:
            raise SetupError(
                "; ".join(f"IMPUTO_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
            ) from None
        yield settings
    except (ImputoError, OSError) as error:
        typer.echo(f"imputo: {error}", err=True)
        raise typer.Exit(1) from None


@contextmanager
def _until_signalled(settings: Settings) -> Iterator[None]:
    start_logging(settings.log_level)
    for kind in (signal.SIGINT, signal.SIGTERM):
        signal.signal(kind, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield


@app.command()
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

    with _settings(host=host, port=port, processes=processes) as settings, _until_signalled(settings):
        run_server(settings, worker)


@app.command()
def worker() -> None:
    """Run jobs. Any number of workers may share a store."""
    from imputo.jobs.child import Child

    with _settings() as settings, _until_signalled(settings), Child(settings.device) as child:
        from imputo.jobs.worker import Worker

        with Worker(settings, child):
            threading.Event().wait()


@app.command()
def key() -> None:
    """Show the API key that is required on an address other than loopback."""
    from imputo.registry.keys import full_keys

    with _settings() as settings:
        typer.echo("\n".join(full_keys(settings)))


@app.command()
def example(rows: Annotated[int, typer.Option(min=1)] = 300) -> None:
    """Print a made-up table of patients with gaps, as CSV."""
    table = example_rows(rows)
    writer = csv.DictWriter(sys.stdout, list(table[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(table)
