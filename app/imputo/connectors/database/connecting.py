"""Connects to a database, and words its errors so that they hold no password."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from imputo.connectors.database.generic import Database
from imputo.connectors.database.postgresql import PostgreSQL
from imputo.connectors.database.sqlite import SQLite
from imputo.connectors.places import DatabaseError
from imputo.database_url import parse_url

BACKENDS: dict[str, type[Database]] = {"postgresql": PostgreSQL, "sqlite": SQLite}
_SECRET_PARAMETER = re.compile("pass|pwd|secret|token|key|odbc_connect", re.IGNORECASE)


class Address:
    def __init__(self, text: str | sa.URL, role: str) -> None:
        """`role` is "source" or "target"."""
        text = text if isinstance(text, str) else text.render_as_string(hide_password=False)
        url, self._role = parse_url(text, f"The {role}'s URL"), role
        self._backend = BACKENDS.get(url.get_backend_name(), Database)
        self._url = self._backend.prepared_url(url)

    @property
    def is_absent(self) -> bool:
        return self._backend.is_absent(self._url)

    def _failure(self, error: BaseException) -> DatabaseError:
        # SQLAlchemy's own message adds the statement, with cells of the table.
        message, url = str(getattr(error, "orig", None) or error), self._url
        secrets = [url.password or ""]
        for name, values in url.normalized_query.items():
            if _SECRET_PARAMETER.search(name):
                secrets += values
        for secret in filter(None, secrets):
            message = message.replace(secret, "***")
        return DatabaseError(f"The {self._role} database failed: {' '.join(message.split())[:1000]}")

    def _engine(self) -> sa.Engine:
        try:
            return sa.create_engine(self._url, poolclass=sa.NullPool, hide_parameters=True)
        except (ImportError, sa.exc.NoSuchModuleError):
            raise DatabaseError(
                f"The driver for {self._url.drivername}:// is not installed. Install it beside Imputo, or name "
                "another in the URL."
            ) from None
        except (sa.exc.SQLAlchemyError, ValueError, TypeError) as error:
            raise self._failure(error) from None

    @contextmanager
    def connected(self, writes: bool = False) -> Iterator[Database]:
        """What is not committed by the end of the block is rolled back."""
        engine = self._engine()
        try:
            connection = engine.connect()
        except Exception as error:  # A driver raises what it likes at a parameter that it does not know.
            raise self._failure(error) from None
        try:
            with connection:
                yield self._backend(connection).begin(writes)
        except (sa.exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
            raise self._failure(error) from None
