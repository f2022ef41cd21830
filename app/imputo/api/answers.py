"""A result as an HTTP answer: JSON, or a file with its facts in the headers."""

import io
import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastapi import HTTPException, Response
from pydantic import Field

from imputo.api.common import Output, WarningOut
from imputo.errors import Notice
from imputo.imputer import FillOptions, Imputer
from imputo.imputer.bulk import BulkOptions, fill_stream
from imputo.imputer.plain_rows import PlainAnswer
from imputo.imputer.result import Row
from imputo.tables.read_options import Format
from imputo.tables.table import Table
from imputo.tables.writing import MEDIA_TYPES
from imputo.tables.writing.json_file import json_bytes

LONGEST_HEADER = 3000  # common proxies allow 4 KB for all headers
ROWS_AT_ONCE = 1000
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
    warnings: list[WarningOut]


def choose_format(accept: str, table: Table) -> Format:
    """The client's most preferred format, and among equals the one that it sent."""
    sent_as: Format = table.read_as["format"]
    if accept in ("", "*/*"):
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


def _json_list(rows: list[Row]) -> bytes:
    """In pieces, since one long call would keep every other request from running."""
    if len(rows) <= ROWS_AT_ONCE:
        return json_bytes(rows)
    pieces = (rows[start : start + ROWS_AT_ONCE] for start in range(0, len(rows), ROWS_AT_ONCE))
    return b"[%b]" % b",".join(json_bytes(piece)[1:-1] for piece in pieces)


def _warnings_header(notices: list[Notice]) -> str:
    shown = [asdict(notice) for notice in notices[:30]]
    while True:
        left_out = len(notices) - len(shown)
        more = Notice("more_warnings", None, f"{left_out} more warnings do not fit here. A JSON answer has them all.")
        text = json.dumps(shown + [asdict(more)] * bool(left_out)).replace("\x7f", "\\u007f")
        if len(text) <= LONGEST_HEADER:
            return text
        shown.pop()


def _json_response(model_id: str, body: bytes) -> Response:
    return Response(body, media_type=MEDIA_TYPES["json"], headers={"Imputo-Model": model_id})


def json_answer(model_id: str, imputer: Imputer, table: Table, options: FillOptions) -> Response:
    result = imputer.impute(table, options)
    parts = {
        b"model": json_bytes(model_id),
        b"seed": b"%d" % result.seed,
        b"rows": _json_list(result.rows()),
        b"certainty": _json_list(result.certainty()),
        b"intervals": _json_list(result.intervals()),
        b"probabilities": _json_list(result.probabilities()),
        b"draws": b"[%b]" % b",".join(map(_json_list, result.draws())),
        **({b"withheld": _json_list(result.withheld())} if "min_certainty" in options.model_fields_set else {}),
        **({b"raw": _json_list(result.raw())} if options.raw else {}),
        b"warnings": json_bytes(result.notices),
    }
    return _json_response(model_id, b"{%b}" % b",".join(b'"%b":%b' % part for part in parts.items()))


def plain_answer(model_id: str, filled: PlainAnswer, seed: int) -> Response:
    return _json_response(model_id, json_bytes({"model": model_id, "seed": seed, **vars(filled)}))


def file_answer(model_id: str, imputer: Imputer, table: Table, options: BulkOptions, scratch: Path) -> Response:
    imputer.check_size(table, options)
    written = fill_stream(imputer, table, sink := io.BytesIO(), options, folder=scratch)
    headers = {
        "Imputo-Model": model_id,
        "Imputo-Seed": str(written.seed),
        "Imputo-Warnings": _warnings_header(written.notices),
        "Content-Disposition": f'attachment; filename="filled.{written.suffix}"',
    }
    return Response(sink.getvalue(), media_type=written.media_type, headers=headers)
