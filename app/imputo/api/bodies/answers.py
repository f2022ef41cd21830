"""A result as an HTTP answer: JSON, or a file with its facts in the headers."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from fastapi import HTTPException, Response
from pydantic import Field

from imputo.api.bodies.spool import Piece, Spool
from imputo.api.common import Output, WarningOut
from imputo.errors import Notice
from imputo.imputer.bulk import BulkOptions, fill_stream
from imputo.imputer.chunking import chunks_to_fill
from imputo.imputer.filling import Filling, impute
from imputo.imputer.model import FittedModel
from imputo.imputer.options import FillOptions
from imputo.imputer.result import Result, Row
from imputo.io.json.writer import json_bytes
from imputo.io.writing import MEDIA_TYPES, answer_format
from imputo.tables.read_options import Format
from imputo.tables.table import Table

LONGEST_HEADER = 3000  # common proxies allow 4 KB for all headers
ROWS_AT_ONCE = 1000  # one long call would keep every other request from running
_FORMATS: dict[str, Format] = {media_type: form for form, media_type in MEDIA_TYPES.items()} | {
    "application/x-parquet": "parquet",
    "application/jsonl": "jsonl",
    "application/jsonlines": "jsonl",
    "text/*": "csv",
}
_ANY = ("*/*", "application/*", "application/octet-stream")


class ImputeOut(Output):
    model: str = Field(description="The id of the model that answered.")
    seed: int
    rows: list[dict[str, Any]] = Field(description="The rows with the best single fill in each gap.")
    certainty: list[dict[str, float]] = Field(description="For each filled cell, the chance that it is right.")
    intervals: list[dict[str, list[int | float | str]]] = Field(description="For each filled number or date.")
    probabilities: list[dict[str, dict[str, float]]] = Field(description="For each filled category.")
    draws: list[list[dict[str, Any]]] = Field(description="Completed tables, for pooling by Rubin's rules.")
    withheld: list[dict[str, float]] | None = Field(
        None, description="With min_certainty: for each cell that stays empty, the certainty that its fill had."
    )
    raw: list[dict[str, Any]] | None = Field(None, description="Discriminator scores, or dropout passes.")
    structure: dict[str, Any] | None = Field(None, description="For a model with groups or time: their columns.")
    warnings: list[WarningOut]


def choose_format(accept: str, table: Table) -> Format:
    """The client's most preferred format, and among equals the one that it sent."""
    sent_as = answer_format(table)
    if accept.strip() in ("", "*/*"):
        return sent_as
    formats = _FORMATS | dict.fromkeys(_ANY, sent_as)
    if table.read_as.get("delimiter") == "\t":
        formats["text/tab-separated-values"] = "csv"
    offers = []
    for offer in accept.lower().split(","):
        kind, quality = offer.partition(";")[0].strip(), re.search(r";\s*q=([01](?:\.[0-9]*)?)", offer)
        if found := formats.get(kind):
            offers.append((float(quality[1]) if quality else 1.0, "*" not in kind, found == sent_as, found))
    if not offers or not max(offers)[0]:
        raise HTTPException(406, f"Accept names no format that Imputo writes: {', '.join(MEDIA_TYPES.values())}.")
    return max(offers)[-1]


def _warnings_header(notices: list[Notice]) -> str:
    shown = [asdict(notice) for notice in notices[:30]]
    while True:
        left_out = len(notices) - len(shown)
        more = Notice("more_warnings", None, f"{left_out} more warnings do not fit here. A JSON answer has them all.")
        text = json.dumps([*shown, asdict(more)] if left_out else shown).replace("\x7f", "\\u007f")
        if len(text) <= LONGEST_HEADER:
            return text
        shown.pop()


class _JsonList:
    """A list of the answer, to which each chunk adds its rows."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._pieces: list[Piece] = []

    def extend(self, rows: list[Row]) -> None:
        for start in range(0, len(rows), ROWS_AT_ONCE):
            if self._pieces:
                self._pieces.append(b",")
            self._pieces.append(self._spool.keep(json_bytes(rows[start : start + ROWS_AT_ONCE])[1:-1]))

    def pieces(self, before: bytes) -> list[Piece]:
        return [before + b"[", *self._pieces, b"]"]


def _lists_asked(options: FillOptions) -> dict[str, Callable[[Result], list[Row]]]:
    """The lists of a JSON answer that have an entry for each row."""
    asked: dict[str, Callable[[Result], list[Row]]] = {
        "rows": Result.rows,
        "certainty": Result.certainty,
        "intervals": Result.intervals,
        "probabilities": Result.probabilities,
    }
    if "min_certainty" in options.model_fields_set:
        asked["withheld"] = Result.withheld
    if options.raw:
        asked["raw"] = Result.raw
    return asked


def _last_fields(model: FittedModel, notices: list[Notice]) -> dict[str, Any]:
    if model.structure:
        return {"structure": model.structure.describe(model.column_names), "warnings": notices}
    return {"warnings": notices}


def short_json_answer(model_id: str, model: FittedModel, table: Table, options: FillOptions) -> Response:
    """Gives the bytes of `json_answer` in one piece, which is quicker for a few rows."""
    result = impute(model, table, options)
    answer: dict[str, Any] = {"model": model_id, "seed": result.seed}
    for name, rows_of in _lists_asked(options).items():
        answer[name] = rows_of(result)
    answer["draws"] = list(result.draws())
    answer |= _last_fields(model, result.notices)
    return Response(json_bytes(answer), headers={"Imputo-Model": model_id}, media_type=MEDIA_TYPES["json"])


def json_answer(model_id: str, model: FittedModel, table: Table, options: FillOptions, spool: Spool) -> Response:
    filling, asked = Filling(model, table, options, lambda _: spool.check(), spool.folder), _lists_asked(options)
    lists, draws = {name: _JsonList(spool) for name in asked}, [_JsonList(spool) for _ in range(options.draws)]
    for chunk in chunks_to_fill(model, table, options, as_json=True):
        spool.check()
        result = Result(chunk, *filling.fill(chunk), filling.seed, options.draws, [])
        for name, rows_of in asked.items():
            lists[name].extend(rows_of(result))
        for number, draw in enumerate(draws):
            draw.extend(result.draw(number))
    pieces: list[Piece] = [b'{"model":%b,"seed":%d' % (json_bytes(model_id), filling.seed)]
    for name, listed in lists.items():
        pieces += listed.pieces(b',"%b":' % name.encode())
    pieces.append(b',"draws":[')
    for number, draw in enumerate(draws):
        pieces += draw.pieces(b"," if number else b"")
    pieces.append(b"]," + json_bytes(_last_fields(model, filling.notices()))[1:])
    return spool.response(pieces, MEDIA_TYPES["json"], {"Imputo-Model": model_id})


def file_answer(model_id: str, model: FittedModel, table: Table, options: BulkOptions, spool: Spool) -> Response:
    written = fill_stream(model, table, spool.file, options, lambda _: spool.check(), spool.folder)
    headers = {
        "Imputo-Model": model_id,
        "Imputo-Seed": str(written.seed),
        "Imputo-Warnings": _warnings_header(written.notices),
        "Content-Disposition": f'attachment; filename="filled.{written.suffix}"',
    }
    return spool.response([range(spool.file.seek(0, os.SEEK_END))], written.media_type, headers)
