"""The store's files. Each appears whole or not at all, and only its owner can read it."""

import gzip
import json
import os
import tempfile
from pathlib import Path

from imputo.errors import SetupError
from imputo.tables.table import Table

DATASET_FORMAT = 1


def write_atomically(path: Path, content: bytes) -> None:
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, suffix=".partial")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def write_table(path: Path, table: Table) -> None:
    """Gzipped JSON lines: a heading, then each column's cells as they were sent."""
    heading = {"format": DATASET_FORMAT, "names": list(table.columns), "read_as": table.read_as, "orders": table.orders}
    lines = (json.dumps(part).encode() for part in (heading, *table.columns.values()))
    write_atomically(path, gzip.compress(b"\n".join(lines), compresslevel=1))


def read_table(path: Path) -> Table:
    try:
        heading, *columns = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    except (OSError, EOFError, ValueError) as error:
        raise SetupError("The dataset's file is missing or damaged. Upload the table again.") from error
    return Table(
        dict(zip(heading["names"], columns, strict=True)), len(columns[0]), heading["read_as"], [], heading["orders"]
    )
