"""Copies one store into another, of either kind. A backup is simply a store in a folder."""

import shutil
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import Table, insert, select, update
from sqlalchemy.orm import Session

from imputo.errors import ConflictError, NotFoundError, SetupError
from imputo.registry.database import Database
from imputo.registry.files import Files
from imputo.registry.keys import KEY_FILE
from imputo.registry.records import FILE_COLUMNS, Base, File, Job, Process, SignIn
from imputo.registry.storage import Folder, sync
from imputo.registry.store import REGISTRY, Store
from imputo.registry.upkeep import keeping_up
from imputo.settings import Settings

# The files table is written as the files are. Processes and sign-ins are not copied, and a worker rebuilds the queue.
_LEFT_OUT = (File.__table__, Process.__table__, SignIn.__table__)
_RECORDS = [table for table in Base.metadata.sorted_tables if table not in _LEFT_OUT]

Snapshot = dict[Table, list[dict[str, Any]]]


def _snapshot(database: Database) -> Snapshot:
    with database.reading() as session:
        return {table: list(map(dict, session.execute(select(table)).mappings())) for table in _RECORDS}


def _file_keys(snapshot: Snapshot) -> set[str]:
    return {row[name] for rows in snapshot.values() for row in rows for name in FILE_COLUMNS if row.get(name)}


def _require_empty(session: Session) -> None:
    if any(session.execute(select(table).limit(1)).first() for table in _RECORDS):
        raise ConflictError("The store is not empty, and nothing in it is overwritten. Restore into a new one.")


def _copy(database: Database, files: Files, target: Store) -> str:
    """The records come last and at once, so a copy that fails leaves an empty store."""
    copies: dict[str, str] = {}
    with ExitStack() as unfinished, target.workspace() as workspace:
        # Files never change, so only what was added or deleted meanwhile takes another round.
        snapshot = _snapshot(database)
        while wanted := _file_keys(snapshot) - copies.keys():
            for key in sorted(wanted):
                with suppress(NotFoundError):
                    with (workspace / "file").open("wb") as file:
                        file.writelines(files.chunks(key))
                    adding = target.files.adding(workspace / "file", str(Path(key).parent), Path(key).suffix)
                    copies[key] = unfinished.enter_context(adding)
            if lost := wanted - copies.keys():
                snapshot = _snapshot(database)
                if lost & _file_keys(snapshot):
                    raise SetupError("The registry names a file that it does not list. Restore it from a backup.")
        with target.writing() as session:
            _require_empty(session)
            for table, rows in snapshot.items():
                for row in rows:
                    for name in filter(row.get, FILE_COLUMNS):
                        row[name] = target.files.keep(session, copies[row[name]]).key
                    session.execute(insert(table), row)
            released = {"status": "queued", "progress": 0.0, "started_at": None}
            session.execute(update(Job).where(Job.status == "running").values(released))
    counts = {table.name: len(rows) for table, rows in snapshot.items()}
    return ", ".join(f"{counts[name]} {name}" for name in ("datasets", "models", "jobs"))


def _copy_key(source: Path, target: Path) -> None:
    if (source / KEY_FILE).exists() and not (target / KEY_FILE).exists():
        shutil.copy(source / KEY_FILE, target)


def _require_store(folder: Path) -> None:
    if not (folder / REGISTRY).is_file():
        raise SetupError(f"There is no store or backup at {folder}.")


def back_up(settings: Settings, folder: Path) -> str:
    if not settings.database_url:
        _require_store(settings.store)
    if folder.exists():
        raise ConflictError(f"{folder} exists, and is not overwritten. Name a new folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with Store(settings) as source, TemporaryDirectory(".partial", f"{folder.name}.", folder.parent) as parent:
        partial = Path(parent) / "store"
        with Store(Settings(store=partial, database_url=None, storage_url=None)) as target:
            copied = _copy(source.database, source.files, target)
        _copy_key(source.folder, partial)
        (partial / "scratch").rmdir()
        partial.rename(folder)
        sync(folder.parent)
    return copied


def restore_into(settings: Settings, folder: Path) -> str:
    """The backup is only read. One from an earlier release is migrated in a copy of its registry."""
    _require_store(folder)
    with Store(settings) as target, keeping_up(target, settings.dead_after_seconds), target.workspace() as workspace:
        with target.reading() as session:
            _require_empty(session)
        for name in (REGISTRY, f"{REGISTRY}-wal"):  # the second is there if the folder is a copy of a crashed store
            with suppress(FileNotFoundError):
                shutil.copyfile(folder / name, workspace / name)
        with closing(Database.sqlite(workspace / REGISTRY)) as database:
            database.migrate()
            copied = _copy(database, Files(database, Folder(folder), workspace), target)
        _copy_key(folder, target.folder)
    return copied
