"""A fitted model, and how it answers a request."""

import secrets
from typing import Any, Self

import numpy as np
import torch

from imputo import artefact
from imputo.errors import InvalidInputError, Notice, TooLargeError
from imputo.imputer.fields import Field
from imputo.imputer.request import FillOptions, ReadColumn, read_request, row_keys
from imputo.imputer.result import ColumnResult, Result
from imputo.methods import METHODS
from imputo.stored import stored
from imputo.tables.table import MOST_CELLS, Table
from imputo.uncertainty.calibrated import Calibrated
from imputo.uncertainty.context import FAR_OUTSIDE
from imputo.uncertainty.holdout import CHUNK_ROWS
from imputo.uncertainty.noise import RowNoise

DRAWN_ROWS_AT_ONCE = 20_000


def _constant_result(read: ReadColumn, draws: int) -> ColumnResult:
    field, count = read.field, int(read.gaps.sum())
    fill = np.full(count, field.constant)
    # Laplace's rule of succession: a value that never varied may still do so.
    certainty = np.full(count, (field.observed_count + 1) / (field.observed_count + 2))
    spread = fill[:, None].repeat(2, 1) if field.limits else certainty[:, None]
    return ColumnResult(read, fill, certainty, spread, fill[:, None].repeat(draws, 1))


@stored("imputer")
class Imputer:
    method: str
    fields: list[Field]
    model: Calibrated
    notices: list[Notice]

    def save(self) -> bytes:
        return artefact.dump(self)

    @classmethod
    def load(cls, content: bytes, device: torch.device | str = "cpu") -> Self:
        return artefact.load(content, torch.device(device))

    @property
    def column_names(self) -> list[str]:
        return [field.column.name for field in self.fields]

    def describe(self) -> list[dict[str, Any]]:
        return [field.describe() for field in self.fields]

    def impute(self, table: Table, options: FillOptions | None = None) -> Result:
        options = options or FillOptions()
        self._check_size(table, options)
        seed = secrets.randbelow(2**32) if options.seed is None else options.seed
        read, notices = read_request(self.fields, table, options)
        keys = row_keys(table, options, notices)
        used = [column for column in read if column.field.used]
        values = torch.from_numpy(np.column_stack([column.values for column in used])).to(self.model.copula.device)
        notices += self._range_notices(used, values) + self._method_notices(options)
        check_strict(options, notices)
        results = self._fill(used, values, keys, seed, options)
        for column in read:
            if column.field.constant is not None and column.gaps.any():
                results[column.column.name] = _constant_result(column, options.draws)
        in_order = [results[name] for name in self.column_names if name in results]
        return Result(table, read, in_order, seed, options.draws, notices)

    def _check_size(self, table: Table, options: FillOptions) -> None:
        copies = 1 + options.draws + (200 if options.raw and METHODS[self.method].raw_output == "dropout_passes" else 0)
        if table.row_count * len({*table.columns, *self.column_names}) * copies > MOST_CELLS:
            raise TooLargeError(
                f"The answer would have over {MOST_CELLS:,} cells, which is the limit. Send the rows in pieces, with "
                "row_offset and the same seed."
            )

    def _range_notices(self, used: list[ReadColumn], values: torch.Tensor) -> list[Notice]:
        notices = []
        for read, far in zip(used, (self.model.context.excess(values) > FAR_OUTSIDE).T.cpu().numpy(), strict=True):
            if far.any():
                message = (
                    f"{far.sum()} values lie far outside the training range, the first in row {far.argmax() + 1}. "
                    "Fills in those rows are less certain. Check the unit."
                )
                notices.append(Notice("outside_training_range", read.column.name, message))
        return notices

    def _method_notices(self, options: FillOptions) -> list[Notice]:
        method, notices = METHODS[self.method], []
        if options.draws and not method.draws_pool_validly:
            message = f"Draws from {method.name!r} have not passed the pooling check. For inference, train with 'auto'."
            notices.append(Notice("draws_not_validated", None, message))
        if options.raw and not method.raw_output:
            notices.append(Notice("no_raw_output", None, f"The method {method.name!r} has no raw output."))
        return notices

    def _fill(
        self, used: list[ReadColumn], values: torch.Tensor, keys: list[str], seed: int, options: FillOptions
    ) -> dict[str, ColumnResult]:
        wanted = torch.from_numpy(np.column_stack([column.gaps for column in used])).to(values.device)
        with_gaps = wanted.any(1).nonzero()[:, 0]
        if not len(with_gaps):
            return {}
        parts: list[list[list[np.ndarray]]] = [[] for _ in used]
        for rows in with_gaps.split(min(CHUNK_ROWS, DRAWN_ROWS_AT_ONCE // max(1, options.draws))):
            chunk = values[rows]
            forecast, tables = self.model.forecast(chunk), chunk[None][:0]
            if options.draws:
                tables = forecast.draws(options.draws, RowNoise.of(seed, [keys[row] for row in rows.tolist()], chunk))
            for column, filled in enumerate(forecast.fills(options.level, options.point == "median")):
                # The model also fills unseen categories, which are no gaps to the user.
                asked = wanted[rows, column]
                kept = asked[forecast.gaps[:, column]]
                found = [filled.fill[kept], filled.certainty[kept], filled.spread[kept], tables[:, asked, column].T]
                if options.raw and filled.raw is not None:
                    found.append(filled.raw[kept])
                parts[column].append([tensor.cpu().numpy() for tensor in found])
        return {
            read.column.name: ColumnResult(read, *map(np.concatenate, zip(*chunks, strict=True)))
            for read, chunks in zip(used, parts, strict=True)
            if read.gaps.any()
        }


def check_strict(options: FillOptions, notices: list[Notice]) -> None:
    if options.strict and notices:
        causes = " ".join(
            f"{notice.column}: {notice.message}" if notice.column else notice.message for notice in notices
        )
        raise InvalidInputError(f"strict is set, and the request has warnings. {causes}")
