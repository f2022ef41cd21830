"""Saves the table of changes, which a fill makes as Parquet, in the file that was asked for."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq

from imputo.connectors.places import refuse_url
from imputo.errors import InvalidInputError
from imputo.io.csv.writer import write_csv
from imputo.io.parquet.reader import read_arrow
from imputo.io.parquet.row_groups import read_row_groups
from imputo.io.sheet import Block, Sheet
from imputo.whole_file import check_target


def check_changes_file(target: Path) -> None:
    refuse_url(target)
    if target.suffix.lower() not in (".parquet", ".csv"):
        raise InvalidInputError("The file of changes is Parquet or CSV. Name it .parquet or .csv.")
    check_target(target)


def save_changes(changes: Path, partial: Path, suffix: str) -> None:
    if suffix.lower() == ".parquet":
        shutil.copyfile(changes, partial)
        return

    def blocks() -> Iterator[Block]:
        return (Block(read_arrow(group), {}) for group in read_row_groups(changes))

    outline = read_arrow(pq.read_schema(changes).empty_table())
    with partial.open("wb") as sink:
        write_csv(Sheet(outline, {}, [], [], [], pq.read_metadata(changes).num_rows, blocks), sink)
