"""A result as an HTTP answer: JSON, or a file with its facts in the headers."""

import json
import re
from dataclasses import asdict, dataclass
from typing import Any

from fastapi import HTTPException, Response
from pydantic import Field

from imputo.api.common import Output, WarningOut
from imputo.api.uploads import CSV, JSON, PARQUET
from imputo.errors import InvalidInputError, Notice
from imputo.imputer import FillOptions, Result
from imputo.imputer.model import check_strict
from imputo.imputer.result import Row
from imputo.tables.files import Source
from imputo.tables.writing import write_csv, write_parquet

LONGEST_HEADER = 3000  # common proxies allow 4 KB for all headers
ROWS_AT_ONCE = 1000
_FORMATS = {JSON: JSON, CSV: CSV, PARQUET: PARQUET, "application/x-parquet": PARQUET, "text/*": CSV}


class ImputeOut(Output):
    model: str = Field(description="The id of the model that answered.")
    seed: int
    rows: list[dict[str, Any]] = Field(description="The rows with the best single fill in each gap.")
    certainty: list[dict[str, float]] = Field(description="For each filled cell, the chance that it is right.")
    intervals: list[dict[str, list[int | float | str]]] = Field(description="For each filled number or date.")
    probabilities: list[dict[str, dict[str, float]]] = Field(description="For each filled category.")
    draws: list[list[dict[str, Any]]] = Field(description="Completed tables, for pooling by Rubin's rules.")
    raw: list[dict[str, Any]] | None = Field(None, description="Discriminator scores, or dropout passes.")
    warnings: list[WarningOut]


def choose_format(accept: str, sent_as: str) -> str:
    """The client's most preferred format, and among equals the one that it sent."""
    offers = []
    for offer in (accept.lower().strip() or "*/*").split(","):
        kind, quality = offer.partition(";")[0].strip(), re.search(r";\s*q=([01](?:\.[0-9]*)?)", offer)
        if found := sent_as if kind in ("*/*", "application/*", "application/octet-stream") else _FORMATS.get(kind):
            offers.append((float(quality[1]) if quality else 1.0, "*" not in kind, found == sent_as, found))
    if not offers or not max(offers)[0]:
        raise HTTPException(406, f"Accept names no format that Imputo writes. Ask for {JSON}, {CSV} or {PARQUET}.")
    return max(offers)[-1]


def _json_list(rows: list[Row]) -> bytes:
    """In pieces, since one long call would keep every other request from running."""
    pieces = (rows[start : start + ROWS_AT_ONCE] for start in range(0, len(rows), ROWS_AT_ONCE))
    texts = (json.dumps(piece, separators=(",", ":"), allow_nan=False, ensure_ascii=False)[1:-1] for piece in pieces)
    return b"[%b]" % b",".join(text.encode() for text in texts)


def _warnings_header(notices: list[Notice]) -> str:
    shown = [asdict(notice) for notice in notices[:30]]
    while True:
        left_out = len(notices) - len(shown)
        more = Notice("more_warnings", None, f"{left_out} more warnings do not fit here. A JSON answer has them all.")
        text = json.dumps(shown + [asdict(more)] * bool(left_out)).replace("\x7f", "\\u007f")
        if len(text) <= LONGEST_HEADER:
            return text
        shown.pop()


@dataclass(frozen=True)
class Answer:
    model_id: str
    result: Result
    options: FillOptions

    def as_json(self, as_sent: list[Row] | None) -> Response:
        result, sent = self.result, self.result.sent_rows(as_sent)
        parts = {
            "model": json.dumps(self.model_id).encode(),
            "seed": b"%d" % result.seed,
            "rows": _json_list(result.rows(sent)),
            "certainty": _json_list(result.certainty()),
            "intervals": _json_list(result.intervals()),
            "probabilities": _json_list(result.probabilities()),
            "draws": b"[%b]" % b",".join(map(_json_list, result.draws(sent))),
            **({"raw": _json_list(result.raw())} if self.options.raw else {}),
            "warnings": _json_list([asdict(notice) for notice in result.notices]),
        }
        body = b"{%b}" % b",".join(b'"%b":%b' % (name.encode(), part) for name, part in parts.items())
        return Response(body, media_type=JSON, headers={"Imputo-Model": self.model_id})

    def as_file(self, source: Source, media_type: str, certainty: bool) -> Response:
        if self.options.raw:
            raise InvalidInputError(f"A file has no place for raw output. Send the header 'Accept: {JSON}'.")
        sheet = self.result.sheet(source, certainty, self.options.row_offset + 1)
        if media_type == CSV:
            content, encoding = write_csv(sheet)
            media_type, suffix = f"{CSV}; charset={encoding}", "csv"
        else:
            content, suffix = write_parquet(sheet), "parquet"
        check_strict(self.options, sheet.notices)
        headers = {
            "Imputo-Model": self.model_id,
            "Imputo-Seed": str(self.result.seed),
            "Imputo-Warnings": _warnings_header(self.result.notices + sheet.notices),
            "Content-Disposition": f'attachment; filename="filled.{suffix}"',
        }
        return Response(content, media_type=media_type, headers=headers)
