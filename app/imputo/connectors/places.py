"""Where a table comes from or goes to, and what tells that two such places are the same."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from imputo.errors import ImputoError, InvalidInputError

# The files and tables that a source reads or a target would change, each under a name that spelling does not affect.
Footprint = set[Hashable]


class DatabaseError(ImputoError):
    """A database that holds a source or a target refused, or did not answer."""


@dataclass(frozen=True)
class DatabaseTable:
    """A table, or the rows of a query, at a SQLAlchemy URL. The URL never leaves this process."""

    url: str = field(repr=False)
    name: str | None = None
    _: KW_ONLY
    query: str | None = None
    schema: str | None = None

    def __post_init__(self) -> None:
        if bool(self.name) == bool(self.query):
            raise InvalidInputError("Give either the name of a table or a query.")
        if self.query and self.schema:
            raise InvalidInputError("A schema goes with the name of a table. In a query, write it into the SQL.")
        for text in filter(None, (self.name, self.schema, self.query)):
            refuse_url(text)


@dataclass(frozen=True)
class ParquetFolder:
    path: Path
    partition_by: Sequence[str] | None = None  # None keeps the partitions of a source that is a folder.


def refuse_url(place: Path | str) -> None:
    """As a path or a name it would be repeated in messages, or be sent to the service, with its password."""
    if re.match(r"\s*[\w+]{2,}:/", str(place)):  # A Path drops the second slash.
        raise InvalidInputError(
            "A URL stands where a path or a name belongs. Give a database with --from or --to, or as a DatabaseTable."
        )


def footprint_of(paths: Iterable[Path]) -> Footprint:
    statuses = (path.stat() for path in paths if path.exists())
    return {(status.st_dev, status.st_ino) for status in statuses}
