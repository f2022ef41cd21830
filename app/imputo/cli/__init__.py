"""The `imputo` command. Each subcommand imports what it needs, since torch takes seconds to load."""

import os

import typer

from imputo.cli import local, remote, service
from imputo.cli.common import reporting_errors

app = typer.Typer(
    help="Fills missing data and says how sure it is.",
    add_completion=False,
    pretty_exceptions_enable=False,
    no_args_is_help=True,
)


@app.callback()
def _before_torch_loads() -> None:
    # OpenMP threads that spin while they wait make training many times slower whenever anything else wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Training runs NumPy on a thread pool of its own.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


for _panel, _commands in (
    ("Without a server", local.COMMANDS),
    ("Calling a server, at IMPUTO_URL with IMPUTO_KEY", remote.COMMANDS),
    ("Running a server", service.COMMANDS),
):
    for _command in _commands:
        app.command(_command.__name__.rstrip("_"), rich_help_panel=_panel)(reporting_errors(_command))
