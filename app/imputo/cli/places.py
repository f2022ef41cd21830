"""The arguments and options that say where a table is, and where the filled one goes."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from imputo.connectors.places import DatabaseTable, refuse_url
from imputo.errors import InvalidInputError


def arguments(metavar: str, help: str) -> Any:
    """They are one list, since --from and --to each take the place of one."""
    return typer.Argument(metavar=metavar, help=help, show_default=False)


def _option(name: str, metavar: str | None, help: str, panel: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


_IN, _OUT = "Reading from a database", "Writing the result"
From = Annotated[str | None, _option("--from", "URL", "A SQLAlchemy URL. Default: IMPUTO_FROM.", _IN)]
Table = Annotated[str | None, _option("--table", "NAME", "The table or view to read, or SCHEMA.NAME.", _IN)]
Query = Annotated[str | None, _option("--query", "SQL", "A SELECT in place of --table, or @FILE with one.", _IN)]
Schema = Annotated[str | None, _option("--schema", "NAME", "The schema of --table.", _IN)]
To = Annotated[str | None, _option("--to", "URL", "A SQLAlchemy URL. Default: IMPUTO_TO.", _OUT)]
ToTable = Annotated[str | None, _option("--to-table", "NAME", "The table to write, or SCHEMA.NAME.", _OUT)]
ToSchema = Annotated[str | None, _option("--to-schema", "NAME", "The schema of --to-table and --changes.", _OUT)]
Replace = Annotated[bool, _option("--replace", None, "Replace a table or a folder that exists.", _OUT)]
PartitionBy = Annotated[
    list[str] | None,
    _option("--partition-by", "COLUMN", "Makes OUT a folder with these partitions. Can be repeated.", _OUT),
]
Changes = Annotated[
    str | None,
    _option("--changes", "NAME", "List each changed cell in this file, or with --to-table in this table.", _OUT),
]
Key = Annotated[
    list[str] | None,
    _option("--key", "COLUMN", "Identifies a row in --changes. Default: the primary key. Can be repeated.", _OUT),
]


def source_table(url: str | None, name: str | None, query: str | None, schema: str | None) -> DatabaseTable | None:
    if url is None and name is None and query is None and schema is None:
        return None
    if not (url := url or os.environ.get("IMPUTO_FROM")) or bool(name) == bool(query):
        raise InvalidInputError("To read a database, give --from URL and either --table NAME or --query SQL.")
    if query and query.startswith("@"):
        query = _text_of(Path(query[1:]))
    return DatabaseTable(url, name, query=query, schema=schema)


def _text_of(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8. Save it as that.") from None


def target_table(url: str | None, name: str | None, schema: str | None) -> DatabaseTable | None:
    if url is None and name is None and schema is None:
        return None
    if not (url := url or os.environ.get("IMPUTO_TO")) or not name:
        raise InvalidInputError("To write to a database, give --to URL and --to-table NAME.")
    return DatabaseTable(url, name, schema=schema)


def settle(given: list[str] | None, **tables: DatabaseTable | None) -> list[str | DatabaseTable]:
    """Gives each of the named places: its table if it has one, and else the next argument."""
    remaining, wanted = list(given or ()), [name for name, table in tables.items() if not table]
    for text in remaining:
        refuse_url(text)
    if len(remaining) != len(wanted):
        expected = " and ".join(wanted) or "no argument beside the options"
        raise InvalidInputError(f"The command takes {expected}, but got {len(remaining)}. --help shows its forms.")
    return [table or remaining.pop(0) for table in tables.values()]


def check_target_options(source: object, target: str | DatabaseTable, partition_by: list[str] | None) -> None:
    """A source that is a str is a registered dataset, whose delimiter is not known here."""
    if isinstance(target, DatabaseTable):
        if partition_by:
            raise InvalidInputError("--partition-by applies to a folder, and not to --to-table. Leave it out.")
        return
    suffix = Path(target).suffix.lower()
    is_tabbed = isinstance(source, Path) and source.suffix.lower() in (".tsv", ".tab", ".txt")
    if suffix == ".tsv" and not is_tabbed and not isinstance(source, str):
        raise InvalidInputError("A filled CSV keeps the delimiter of IN, so it would be no TSV. Name it .csv.")
    if suffix in (".xls", ".sas7bdat", ".xpt"):
        raise InvalidInputError(f"Imputo reads {suffix} files, but writes none. Name it .xlsx, .csv or .sav.")
