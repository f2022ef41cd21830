"""From a method's held-out cells to its blend and its calibration.

The errors of a row's numbers are tied by a Gaussian copula, whose correlation is that of their normal scores.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from imputo.array_types import Floats, Indices
from imputo.calibration.blending import Blend
from imputo.calibration.categories import CategoryCalibration
from imputo.calibration.domain import Domain, Domains, rounded
from imputo.calibration.error_network import NumberDistribution
from imputo.calibration.error_network_fitting import fit_numbers
from imputo.calibration.features import NumberCells, category_features
from imputo.calibration.holdout import HeldOut, joined
from imputo.calibration.predictive import Calibration
from imputo.calibration.training_range import TrainingRange
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix, observed
from imputo.numerics.threads import in_parallel


class ErrorPrior(NamedTuple):
    """What is expected of a number's errors, before any is seen."""

    fineness: float  # Below 1, errors are told apart that are so much smaller than usual.
    slope: float  # of the log of their scale in the last signal, which is the log of some variance


ROW_WISE = ErrorPrior(1.0, 0.35)
# Related rows give each error's own variance. The smallest group, and its errors, can be a thousandth of the largest.
RELATED = ErrorPrior(0.02, 0.5)


def _copula(ranks: Floats, trials: Indices, columns: Indices, width: int) -> Floats:
    """It learns from the errors of cells that were hidden together."""
    rows = np.unique(trials, return_inverse=True)[1]
    scores = np.zeros((rows.max() + 1, width))
    scores[rows, columns] = ndtri(ranks.clip(1e-3, 1 - 1e-3))
    together = (scores != 0).astype(float)
    correlation = scores.T @ scores / (together.T @ together + 10)
    np.fill_diagonal(correlation, 1)
    strengths, directions = np.linalg.eigh(correlation)
    covariance = directions * strengths.clip(min=0.02) @ directions.T
    return np.linalg.cholesky(covariance) / np.sqrt(covariance.diagonal())[:, None]


def _blurred(truth: Floats, domain: Domain, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Gives a range for each true value.

    Noise keeps the distribution from getting narrower than the resolution, as ties or an exact relation would. A
    level or a whole number needs none, unless its stretch is so short that its chance is lost in rounding.
    """
    is_dominant, truth = (truth == domain.dominant) & (domain.has_dominant > 0), rounded(truth, domain.step)
    start, end = domain.span(truth, truth)
    is_discrete = end - start > domain.resolution * np.where(domain.step == 1, 1e-3, 0.5)
    truth = truth + random.normal(0, domain.resolution * ~(is_discrete | is_dominant))
    blur = domain.resolution / 4 * ~is_discrete
    return truth - blur, truth + blur


class Calibrator:
    def __init__(
        self, data: Matrix, held_out: list[HeldOut], most_steps: int, context: FitContext, prior: ErrorPrior = ROW_WISE
    ) -> None:
        self.observed, self.held_out, self.random = (
            list(map(observed, data.values.T.copy())),
            held_out,
            context.random(),
        )
        self.randoms = self.random.spawn(len(held_out))  # so that the columns can be assessed side by side
        blend, self.blended = Blend.fit(held_out)
        self.schema, levels = data.schema, data.schema.levels
        errors = [blended[:, 0] - cells.truth for blended, cells in zip(self.blended, held_out, strict=True)]
        categories = [self._category(column) if count else None for column, count in enumerate(levels)]
        domains, copula = Domains.fit(self.observed, errors, data.schema, prior.fineness), np.eye(len(levels))
        self.calibration = Calibration(TrainingRange.of(data, context), blend, categories, domains, None, copula)
        if numeric := [column for column, count in enumerate(levels) if not count]:
            self._add_numbers(numeric, most_steps, context, prior.slope)

    def _category(self, column: int) -> CategoryCalibration:
        cells = self.held_out[column]
        features = category_features(cells.estimates, cells.signals, cells.gap_share)
        return CategoryCalibration.fit(self.blended[column], features, cells.truth, cells.repeats)

    def _number_cells(self, column: int, at: Indices | slice) -> NumberCells:
        cells, blended = self.held_out[column], self.blended[column][at, 0]
        known = blended, cells.estimates[at, :, 0], cells.signals[at], cells.gap_share[at]
        return NumberCells.of(self.calibration.domains, np.full(len(blended), column), *known)

    def _add_numbers(self, numeric: list[int], most_steps: int, context: FitContext, slope: float) -> None:
        calibration, width = self.calibration, len(self.held_out)
        held = joined([self.held_out[column] for column in numeric])
        columns = np.repeat(numeric, [len(self.held_out[column].truth) for column in numeric])
        # One column at a time stays in the cache.
        parts = in_parallel(lambda column: self._number_cells(column, slice(None)), numeric)
        by_field = zip(*((own.centre, own.features, own.dominant) for own in parts), strict=True)
        cells = NumberCells(columns, calibration.domains.of(columns), *map(np.concatenate, by_field))
        ends = cells.as_errors(*_blurred(held.truth, cells.domain, self.random))
        calibration.numbers, ranks = fit_numbers(
            cells, ends, width, held.group, held.repeats, most_steps, context, slope
        )
        calibration.copula = _copula(ranks, held.trial, columns, width)

    def fills(self, column: int, at: Indices, with_intervals: bool) -> tuple[Floats, Floats, Floats | None]:
        """Gives the fills of some held-out cells, their certainty, and a number's 90% intervals."""
        calibration = self.calibration
        if category := calibration.categories[column]:
            cells, blended = self.held_out[column].take(at), self.blended[column][at]
            features = category_features(cells.estimates, cells.signals, cells.gap_share)
            probabilities = category.apply(blended, features, np.zeros(len(at)))
            return probabilities.argmax(1).astype(float), probabilities.max(1), None
        assert calibration.numbers
        numbers = self._number_cells(column, at)
        distribution = NumberDistribution(calibration.numbers, numbers, calibration.numbers.errors(numbers))
        fill, intervals = numbers.domain.obey(distribution.means()), None
        if with_intervals:
            intervals = numbers.domain.holding(distribution.quantiles(np.tile([[0.05], [0.95]], len(at))), fill).T
        return fill, distribution.chance_right(fill), intervals
