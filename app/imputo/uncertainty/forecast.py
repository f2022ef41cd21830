"""The calibrated distribution of every gap in some rows, and the fills and draws that follow from it."""

from dataclasses import dataclass
from functools import cached_property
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
        self.is_inside = outside is None
        self.excess = zeros(values, len(values)) if outside is None else library(values).amax(outside, 1)
        self.probabilities: dict[int, Array] = {}
        for column, members in found.categories.items():
            span = gaps.spans[column]
            blended = model.blend.of_column(column, members, gaps.share[span])
            features, excess = (
                category_features(members, found.signals[span], gaps.share[span]),
                self.excess[gaps.rows[span]],
            )
            self.probabilities[column] = model.categories[str(column)].apply(blended, features, excess)

    @cached_property
    def numbers(self) -> NumberForecast | None:
        model, gaps, found = self.model, self.gaps, self.estimates
        if not model.numbers or not gaps.number_count:
            return None
        columns, share = gaps.columns[gaps.numbers], gaps.share[gaps.numbers]
        blended = (model.blend.weights(columns, share) * found.numbers).sum(1)
        cells = NumberCells.of(model.domains, columns, blended, found.numbers, found.signals[gaps.numbers], share)
        errors = model.numbers.errors(cells)
        if not self.is_inside:
            # A column that follows the outlying one exactly would move by as many standard deviations.
            excess = self.excess[gaps.rows[gaps.numbers]]
            errors = errors.widened(0.7 * excess * cells.domain.spread / cells.domain.typical_error, excess)
        return NumberForecast(model.numbers, cells, errors)

    def fills(self, level: float | None, median: bool) -> Fills:
        xp, gaps = library(self.values), self.gaps
        levels = ([(1 - level) / 2, (1 + level) / 2] if level else []) + [0.5] * median
        found = zeros(self.values, 2 + len(levels), len(gaps.rows))
        for column, probabilities in self.probabilities.items():
            span = gaps.spans[column]
            found[0, span], found[1, span] = as_float64(probabilities.argmax(1)), xp.amax(probabilities, 1)
        own = found[:, gaps.numbers]
        if numbers := self.numbers:
            if levels:
                own[2:] = numbers.quantiles(beside(np.array(levels)[:, None].repeat(gaps.number_count, 1), own))
            own[0] = numbers.cells.domain.obey(own[-1] if median else numbers.cells.centre)
            own[1] = numbers.chance_right(own[0])
        return Fills(found[0], found[1], own[2 : 4 if level else 2].T)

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
