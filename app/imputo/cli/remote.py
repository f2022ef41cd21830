"""Commands over the Python client. Each prints its record as JSON, and its warnings to standard error."""

import json
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from imputo.cli import common
from imputo.errors import InvalidInputError

if TYPE_CHECKING:
    from imputo.client import Client


class Resource(StrEnum):
    datasets = "datasets"
    jobs = "jobs"
    models = "models"


Data = Annotated[str, typer.Argument(help="A file, or else the id or name of a registered dataset.")]
ModelReference = Annotated[str, typer.Argument(help="An id, name, name:3 or name@alias.")]
Once = Annotated[str | None, typer.Option(help="Running the command again with this key creates nothing new.")]


def _client() -> "Client":
    from imputo.client import Client

    return Client()


def _data(given: str) -> Path | str:
    return Path(given) if Path(given).is_file() else given


def _print(record: dict[str, Any]) -> None:
    common.show_warnings(record.get("warnings", ()))
    typer.echo(json.dumps(record, indent=2))


def upload(
    source: common.Source,
    name: str | None = None,
    expires_in: Annotated[float | None, typer.Option(help="Seconds until it is deleted.")] = None,
    read: common.Read = None,
    idempotency_key: Once = None,
) -> None:
    """Register a file as a dataset."""
    options: dict[str, Any] = common.text_pairs(read) | {"expires_in": expires_in, "idempotency_key": idempotency_key}
    _print(_client().upload(source, name, **options))


def train(
    data: Data,
    name: Annotated[str | None, typer.Option(help="The model becomes this name's next version.")] = None,
    alias: Annotated[str | None, typer.Option(help="Point NAME@ALIAS to the model once it is trained.")] = None,
    like: Annotated[str | None, typer.Option(help="A model whose column settings to keep.")] = None,
    method: common.Method = None,
    effort: common.Effort = None,
    option: common.MethodOptions = None,
    columns: common.Columns = None,
    seed: common.Seed = None,
    read: common.Read = None,
    idempotency_key: Once = None,
) -> None:
    """Train a model and wait for it. Fails if the job does."""
    if alias and not name:
        raise InvalidInputError("--alias needs --name.")
    client = _client()
    model = client.train(
        _data(data),
        name,
        read=common.text_pairs(read),
        like=like,
        method=method,
        options=common.method_options(effort, option),
        columns=common.column_options(columns),
        seed=seed,
        idempotency_key=idempotency_key,
    )
    _print(client.promote(model["id"], alias) if alias else model)


def impute(
    model: ModelReference,
    data: Data,
    target: common.Target,
    certainty: common.Certainty = False,
    draws: common.Draws = 0,
    seed: common.Seed = None,
    read: common.Read = None,
    fields: common.Fields = None,
) -> None:
    """Fill a table of any size with a trained model, by a bulk job."""
    if isinstance(table := _data(data), Path):
        common.check_paths(table, target)
    asked = {"certainty": certainty, "draws": draws, "seed": seed} | common.pairs(fields)
    _print(_client().impute_to_file(model, table, target, read=common.text_pairs(read), **asked))


def evaluate(
    data: Data,
    method: Annotated[list[str] | None, typer.Option(help="A method to compare. Can be repeated.")] = None,
    model: Annotated[str | None, typer.Option(help="A trained model to score.")] = None,
    option: Annotated[list[str] | None, common.pairs_option("--option", "Such as mechanism=mar or rate=0.3.")] = None,
    columns: common.Columns = None,
    seed: common.Seed = None,
    read: common.Read = None,
) -> None:
    """Hide known cells, and rank methods by how well they fill them."""
    options = common.pairs(option) | ({"methods": method} if method else {})
    asked = {"model": model, "options": options, "columns": common.column_options(columns), "seed": seed}
    _print(_client().evaluate(_data(data), read=common.text_pairs(read), **asked))


def promote(model: ModelReference, alias: str) -> None:
    """Point NAME@ALIAS to a model."""
    _print(_client().promote(model, alias))


def list_(resource: Resource) -> None:
    """Print all datasets, jobs or models, newest first, as one line of JSON each."""
    for record in _client().each(resource.value):
        typer.echo(json.dumps(record))


def show(resource: Resource, reference: str) -> None:
    """Print one dataset, job or model."""
    _print(_client().get(resource.value, reference))


def delete(resource: Resource, reference: str) -> None:
    """Delete a dataset, a model, or a job with its result."""
    _client().delete(resource.value, reference)


def wait(job: str) -> None:
    """Wait for a job. Fails if the job does."""
    _print(_client().wait(job))


def cancel(job: str) -> None:
    """Cancel a job."""
    _print(_client().cancel(job))


COMMANDS: list[Callable[..., None]] = [upload, train, impute, evaluate, promote, list_, show, delete, wait, cancel]
