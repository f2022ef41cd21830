"""Brings a source into one file, and takes the filled file on to its target.

A target appears whole or not at all, and is never the source. All that can be refused is refused before the work.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

from imputo.connectors.changes_file import check_changes_file, save_changes
from imputo.connectors.folders import (
    FolderSource,
    Partitioning,
    check_folder,
    folder_footprint,
    partition_columns,
    write_folder,
)
from imputo.connectors.places import DatabaseTable, Footprint, ParquetFolder, footprint_of, refuse_url
from imputo.errors import InvalidInputError
from imputo.whole_file import check_target, format_of, replacing

if TYPE_CHECKING:
    from imputo.connectors.database.source import DatabaseSource

Source = Path | DatabaseTable


@dataclass(frozen=True)
class Destination:
    target: Path | ParquetFolder | DatabaseTable
    changes: Path | str | None = None  # a file, or the name of a table in the target's database
    replace: bool = False  # A file is replaced in any case.

    @classmethod
    def of(
        cls,
        source: object,
        target: Path | str | DatabaseTable,
        changes: Path | str | None,
        partition_by: Sequence[str] | None,
        replace: bool,
    ) -> Self:
        """Tells a file from a folder. A folder is filled into a folder, unless the name ends as a file's does."""
        if isinstance(target, DatabaseTable):
            return cls(target, changes, replace)
        refuse_url(target)
        path, changes = Path(target), Path(changes) if changes else None
        follows_source = isinstance(source, Path) and source.is_dir() and not format_of(path) and not path.is_file()
        if partition_by is not None or str(target).endswith("/") or path.is_dir() or follows_source:
            names = [partition_by] if isinstance(partition_by, str) else partition_by
            return cls(ParquetFolder(path, names), changes, replace)
        return cls(path, changes, replace)


@dataclass(frozen=True)
class Transfer:
    """The local files of one fill."""

    source: Path | None
    filled: Path
    changes: Path | None
    fields: dict[str, Any]  # of an impute job


def _open_database(table: DatabaseTable, scratch: Path) -> "DatabaseSource":
    from imputo.connectors.database.source import DatabaseSource

    return DatabaseSource(table, scratch / "rows")


class _Extraction:
    """A source that is open, and not read yet."""

    def __init__(self, source: Source | None, scratch: Path) -> None:
        self.database = _open_database(source, scratch) if isinstance(source, DatabaseTable) else None
        self.folder = FolderSource(source) if isinstance(source, Path) and source.is_dir() else None
        self._file, self._extract = source if isinstance(source, Path) else None, scratch / "source.parquet"
        if isinstance(source, Path) and not source.exists():
            refuse_url(source)
            raise InvalidInputError(f"There is no file or folder {source}.")
        self.reader = self.database or self.folder

    @property
    def footprint(self) -> Footprint:
        return self.reader.footprint if self.reader else footprint_of([self._file] if self._file else [])

    def as_file(self) -> Path | None:
        if not self.reader:
            return self._file
        self.reader.extract(self._extract)
        return self._extract


@contextmanager
def _extraction(source: Source | None) -> Iterator[tuple[_Extraction, Path]]:
    with TemporaryDirectory(prefix="imputo-") as scratch:
        yield _Extraction(source, Path(scratch)), Path(scratch)


@contextmanager
def as_one_file(source: Source) -> Iterator[Path]:
    with _extraction(source) as (extraction, _):
        file = extraction.as_file()
        assert file
        yield file


class _Delivery:
    def __init__(self, destination: Destination, extraction: _Extraction) -> None:
        self._target, self._replace, self._extraction = destination.target, destination.replace, extraction
        self.changes_file = destination.changes if isinstance(destination.changes, Path) else None
        self._database = None
        if isinstance(self._target, DatabaseTable):
            from imputo.connectors.database.target import DatabaseTarget

            changes_table = destination.changes if isinstance(destination.changes, str) else None
            self._database = DatabaseTarget(self._target, changes_table, self._replace)

    def _partitioning(self, target: ParquetFolder) -> Partitioning:
        if target.partition_by is None and self._extraction.folder:
            return self._extraction.folder.partitioning
        return Partitioning(target.partition_by or ())

    def _footprint(self) -> Footprint:
        files = [path for path in (self._target, self.changes_file) if isinstance(path, Path)]
        found = footprint_of(place for file in files for place in (file, *file.resolve().parents))
        if isinstance(self._target, ParquetFolder):
            found |= folder_footprint(self._target.path)
        return found | self._database.footprint if self._database else found

    def check(self) -> None:
        if self._footprint() & self._extraction.footprint:
            raise InvalidInputError(
                "The target is the same file, folder or table as the source, or one is part of the other, so nothing "
                "would show which cells were filled. Name another."
            )
        if self._database:
            self._database.check()
        elif isinstance(self._target, ParquetFolder):
            check_folder(self._target.path, self._replace)
            if self._extraction.reader:
                partition_columns(self._partitioning(self._target).names, self._extraction.reader.names)
        elif isinstance(self._target, Path):
            check_target(self._target)
        if self.changes_file:
            check_changes_file(self.changes_file)
            target = self._target.path if isinstance(self._target, ParquetFolder) else self._target
            if isinstance(target, Path) and self.changes_file.resolve().is_relative_to(target.resolve()):
                raise InvalidInputError("The changes need a file of their own, outside the target. Name another.")

    def deliver(self, transfer: Transfer) -> None:
        if self._database:
            changes = None if self.changes_file else transfer.changes
            self._database.write(transfer.filled, changes, self._extraction.database, transfer.fields.get("key", []))
        elif isinstance(self._target, ParquetFolder):
            write_folder(transfer.filled, self._target.path, self._partitioning(self._target), self._replace)


def _job_fields(destination: Destination, extraction: _Extraction, given: dict[str, Any]) -> dict[str, Any]:
    if isinstance(destination.target, Path):
        fields = {"format": format_of(destination.target)} | given
    elif given.get("format") in (None, "parquet"):
        fields = given | {"format": "parquet"}
    else:
        raise InvalidInputError("format applies only to a target that is a file. Leave it out.")
    if destination.changes:
        own_key = extraction.database.key if extraction.database else []
        key = given.get("key") or own_key or given.get("id_column") or []
        fields |= {"changes": True, "key": [key] if isinstance(key, str) else list(key)}
    return fields


@contextmanager
def transferring(source: Source | None, destination: Destination, fields: dict[str, Any]) -> Iterator[Transfer]:
    """The block makes the filled file and the changes, and its end delivers them. A source of None is not local."""
    with _extraction(source) as (extraction, scratch), ExitStack() as unfinished:
        delivery, fields = _Delivery(destination, extraction), _job_fields(destination, extraction, fields)
        delivery.check()
        file = extraction.as_file()
        if extraction.database:
            delivery.check()  # Reading may have shown more of its footprint.
        changes_file = unfinished.enter_context(replacing(delivery.changes_file)) if delivery.changes_file else None
        filled = scratch / "filled.parquet"
        if isinstance(destination.target, Path):
            filled = unfinished.enter_context(replacing(destination.target))
        transfer = Transfer(file, filled, scratch / "changes.parquet" if destination.changes else None, fields)
        yield transfer
        if changes_file and transfer.changes and delivery.changes_file:
            save_changes(transfer.changes, changes_file, delivery.changes_file.suffix)
        delivery.deliver(transfer)
