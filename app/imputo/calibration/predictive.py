"""The predictive distribution of every gap in some rows, and the fills that follow from it.

A number is the blend of the estimates plus an error whose distribution the error network gives. A category has the
blend's probabilities, tempered. A fill's certainty is the chance under that distribution that it is right.
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from imputo.array_types import Floats, Mask
from imputo.calibration.blending import Blend
from imputo.calibration.categories import CategoryCalibration
from imputo.calibration.domain import Domains
from imputo.calibration.error_network import NumberCalibration, NumberDistribution
from imputo.calibration.features import NumberCells, category_features
from imputo.calibration.training_range import DOUBT_OUTSIDE, FAR_OUTSIDE, TrainingRange
from imputo.methods.contract import Batch, Estimates, Member
from imputo.numerics.matrix import Matrix
from imputo.numerics.twins import twin_of
from imputo.stored import stored


@stored("calibration")
class Calibration:
    range: TrainingRange
    blend: Blend
    categories: list[CategoryCalibration | None]
    domains: Domains
    numbers: NumberCalibration | None
    copula: Floats  # the Cholesky factor of the correlation between the errors of a row's numbers


class Fills(NamedTuple):
    """These are for all cells of a batch."""

    fill: Floats
    certainty: Floats
    intervals: Floats  # [numeric cells, 2], or without columns where none were asked for
    probabilities: dict[int, Floats]


class PredictiveDistribution:
    def __init__(self, calibration: Calibration, batch: Batch, estimates: Estimates) -> None:
        self.calibration, self.batch, self.estimates = calibration, batch, estimates
        self.outside = calibration.range.excess(batch.values)
        self.is_outside = bool(np.count_nonzero(self.outside))
        # For each cell to fill, this is how far out of range the cells lie that it depends on.
        self.excess: Floats = np.zeros(len(batch.rows))
        if self.is_outside:
            sources = self.outside.any(0)
            dependence = calibration.range.dependence[:, sources][batch.columns]
            self.excess = (self.outside[:, sources][batch.rows] * dependence).max(1)
        for seen in calibration.range.narrower:
            if span := batch.spans.get(seen.column):
                self.excess[span] = np.maximum(self.excess[span], seen.excess(batch.values[batch.rows[span]]))

    @classmethod
    def of(cls, calibration: Calibration, batch: Batch, method: Member) -> Self:
        """Runs the method, and again where a far cell could drag off the estimate of a gap that is unrelated to it."""
        distribution = cls(calibration, batch, method.predict(batch))
        if distribution.is_outside:
            distribution._estimate_without_far_cells(method)
        return distribution

    def _estimate_without_far_cells(self, method: Member) -> None:
        batch, seen, far = self.batch, self.calibration.range, self.outside > FAR_OUTSIDE
        unrelated = far[batch.rows].any(1) & ~seen.follows(far)[batch.rows, batch.columns]
        if not unrelated.any():
            return
        rows, wanted = np.unique(batch.rows[unrelated]), np.zeros_like(far)
        wanted[batch.rows[unrelated], batch.columns[unrelated]] = True
        without = Batch(Matrix(np.where(far, np.nan, batch.values)[rows], batch.schema), wanted[rows], batch.device)
        estimates, again = self.estimates, method.predict(without)
        estimates.numbers[unrelated[batch.numbers]], estimates.signals[unrelated] = again.numbers, again.signals
        for column, probabilities in again.categories.items():
            estimates.categories[column][unrelated[batch.spans[column]]] = probabilities

    @cached_property
    def probabilities(self) -> dict[int, Floats]:
        calibration, batch, found = self.calibration, self.batch, {}
        for column, estimates in self.estimates.categories.items():
            span, category = batch.spans[column], calibration.categories[column]
            blended = calibration.blend.of_column(column, estimates, batch.gap_share[span])
            features = category_features(estimates, self.estimates.signals[span], batch.gap_share[span])
            assert category
            found[column] = category.apply(blended, features, self.excess[span])
        return found

    @cached_property
    def numbers(self) -> NumberDistribution | None:
        calibration, batch, estimates = self.calibration, self.batch, self.estimates
        if not calibration.numbers or not batch.number_count:
            return None
        columns, share = batch.columns[batch.numbers], batch.gap_share[batch.numbers]
        signals = estimates.signals[batch.numbers]
        blended = (calibration.blend.weights(columns, share) * estimates.numbers).sum(1)
        cells = NumberCells.of(calibration.domains, columns, blended, estimates.numbers, signals, share)
        errors, excess = calibration.numbers.errors(cells), self.excess[batch.numbers]
        if not excess.any():
            return NumberDistribution(calibration.numbers, cells, errors)
        doubt = DOUBT_OUTSIDE * excess * cells.domain.deviation / cells.domain.typical_error
        return NumberDistribution(calibration.numbers, cells, errors.widened(doubt, excess), errors, excess)

    def quantiles(self, levels: Floats, columns: Mask | None = None) -> Floats:
        """Of the numeric cells. `levels` is [levels, cells]. Cells outside the marked `columns` get NaN."""
        wanted = np.ones(len(self.batch.levels), bool) if columns is None else columns
        if twin := twin_of(self.calibration):
            return twin.quantiles(self, levels, wanted)
        found = self.numbers.quantiles(levels) if self.numbers else levels
        return np.where(wanted[self.batch.columns[self.batch.numbers]], found, np.nan)

    def fills(self, level: float | None, median: bool) -> Fills:
        """A number's fill is its mean or its median, and a category's is its mode."""
        batch, ends = self.batch, [(1 - level) / 2, (1 + level) / 2] if level else []
        if twin := twin_of(self.calibration):
            return twin.fills(self, ends, median)
        fill, certainty = np.zeros((2, len(batch.rows)))
        for column, probabilities in self.probabilities.items():
            fill[batch.spans[column]], certainty[batch.spans[column]] = probabilities.argmax(1), probabilities.max(1)
        quantiles = np.tile([*ends, 0.5] if median else ends, (batch.number_count, 1)).T
        if numbers := self.numbers:
            if len(quantiles):
                quantiles = numbers.quantiles(quantiles)
            fill[batch.numbers] = numbers.cells.domain.obey(quantiles[-1] if median else numbers.means())
            if ends:
                quantiles = numbers.cells.domain.holding(quantiles[:2], fill[batch.numbers])
            certainty[batch.numbers] = numbers.chance_right(fill[batch.numbers])
        return Fills(fill, certainty, quantiles[: len(ends)].T, self.probabilities)
