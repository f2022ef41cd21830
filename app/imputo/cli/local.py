"""Commands that need no server."""

import csv
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import TypeAdapter
from tqdm import tqdm

from imputo.cli import common, places
from imputo.errors import Notice
from imputo.example import example_rows
from imputo.settings import Settings

if TYPE_CHECKING:
    from imputo.connectors.transfer import Transfer
    from imputo.tables.table import Table

IN_MEMORY_BYTES = 50 * 2**20


@contextmanager
def _bar(name: str) -> Iterator[Callable[[float], None]]:
    with tqdm(desc=name, total=1.0, disable=None, bar_format="{l_bar}{bar}| {elapsed}", leave=False) as bar:

        def report(progress: float) -> None:
            bar.update(min(progress, 0.999) - bar.n)

        yield report


def _is_small(source: Path) -> bool:
    """Parquet may be many times smaller than its rows, so it is judged by those."""
    from imputo.io.footprint import reading_bytes

    size = source.stat().st_size
    if source.suffix.lower() == ".parquet":
        with source.open("rb") as file:
            size = reading_bytes(file, size)
    return size <= IN_MEMORY_BYTES


@contextmanager
def _opened(source: Path, read: dict[str, str], folder: Path) -> Iterator["Table"]:
    """A large table waits on the disk, and is taken from there a column or a chunk at a time."""
    from imputo.io.datasets import open_dataset, store_file
    from imputo.io.reading import read_file
    from imputo.tables.read_options import ReadOptions

    options = ReadOptions.model_validate(read)
    if _is_small(source):
        yield read_file(io.BytesIO(source.read_bytes()), options)
        return
    with NamedTemporaryFile(prefix=".", suffix=".partial", dir=folder) as stored:
        store_file(source, Path(stored.name), options)
        yield open_dataset(Path(stored.name))


def _fill(transfer: "Transfer", read: dict[str, str], method: str | None, learning: dict[str, Any]) -> list[Notice]:
    from imputo.imputer.bulk import AuditedOptions, fill_into
    from imputo.imputer.changes import Changes, key_columns
    from imputo.imputer.fitting import fit
    from imputo.methods.catalogue import DEFAULT_METHOD

    assert transfer.source
    options = AuditedOptions.model_validate(transfer.fields)
    with _opened(transfer.source, read, transfer.filled.parent) as table:
        key_columns(table, options.key)  # A wrong name is refused before the training.
        with _bar("train") as report:
            model = fit(table, method or DEFAULT_METHOD, **learning, device=Settings().device, report=report)
        # The model is not kept and has no id, so the changes name its method.
        changes = Changes(transfer.changes, options.key, model.method) if transfer.changes else None
        with _bar("fill") as report:
            written = fill_into(model, table, transfer.filled, options, report, changes)
    return model.notices + [notice for notice in written.notices if notice not in model.notices]


def fill(
    paths: Annotated[
        list[str] | None,
        places.arguments(
            "[IN] [OUT]",
            "A file or a Parquet folder with gaps, and the one to write, in the format that its name says.",
        ),
    ] = None,
    certainty: common.Certainty = False,
    draws: common.Draws = 0,
    seed: Annotated[int, typer.Option(help="Seeds the training and the draws.")] = 0,
    method: common.Method = None,
    effort: common.Effort = None,
    option: common.MethodOptions = None,
    columns: common.Columns = None,
    rule: common.Rules = None,
    find_structure: common.FindStructure = True,
    find_rules: common.FindRules = True,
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
    """Learn from a table and fill its gaps, in one step."""
    tables = places.source_table(from_url, table, query, schema), places.target_table(to_url, to_table, to_schema)
    given, target = places.settle(paths, IN=tables[0], OUT=tables[1])
    source = Path(given) if isinstance(given, str) else given
    places.check_target_options(source, target, partition_by)

    from imputo.connectors.transfer import Destination, transferring
    from imputo.schema.options import ColumnOptions, DeclaredRule

    learning = common.findings(rule, find_structure, find_rules) | {
        "options": common.method_options(effort, option),
        "columns": TypeAdapter(dict[str, ColumnOptions]).validate_python(common.column_options(columns)),
        "seed": seed,
    }
    TypeAdapter(list[DeclaredRule]).validate_python(learning.get("rules", []))
    asked = {"certainty": certainty, "draws": draws, "seed": seed} | common.fill_fields(look_ahead, key, fields)
    with transferring(source, Destination.of(source, target, changes, partition_by, replace), asked) as transfer:
        notices = _fill(transfer, common.text_pairs(read), method, learning)
    common.show_warnings(map(asdict, notices))


def example(rows: Annotated[int, typer.Option(min=1)] = 300) -> None:
    """Print a made-up table of patients with gaps, as CSV."""
    table = example_rows(rows)
    writer = csv.DictWriter(sys.stdout, list(table[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(table)


COMMANDS: list[Callable[..., None]] = [fill, example]
