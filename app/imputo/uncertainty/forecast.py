"""The calibrated distribution of every gap in some rows, and the fills and draws that follow from it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from imputo.numerics.arrays import Array, as_float64, beside, library, normal_level, normal_score, positions, zeros
from imputo.numerics.gaps import Gaps
from imputo.uncertainty.context import FAR_OUTSIDE
from imputo.uncertainty.features import NumberCells, category_features
from imputo.uncertainty.noise import RowNoise, choose
from imputo.uncertainty.numbers import NumberForecast

if TYPE_CHECKING:
    from imputo.uncertainty.calibrated import Calibrated


@dataclass(frozen=True)
class Fills:
    """For all cells of the gaps."""

    fill: Array
    certainty: Array
    intervals: Array  # [numeric cells, 2], or without columns where none were asked for


class Forecast:
    def __init__(self, model: "Calibrated", values: Array, gaps: Gaps) -> None:
        self.model, self.values, self.gaps = model, values, gaps
        self.estimates = found = model.predictor.estimate(values, gaps)
        outside = model.range.excess(values)
        self.excess = zeros(values, len(values)) if outside is None else library(values).amax(outside, 1)
        excess = self.excess[gaps.rows]
        self.probabilities: dict[int, Array] = {}
        for column, members in found.categories.items():
            span = gaps.spans[column]
            blended = model.blend.of_column(column, members, gaps.share[span])
            features = category_features(members, found.signals[span], gaps.share[span])
            self.probabilities[column] = model.categories[str(column)].apply(blended, features, excess[span])
        self.numbers = None
        if model.numbers and gaps.number_count:
            columns, share, excess = gaps.columns[gaps.numbers], gaps.share[gaps.numbers], excess[gaps.numbers]
            blended = (model.blend.weights(columns, share) * found.numbers).sum(1)
            cells = NumberCells.of(model.domains, columns, blended, found.numbers, found.signals[gaps.numbers], share)
            errors = model.numbers.errors(cells)
            if outside is not None:
                # A column that follows the outlying one exactly would move by as many standard deviations.
                errors = errors.widened(0.7 * excess * cells.domain.spread / cells.domain.typical_error, excess)
            self.numbers = NumberForecast(model.numbers, cells, errors)

    def fills(self, level: float | None, median: bool) -> Fills:
        xp, gaps = library(self.values), self.gaps
        fill, certainty = zeros(self.values, 2, len(gaps.rows))
        quantiles = zeros(self.values, 0, gaps.number_count)
        for column, probabilities in self.probabilities.items():
            span = gaps.spans[column]
            fill[span], certainty[span] = as_float64(probabilities.argmax(1)), xp.amax(probabilities, 1)
        if numbers := self.numbers:
            if levels := ([(1 - level) / 2, (1 + level) / 2] if level else []) + [0.5] * median:
                quantiles = numbers.quantiles(beside(np.array(levels)[:, None].repeat(gaps.number_count, 1), fill))
            fill[gaps.numbers] = points = numbers.cells.domain.obey(quantiles[-1] if median else numbers.cells.centre)
            certainty[gaps.numbers] = numbers.chance_right(points)
        return Fills(fill, certainty, quantiles[: 2 if level else 0].T)

    def draws(self, count: int, noise: RowNoise) -> Array:
        """[draws, rows, columns]: completed tables."""
        gaps, tables = self.gaps, self.values + zeros(self.values, count, 1, 1)
        for column, probabilities in self.probabilities.items():
            rows = gaps.rows[gaps.spans[column]]
            tables[:, rows, column] = choose(probabilities, noise.uniform(rows, count, column, stage=0))
        numeric = slice(None), gaps.rows[gaps.numbers], gaps.columns[gaps.numbers]
        if self.numbers:
            tables[numeric] = self.numbers.quantiles(self._levels(count, noise)[numeric])
        if self.model.sampler:
            # The regressions know nothing of rows far outside the training range, so those keep their wide draws.
            self.model.sampler.refine(
                tables, (self.values != self.values) & (self.excess <= FAR_OUTSIDE)[:, None], noise
            )
        if self.numbers:
            tables[numeric] = self.numbers.cells.domain.snap(tables[numeric])
        return tables

    def _levels(self, count: int, noise: RowNoise) -> Array:
        """[draws, rows, columns]: correlated as the errors of a row's numbers are."""
        rows, columns = positions(len(self.values), self.values), range(self.values.shape[1])
        uniform = library(rows).stack([noise.uniform(rows, count, column, stage=0) for column in columns], 2)
        # The far tail of the calibrated distribution is conjecture, and one draw from it could swamp a mean.
        return normal_level(normal_score(uniform) @ self.model.copula.T).clip(1e-3, 1 - 1e-3)
