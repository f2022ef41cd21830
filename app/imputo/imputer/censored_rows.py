"""Fills rows that hold censored cells, such as <0.5.

Such a cell has its predictive distribution, truncated at its limit: Q(F(low) + u (F(high) - F(low))) for a uniform u.
The row is copied, and each copy gets a value from another stratum of that. Several censored cells are redrawn in turn,
each given the others. A gap's distribution is the mixture over the copies, so it carries the doubt about those values.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from imputo.array_types import Floats, Indices, Mask
from imputo.calibration.domain import Domain, rounded
from imputo.calibration.error_network import NumberDistribution
from imputo.calibration.predictive import Fills, PredictiveDistribution
from imputo.draws.noise import RowNoise
from imputo.imputer.core import FilledColumn, FillRequest
from imputo.numerics.matrix import Matrix

COPIES = 11
SWEEPS = 3
POINTS = 32  # that stand for one copy's distribution
FARTHEST_SCORE, PARTS, SEARCHES = 6.0, 16, 3  # Chances are read off the quantiles, at normal scores.
FEWEST_PARTS, LEAST_CHANCE = 8, 1e-7  # What the search cannot resolve counts as no chance.
MOST_CUT_AT_A_BOUND = 0.05
# The stage of the noise that picks a draw's copy, and of that within its stratum. No sampler sweeps so often.
COPY_STAGE, STRATUM_STAGE = 1000, 1001

Predict = Callable[[Matrix, Mask], PredictiveDistribution]


def _chances_at(numbers: NumberDistribution, low: Floats, high: Floats) -> Floats:
    """[2, cells]: the chance of lying below `low`, and of not lying above `high`. Each search narrows the last."""
    starts, width = np.full((2, len(low)), -FARTHEST_SCORE), 2 * FARTHEST_SCORE
    for _ in range(SEARCHES):
        width /= PARTS
        scores = starts[:, None] + width * np.arange(1, PARTS)[:, None]
        values = numbers.quantiles(ndtr(scores).reshape(-1, len(low))).reshape(scores.shape)
        starts += width * np.array([(values[0] < low).sum(0), (values[1] <= high).sum(0)])
    is_too_small = starts[1] - starts[0] < FEWEST_PARTS * width
    return ndtr(np.where(is_too_small, starts[0], starts) + width / 2)


def _without_heaps(ends: Floats, domain: Domain, least: float, most: float, is_positive: bool) -> tuple[Floats, Floats]:
    """A distribution heaps at a bound what would lie beyond it. Unless training had values there, that is cut off."""
    (low, high), cut = ends, MOST_CUT_AT_A_BOUND * np.nan_to_num(ends[1] - ends[0], posinf=0)
    at_floor, at_ceiling = low <= domain.low, high >= domain.high
    low = np.where(at_floor, np.clip(least, low, low + cut), low)
    high = np.where(at_ceiling, np.clip(most, high - cut, high), high)
    # A positive column's floor is a convention, and no value lies on it.
    return np.maximum(low, np.nextafter(domain.low, np.inf)) if is_positive else low, high


class _Truncated(NamedTuple):
    """One column's censored cells, in all copies of their rows."""

    numbers: NumberDistribution
    ends: Floats
    chances: Floats
    tolerance: float

    def obey(self, values: Floats) -> Floats:
        """Gives the nearest value that a fill may be. A limit may put it below a positive column's usual floor."""
        domain = self.numbers.cells.domain
        return np.where(values < domain.low, rounded(values, domain.fill_step), domain.obey(values)).clip(*self.ends)

    def quantiles(self, levels: Floats) -> Floats:
        (low, high), (start, end) = self.ends, self.chances
        values = self.numbers.quantiles(start + levels * (end - start))
        # Where the row all but rules the cell out, its chance falls off exponentially from the limit.
        from_low, share = np.isinf(high) | (np.isfinite(low) & (start > 0.5)), -np.expm1((low - high) / self.tolerance)
        away = -np.log1p(-np.where(from_low, levels, 1 - levels) * share) * self.tolerance
        near_limit = self.obey(np.where(from_low, low + away, high - away))
        return np.where(end - start < LEAST_CHANCE, near_limit, values).clip(low, high)


def _pooled(quantiles: Callable[[Floats], Floats], count: int) -> Floats:
    """[points, rows]: a stratified sample of the mixture of each row's copies, which are `count` in all."""
    levels = (np.arange(POINTS)[:, None] + (np.arange(count) % COPIES + 0.5) / COPIES) / POINTS
    return quantiles(levels).reshape(POINTS, -1, COPIES).transpose(0, 2, 1).reshape(POINTS * COPIES, -1)


def _ends_of(sample: Floats, level: float | None) -> Floats:
    if not level:
        return sample[:0].T
    return np.quantile(sample, [(1 - level) / 2, (1 + level) / 2], axis=0, method="closest_observation").T


def _with_quantiles(intervals: Floats, sample: Floats, levels: tuple[float, ...]) -> Floats:
    if not levels:
        return intervals
    return np.column_stack([intervals, np.quantile(sample, levels, axis=0, method="closest_observation").T])


def _median_of(sample: Floats) -> Floats:
    return np.quantile(sample, 0.5, axis=0, method="lower")


def _mean_of_copies(values: Floats) -> Floats:
    return values.reshape(-1, COPIES, *values.shape[1:]).mean(1)


class CensoredRows:
    def __init__(self, data: Matrix, limits: Floats, predict: Predict) -> None:
        """`limits` is [2, rows, columns], with NaN for the cells that are not censored."""
        self.censored: Mask = ~np.isnan(limits[0])
        self.copies = Matrix(data.values.repeat(COPIES, 0), data.schema)
        self._limits, self._predict = limits.repeat(COPIES, 1), predict
        censored = self.censored.repeat(COPIES, 0)
        several = censored & (censored.sum(1, keepdims=True) > 1)
        for sweep in range(SWEEPS):
            # A row's only censored cell is exact after one draw.
            for column in np.flatnonzero((several if sweep else censored).any(0)).tolist():
                rows = np.flatnonzero((several if sweep else censored)[:, column])
                levels = (self._strata(rows, column, sweep) + 0.5) / COPIES
                self.copies.values[rows, column] = self._truncated(rows, column)[0].quantiles(levels[None])[0]

    def _strata(self, rows: Indices, column: int, sweep: int | Indices) -> Indices:
        """Each column and sweep has another order of them, so that a row's cells are not all low in one copy."""
        orders = np.random.default_rng(column).permuted(np.tile(np.arange(COPIES), (SWEEPS, 1)), axis=1)
        return orders[sweep, rows % COPIES]

    def _truncated(self, rows: Indices, column: int) -> tuple[_Truncated, PredictiveDistribution]:
        data = self.copies.take(rows)
        wanted = np.zeros(data.values.shape, dtype=bool)
        data.values[:, column], wanted[:, column] = np.nan, True
        distribution, ends = self._predict(data, wanted), self._limits[:, rows, column]
        numbers, seen, variable = distribution.numbers, distribution.calibration.range, data.schema.variables[column]
        assert numbers
        is_positive = variable.least_positive > 0
        low, high = _without_heaps(ends, numbers.cells.domain, seen.low[column], seen.high[column], is_positive)
        return _Truncated(numbers, ends, _chances_at(numbers, low, high), variable.tolerance), distribution

    def chosen_copies(self, noise: RowNoise, draws: int) -> Indices:
        """[draws, rows]: the copy on which each draw of a row rests, as a row of `copies`."""
        rows = np.arange(len(self.censored))
        return rows * COPIES + (noise.uniform(rows, draws, 0, COPY_STAGE) * COPIES).astype(np.intp)

    def own_fills(self, column: int, at: Indices, request: FillRequest, noise: RowNoise | None) -> FilledColumn:
        """Fills a column's censored cells in the rows `at`."""
        rows = (at[:, None] * COPIES + np.arange(COPIES)).ravel()
        truncated, distribution = self._truncated(rows, column)
        sample = _pooled(truncated.quantiles, len(rows))
        fill = (_median_of(sample) if request.median else sample.mean(0)).repeat(COPIES)
        fill = truncated.obey(fill)[::COPIES]
        certainty = (abs(sample - fill) <= truncated.tolerance * (1 + 1e-9)).mean(0)
        drawn: Floats = np.empty((0, len(at)))
        if noise:
            # A draw lies in the stratum of its copy, so that it agrees with the draws of the row's gaps.
            last_sweep = np.where(self.censored[rows // COPIES].sum(1) > 1, SWEEPS - 1, 0)
            within = noise.uniform(rows // COPIES, request.draws, column, STRATUM_STAGE)
            levels = (self._strata(rows, column, last_sweep) + within) / COPIES
            chosen = np.arange(len(at)) * COPIES + self.chosen_copies(noise, request.draws)[:, at] % COPIES
            drawn = np.take_along_axis(truncated.quantiles(levels.clip(1e-3, 1 - 1e-3)), chosen, 1)
        empty, raw_outputs = drawn.T[:, :0], distribution.estimates.raw if request.raw else {}
        raw = raw_outputs[column][::COPIES] if column in raw_outputs else empty
        intervals = _with_quantiles(_ends_of(sample, request.level), sample, request.quantiles)
        return FilledColumn(fill, certainty, intervals, empty, drawn.T, raw)


def mixed_fills(distribution: PredictiveDistribution, request: FillRequest) -> Fills:
    """Gives the fills of the mixtures over the copies, one for every `COPIES` cells of the batch."""
    level, median = request.level, request.median
    batch, own = distribution.batch, distribution.fills(level, median=False)
    fill, certainty, intervals = _mean_of_copies(own.fill), _mean_of_copies(own.certainty), own.intervals[::COPIES]
    probabilities = {column: _mean_of_copies(chances) for column, chances in own.probabilities.items()}
    for column, chances in probabilities.items():
        span = slice(batch.spans[column].start // COPIES, batch.spans[column].stop // COPIES)
        fill[span], certainty[span] = chances.argmax(1), chances.max(1)
    if numbers := distribution.numbers:
        span = slice(batch.number_count // COPIES)
        sample = _pooled(numbers.quantiles, batch.number_count) if level or median else np.empty((0, span.stop))
        shared = numbers.cells.domain.obey((_median_of(sample) if median else fill[span]).repeat(COPIES))
        fill[span], certainty[span] = shared[::COPIES], _mean_of_copies(numbers.chance_right(shared))
        if level:
            # The sample is too small to show the far tails, which the copies' own intervals do.
            typical = np.median(own.intervals.reshape(-1, COPIES, 2), 1)
            ends = np.column_stack([_ends_of(sample, level), typical, fill[span]])
            intervals = _with_quantiles(np.column_stack([ends.min(1), ends.max(1)]), sample, request.quantiles)
    return Fills(fill, certainty, intervals, probabilities)
