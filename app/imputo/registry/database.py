"""The registry's database, SQLite or PostgreSQL. On both, writers take turns, so what one has checked still holds."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from dbos import DBOS
from sqlalchemy import URL, Connection, Engine, Select, create_engine, event, exc, inspect
from sqlalchemy.orm import Session, sessionmaker
from sqlalchemy.schema import CreateSchema

from imputo.errors import ImputoError, InvalidInputError, SetupError
from imputo.registry import revisions
from imputo.registry.errors import DiskFullError, UnavailableError
from imputo.registry.postgresql import read_url

WAIT_SECONDS = 30
WRITE_LOCK = 0x696D7075746F  # any number that no other program locks in this database
# A process that stalls while it holds the lock loses its connection, and so cannot stop the others.
_TAKE_TURN = (
    f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'; SET LOCAL idle_in_transaction_session_timeout = '15s'; "
    f"SELECT pg_advisory_xact_lock({WRITE_LOCK})"
)


def _configure_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.isolation_level = None  # `_begin` starts transactions instead
    connection.execute("PRAGMA foreign_keys=ON")


def _begin(connection: Connection) -> None:
    writes = connection.get_execution_options().get("writes")
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
    else:
        connection.exec_driver_sql(_TAKE_TURN if writes else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")


def _explain(error: BaseException) -> ImputoError | None:
    """For the driver's errors that are no fault in Imputo."""
    code = getattr(error, "sqlite_errorname", None) or getattr(error, "sqlstate", None) or ""
    kinds = {kind.__name__ for kind in type(error).__mro__}  # both drivers use the names of the DB-API
    if code in ("SQLITE_FULL", "53100"):
        return DiskFullError()
    if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return SetupError("The store's registry.db is damaged. Restore the store from a backup.")
    if code.startswith("SQLITE_IOERR"):
        return UnavailableError("The registry cannot be written. Check that the store's disk has room and works.")
    if (code == "25P03" or kinds & {"OperationalError", "InterfaceError"}) and code != "SQLITE_ERROR":
        return UnavailableError("The database does not answer. Try again shortly, and check it if this lasts.")
    if "DataError" in kinds and "NUL" in str(error):
        return InvalidInputError("A name or reference holds a NUL character. Remove it.")
    if code == "22P05":
        return InvalidInputError("The database's encoding lacks a character of a name. Use a UTF8 database.")
    return None


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except exc.TimeoutError as error:
        raise UnavailableError("Every connection to the database is in use. Try again shortly.") from error
    except Exception as error:
        if explanation := _explain(getattr(error, "orig", error)):
            raise explanation from error
        raise


@contextmanager
def _opening(to_allow: str) -> Iterator[None]:
    """At the start, the operator gets the database's own words, and with a missing right the way to give it."""
    try:
        with explained():
            yield
    except (UnavailableError, exc.DBAPIError) as error:
        failure = error if isinstance(error, exc.DBAPIError) else error.__cause__ or error
        cause = getattr(failure, "orig", failure)
        taken = "Give Imputo a database of its own, or add ?schema=imputo to IMPUTO_DATABASE_URL."
        # The codes are for a missing right, for no schema that the user may use, and for a table's name that is taken.
        remedy = {"42501": to_allow, "3F000": to_allow, "42P07": taken}.get(getattr(cause, "sqlstate", ""), "")
        words = str(cause).partition("\n")[0].rstrip(".")
        raise SetupError(f"The database cannot be opened: {words}. {remedy}".strip()) from error


class Database:
    def __init__(self, engine: Engine, schema: str | None = None) -> None:
        # A schema holds the queue too, or two stores in one database would take each other's jobs.
        self._schema, self.queue_schema = schema, schema or "dbos"
        self.engine, self.is_local = engine, engine.dialect.name == "sqlite"
        self.url = engine.url.render_as_string(hide_password=False)
        event.listen(engine, "begin", _begin)
        self._readers = sessionmaker(engine, expire_on_commit=False)
        self._writers = sessionmaker(engine.execution_options(writes=True), expire_on_commit=False)
        self._turn, self._looking_turn = threading.Lock(), threading.Lock()
        self._compiled: dict[Select[*tuple[Any, ...]], tuple[str, dict[str, Any]]] = {}

    @classmethod
    def sqlite(cls, path: Path) -> Self:
        url = URL.create("sqlite", database=str(path))
        engine = create_engine(url, connect_args={"timeout": WAIT_SECONDS}, max_overflow=-1, paramstyle="named")
        event.listen(engine, "connect", _configure_sqlite)
        return cls(engine)

    @classmethod
    def postgresql(cls, text: str) -> Self:
        url, schema = read_url(text)
        engine = create_engine(url, pool_pre_ping=True, pool_size=5, max_overflow=5, pool_timeout=WAIT_SECONDS)
        return cls(engine, schema)

    @contextmanager
    def reading(self) -> Iterator[Session]:
        """Sees the registry as it was at one moment."""
        with explained(), self._readers() as session:
            yield session

    @contextmanager
    def writing(self) -> Iterator[Session]:
        # A process's writers queue here, where they keep no connection from its readers, and SQLite need not poll.
        if not self._turn.acquire(timeout=WAIT_SECONDS):
            raise UnavailableError("The database is too busy. Try again shortly.")
        try:
            with explained(), self._writers.begin() as session:
                yield session
        finally:
            self._turn.release()

    def look_up(self, query: Select[*tuple[Any, ...]], **parameters: Any) -> list[tuple[Any, ...]]:
        """For a constant query on a hot path: a tenth of the time of a session."""
        if not (compiled := self._compiled.get(query)):
            made = query.compile(self.engine)
            compiled = self._compiled[query] = made.string, dict(made.params or {})
        statement, defaults = compiled
        with explained():
            if self._looking:
                with self._looking_turn:
                    return self._looking.execute(statement, defaults | parameters).fetchall()
            with closing(self.engine.raw_connection()) as connection, closing(connection.cursor()) as cursor:
                cursor.execute(statement, defaults | parameters)
                return list(cursor.fetchall())

    @cached_property
    def _looking(self) -> sqlite3.Connection | None:
        """A look-up in SQLite takes less than borrowing a connection from the pool, so it has its own."""
        path = self.engine.url.database or ""
        return sqlite3.connect(path, WAIT_SECONDS, check_same_thread=False) if self.is_local else None

    def migrate(self) -> None:
        """Leaves a store from a newer release untouched."""
        with _opening("Connect as the user that made Imputo's tables."), self.reading() as session:
            revisions.refuse_if_newer(session.connection())
        user = self.engine.dialect.identifier_preparer.quote(self.engine.url.username or "USER")

        def making(schema: str) -> str:
            return f"Have the database's owner run: CREATE SCHEMA {schema} AUTHORIZATION {user}"

        if self._schema:
            with _opening(making(self._schema)), self.writing() as session:
                # IF NOT EXISTS would need the right to make the schema even where it is there.
                if not inspect(session.connection()).has_schema(self._schema):
                    session.execute(CreateSchema(self._schema))
        grant = f"Have the database's owner run: GRANT USAGE, CREATE ON SCHEMA {self._schema or 'public'} TO {user}"
        with _opening(grant):
            if self.is_local:
                with closing(self.engine.raw_connection()) as plain:
                    plain.cursor().execute("PRAGMA journal_mode=WAL")
            with self.writing() as session:
                revisions.upgrade(session.connection())
        with _opening(f"{making(self.queue_schema)}. If that schema is another's, add ?schema=imputo to the URL."):
            DBOS.migrate(self.url, schema=self.queue_schema)

    def close(self) -> None:
        self.engine.dispose()
        with self._looking_turn:
            if connection := vars(self).pop("_looking", None):
                connection.close()
