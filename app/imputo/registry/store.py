"""The store folder: opens its database, brings it up to date, and knows where its files are."""

import secrets
import sqlite3
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from dbos import DBOS
from filelock import FileLock
from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.orm import Session, sessionmaker

from imputo.errors import SetupError
from imputo.registry.files import write_atomically

WRITE_GRACE_SECONDS = 600


def _configure(connection: sqlite3.Connection, _: Any) -> None:
    connection.isolation_level = None  # `_begin` starts transactions instead
    connection.execute("PRAGMA foreign_keys=ON")


def _begin(connection: Connection) -> None:
    # A writer takes the lock before it reads, so that what it checked still holds when it writes.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.datasets, self.models, database = (
            self.folder / "datasets",
            self.folder / "models",
            self.folder / "registry.db",
        )
        for path in (self.folder, self.datasets, self.models):
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.url = URL.create("sqlite", database=str(database)).render_as_string()
        self.engine = create_engine(self.url, connect_args={"timeout": 30}, max_overflow=-1)
        event.listen(self.engine, "connect", _configure)
        event.listen(self.engine, "begin", _begin)
        self._writer = self.engine.execution_options(writes=True)
        self._readers, self._writers = (sessionmaker(e, expire_on_commit=False) for e in (self.engine, self._writer))
        with self._start_lock():
            if not database.exists():
                database.touch(mode=0o600)
            self._migrate()

    def _start_lock(self) -> FileLock:
        return FileLock(self.folder / "start.lock")

    def _migrate(self) -> None:
        plain = self.engine.raw_connection()
        plain.cursor().execute("PRAGMA journal_mode=WAL")
        plain.close()
        config = Config()
        config.set_main_option("script_location", "imputo.registry:migrations")
        try:
            with self._writer.begin() as connection:
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        except CommandError as error:
            raise SetupError(f"A newer Imputo wrote the store at {self.folder} ({error}). Upgrade Imputo.") from error
        DBOS.migrate(self.url)

    def reading(self) -> Session:
        return self._readers()

    def writing(self) -> AbstractContextManager[Session]:
        return self._writers.begin()

    def dataset_path(self, dataset_id: str) -> Path:
        return self.datasets / f"{dataset_id}.jsonl.gz"

    def model_path(self, model_id: str) -> Path:
        return self.models / f"{model_id}.safetensors"

    def api_key(self) -> str:
        """Made on first use."""
        path = self.folder / "api_key"
        with self._start_lock():
            if not path.exists() or not path.read_text().strip():
                write_atomically(path, secrets.token_urlsafe(32).encode())
        return path.read_text().strip()

    def remove_partial_files(self) -> None:
        """Deletes what a crash left half-written. A file without a record stays: the registry may be an old backup."""
        for path in self.folder.glob("*/*.partial"):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > WRITE_GRACE_SECONDS:
                    path.unlink()
