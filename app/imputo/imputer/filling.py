"""Fills the gaps of one request, whole or a chunk at a time. Every caller comes through here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from imputo.calibration.training_range import FAR_OUTSIDE
from imputo.errors import Notice
from imputo.imputer.core import FillRequest
from imputo.imputer.model import FittedModel
from imputo.imputer.options import FillOptions
from imputo.imputer.piece_files import FilledPiece, PieceRows
from imputo.imputer.pieces import RelatedPieces, fill_piece
from imputo.imputer.request import ReadColumn, Reading, Request
from imputo.imputer.result import ColumnResult, Result
from imputo.imputer.stages import fill_values
from imputo.methods.autoencoder import MOST_DROPOUT_PASSES
from imputo.rules.wording import rule_text
from imputo.tables.limits import check_request_size
from imputo.tables.table import Table


def _constant_result(read: ReadColumn, draws: int) -> ColumnResult:
    variable, count = read.variable, int(read.gaps.sum())
    fill = np.full((count, 1), variable.constant)
    certainty = np.full((count, 1), variable.constant_certainty)
    nothing = fill[:, :0]
    intervals, probabilities = (fill.repeat(2, 1), nothing) if variable.is_numeric else (nothing, certainty)
    return ColumnResult(read, fill[:, 0], certainty[:, 0], intervals, probabilities, fill.repeat(draws, 1), nothing)


def _median_level(result: ColumnResult, order: list[int]) -> ColumnResult:
    codes = np.array(order)[(result.probabilities[:, order].cumsum(1) >= 0.5).argmax(1)]
    return replace(result, fill=codes.astype(float), certainty=result.probabilities[np.arange(len(codes)), codes])


class Filling:
    def __init__(
        self,
        model: FittedModel,
        table: Table,
        options: FillOptions,
        report: Callable[[float], None] | None = None,
        folder: Path | None = None,
        filled: Iterable[FilledPiece] | None = None,
    ) -> None:
        """`report` hears the share of the work that is done, and may raise to stop it. Files go to `folder`."""
        self._model, self._options, self._row_count = model, options, table.row_count
        self.request, self.seed = Request(model, table, options), options.chosen_seed()
        self.pieces = RelatedPieces(model, table, options, report, folder, filled) if model.structure else None

    def _asked(self, intervals: bool, keys: Sequence[str]) -> FillRequest:
        model, options = self._model, self._options
        return FillRequest(
            level=options.level if intervals else None,
            median=options.point == "median",
            raw=options.raw and model.trained_with.raw_output is not None,
            draws=options.draws,
            seed=self.seed,
            keys=keys,
            device=model.device,
            look_ahead=options.look_ahead,
            fill_not_applicable=options.fill_not_applicable,
        )

    def fill_piece(self, piece: PieceRows, intervals: bool) -> FilledPiece:
        """For a `Filling` in another process, which takes all such pieces as `filled`."""
        return fill_piece(self._model, self.request, piece, self._asked(intervals, ()))

    def fill(self, chunk: Table, intervals: bool = True) -> tuple[Reading, list[ColumnResult]]:
        """The results are of the columns that have a gap."""
        model, options, reading = self._model, self._options, self.request.read(chunk)
        known = model.rules.ranges_of(reading.values) if model.rulebook else reading.values.take(model.in_core, 1)
        far_outside = model.core.calibration.range.excess(known) > FAR_OUTSIDE
        self.request.warnings.count("outside_training_range", chunk, far_outside, model.in_core)
        asked = self._asked(intervals, self.request.keys(chunk) if options.draws else ())
        found = (
            self.pieces.fill(self.request, chunk, reading, asked) if self.pieces else fill_values(model, reading, asked)
        )
        results = {index: ColumnResult(reading.column(index), *filled) for index, filled in found.items()}
        for index, variable in enumerate(model.schema.variables):
            if variable.constant is not None and index not in results and reading.gaps[:, index].any():
                results[index] = _constant_result(reading.column(index), options.draws)
        if model.rulebook:
            return reading, self._under_rules(chunk, reading, results)
        return reading, [self._adjusted(chunk, index, results[index]) for index in sorted(results)]

    def _under_rules(self, chunk: Table, reading: Reading, results: dict[int, ColumnResult]) -> list[ColumnResult]:
        """Takes out the cells that do not apply, adjusts the others, and warns of the rules that the rows break."""
        rules, warnings, filled, kept = self._model.rules, self.request.warnings, reading.values.copy(), []
        for index, result in sorted(results.items()):
            if index in rules.conditions:
                warnings.add_not_applicable(index, int(np.isnan(result.fill).sum()), rules.conditions[index])
                result = result.only(~np.isnan(result.certainty))
            if len(result.rows):
                kept.append(self._adjusted(chunk, index, result))
                filled[result.rows, index] = kept[-1].fill
        for rule, rows in rules.breaches(reading.values, filled):
            warnings.add_breach(rule_text(rules, rule), chunk, rows)
        return kept

    def _is_ruled(self, index: int) -> bool:
        return self._model.rulebook is not None and index in self._model.rules.ruled

    def _adjusted(self, chunk: Table, index: int, result: ColumnResult) -> ColumnResult:
        options, variable, warnings = self._options, result.read.variable, self.request.warnings
        if options.point == "median" and variable.order and not self._is_ruled(index):
            result = _median_level(result, variable.order)
        if variable.circle:
            result = replace(result, intervals=variable.circle.within_a_turn(result.intervals, result.fill[:, None]))
        if (shift := self.request.shifts.get(index)) and not self._is_ruled(index):
            moved = [values + shift for values in (result.fill, result.intervals, result.draws)]
            limits = (np.nan, np.nan) if result.read.limits is None else result.read.limits[:, result.rows]
            low, high = np.fmax(variable.low, limits[0]), np.fmin(variable.high, limits[1])
            fill, intervals, draws = (values.T.clip(low, high).T for values in moved)
            warnings.add(
                "delta_clipped",
                chunk,
                index,
                result.rows[(abs(fill - moved[0]) > 0) | (abs(draws - moved[2]) > 0).any(1)],
            )
            result = replace(result, fill=fill, intervals=intervals, draws=draws)
        if options.min_certainty and (withheld := result.chances < options.min_certainty).any():
            warnings.add("below_min_certainty", chunk, index, result.rows[withheld])
            result = replace(result, withheld=withheld)
        return result

    def share_done(self, chunk: Table) -> float:
        """Of the work, once this chunk is filled."""
        share = (chunk.first_row + chunk.row_count) / max(1, self._row_count)
        return self.pieces.share_done(share) if self.pieces else share

    def notices(self) -> list[Notice]:
        """These are of all chunks so far. Under `strict` they are an error."""
        method, options, notices = self._model.trained_with, self._options, self.request.warnings.all_notices()
        if self.pieces:
            notices += self.pieces.notices()
        if options.draws and not method.draws_pool_validly:
            message = f"Draws from {method.name!r} have not passed the pooling check. For inference, train with 'auto'."
            notices.append(Notice("draws_not_validated", None, message))
        if not options.look_ahead and (structure := self._model.structure):
            if structure.time is None:
                notices.append(
                    Notice("no_time", None, "The model has groups and no time, so look_ahead changes nothing.")
                )
            elif options.draws and method.draws_pool_validly:
                message = "Draws that do not look ahead are made row by row, and have not passed the pooling check."
                notices.append(Notice("draws_not_validated", None, message))
        if options.raw and not method.raw_output:
            notices.append(Notice("no_raw_output", None, f"The method {method.name!r} has no raw output."))
        options.check_strict(notices)
        return notices


def check_size(model: FittedModel, table: Table, options: FillOptions) -> None:
    """Refuses an answer that is too large for one request."""
    copies = 1 + options.draws
    if options.raw and model.trained_with.raw_output == "dropout_passes":
        copies += MOST_DROPOUT_PASSES
    check_request_size(table.row_count, max(len(table.columns), len(model.columns)), copies)


def impute(model: FittedModel, table: Table, options: FillOptions | None = None) -> Result:
    """Fills a whole table in memory."""
    options = options or FillOptions()
    check_size(model, table, options)
    filling = Filling(model, table, options)
    return Result(table, *filling.fill(table), filling.seed, options.draws, filling.notices())
