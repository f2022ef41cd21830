"""Commands over the Python client. Each prints its record as JSON, and its warnings to standard error."""

import json
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import FiniteFloat, TypeAdapter

from imputo.cli import common, places
from imputo.connectors.places import DatabaseTable
from imputo.errors import InvalidInputError

if TYPE_CHECKING:
    from imputo.client import Client


class Resource(StrEnum):
    datasets = "datasets"
    jobs = "jobs"
    models = "models"


_DATA = "A file or a Parquet folder, or else the id or name of a registered dataset."
Data = Annotated[list[str] | None, places.arguments("[DATA]", _DATA)]
ExpiresIn = Annotated[float | None, typer.Option(help="Seconds until it is deleted.")]
ModelReference = Annotated[str, typer.Argument(help="An id, name, name:3 or name@alias.")]
Once = Annotated[str | None, typer.Option(help="Running the command again with this key creates nothing new.")]


def _client() -> "Client":
    from imputo.client import Client

    return Client()


def _data(given: str | DatabaseTable) -> Path | str | DatabaseTable:
    """A folder that merely shares a dataset's name is no table."""
    from imputo.connectors.folders import holds_parquet

    if isinstance(given, str) and (Path(given).is_file() or given.endswith("/") or holds_parquet(Path(given))):
        return Path(given)
    return given


def _print(record: dict[str, Any]) -> None:
    common.show_warnings(record.get("warnings", ()))
    typer.echo(json.dumps(record, indent=2))


def upload(
    paths: Annotated[list[str] | None, places.arguments("[IN]", "A file or a Parquet folder.")] = None,
    name: str | None = None,
    expires_in: ExpiresIn = None,
    read: common.Read = None,
    idempotency_key: Once = None,
    from_url: places.From = None,
    table: places.Table = None,
    query: places.Query = None,
    schema: places.Schema = None,
) -> None:
    """Register a table as a dataset."""
    [source] = places.settle(paths, IN=places.source_table(from_url, table, query, schema))
    options: dict[str, Any] = common.text_pairs(read) | {"expires_in": expires_in, "idempotency_key": idempotency_key}
    _print(_client().upload(source, name, **options))


def train(
    paths: Data = None,
    name: Annotated[str | None, typer.Option(help="The model becomes this name's next version.")] = None,
    alias: Annotated[str | None, typer.Option(help="Point NAME@ALIAS to the model once it is trained.")] = None,
    like: Annotated[str | None, typer.Option(help="A model whose column settings to keep.")] = None,
    method: common.Method = None,
    effort: common.Effort = None,
    option: common.MethodOptions = None,
    columns: common.Columns = None,
    rule: common.Rules = None,
    find_structure: common.FindStructure = True,
    find_rules: common.FindRules = True,
    seed: common.Seed = None,
    expires_in: ExpiresIn = None,
    read: common.Read = None,
    idempotency_key: Once = None,
    from_url: places.From = None,
    table: places.Table = None,
    query: places.Query = None,
    schema: places.Schema = None,
) -> None:
    """Train a model and wait for it. Fails if the job does."""
    [data] = places.settle(paths, DATA=places.source_table(from_url, table, query, schema))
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
        **common.findings(rule, find_structure, find_rules),
        seed=seed,
        expires_in=expires_in,
        idempotency_key=idempotency_key,
    )
    _print(client.promote(model["id"], alias) if alias else model)


def impute(
    model: ModelReference,
    paths: Annotated[
        list[str] | None, places.arguments("[DATA] [OUT]", f"{_DATA} Then the file or the folder to write.")
    ] = None,
    certainty: common.Certainty = False,
    draws: common.Draws = 0,
    seed: common.Seed = None,
    look_ahead: common.LookAhead = True,
    read: common.Read = None,
    fields: common.Fields = None,
    from_url: places.From = None,
    table: places.Table = None,
    query: places.Query = None,
    schema: places.Schema = None,
    to_url: places.To = None,
    to_table: places.ToTable = None,
    to_schema: places.ToSchema = None,
    replace: places.Replace = False,
    partition_by: places.PartitionBy = None,
    changes: places.Changes = None,
    key: places.Key = None,
) -> None:
    """Fill a table of any size with a trained model, by a bulk job."""
    tables = places.source_table(from_url, table, query, schema), places.target_table(to_url, to_table, to_schema)
    data, target = places.settle(paths, DATA=tables[0], OUT=tables[1])
    source = _data(data)
    places.check_target_options(source, target, partition_by)
    asked: dict[str, Any] = {"certainty": certainty, "draws": draws, "seed": seed} | common.fill_fields(
        look_ahead, key, fields
    )
    asked |= {"read": common.text_pairs(read), "changes": changes, "replace": replace}
    if isinstance(target, DatabaseTable):
        _print(_client().impute_to_table(model, source, target, **asked))
    else:
        _print(_client().impute_to_file(model, source, target, partition_by=partition_by, **asked))


def evaluate(
    paths: Data = None,
    method: Annotated[list[str] | None, typer.Option(help="A method to compare. Can be repeated.")] = None,
    model: Annotated[str | None, typer.Option(help="A trained model to score.")] = None,
    option: Annotated[list[str] | None, common.pairs_option("--option", "Such as mechanism=mar or rate=0.3.")] = None,
    columns: common.Columns = None,
    rule: common.Rules = None,
    find_structure: common.FindStructure = True,
    find_rules: common.FindRules = True,
    seed: common.Seed = None,
    read: common.Read = None,
    from_url: places.From = None,
    table: places.Table = None,
    query: places.Query = None,
    schema: places.Schema = None,
) -> None:
    """Hide known cells, and rank methods by how well they fill them."""
    [data] = places.settle(paths, DATA=places.source_table(from_url, table, query, schema))
    options = common.pairs(option) | ({"methods": method} if method else {})
    asked = {"model": model, "options": options, "columns": common.column_options(columns), "seed": seed}
    asked |= common.findings(rule, find_structure, find_rules)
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


def expire(
    resource: Resource,
    reference: str,
    seconds: Annotated[str, typer.Argument(help="From now until it is deleted, or the word never.")],
) -> None:
    """Set when a dataset, a model or a job's result is deleted."""
    expires_in = None if seconds == "never" else TypeAdapter(FiniteFloat).validate_python(seconds)
    _print(_client().set_expiry(resource.value, reference, expires_in))


def wait(job: str) -> None:
    """Wait for a job. Fails if the job does."""
    _print(_client().wait(job))


def cancel(job: str) -> None:
    """Cancel a job."""
    _print(_client().cancel(job))


COMMANDS: list[Callable[..., None]] = [
    upload,
    train,
    impute,
    evaluate,
    promote,
    list_,
    show,
    delete,
    expire,
    wait,
    cancel,
]
