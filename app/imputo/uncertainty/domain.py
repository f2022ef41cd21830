"""The values that the numeric columns can take."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from imputo.numerics.arrays import Array, library
from imputo.stored import stored

DOMINANT_SHARE = 0.1
QUANTILES = 33
# As a share of a column's spread. Smaller errors, as where one column is a multiple of another, are the quirks of one
# fit, and the folds' fits cannot vouch for those of the final one.
RESOLUTION = 0.002


@stored("limits")
class Limits:
    """What the user or the column's type demands."""

    low: float = -math.inf
    high: float = math.inf
    whole: bool = False
    tolerance: float = 0.0


class Domain(NamedTuple):
    """A column's limits and what its training values show, as one number for each of some cells."""

    low: Array
    high: Array
    whole: Array
    tolerance: Array
    step: Array  # 1 where all values are whole, else 0
    has_dominant: Array
    dominant: Array  # the value that a large share of the column ties at
    least: Array
    median: Array
    spread: Array
    resolution: Array
    typical_error: Array

    def obey(self, values: Array) -> Array:
        return _rounded(values, self.whole).clip(self.low, self.high)

    def snap(self, values: Array) -> Array:
        """The nearest value that the column could hold."""
        at_dominant = abs(values - self.dominant) < 1e-9 * self.spread * self.has_dominant
        return _rounded(library(values).where(at_dominant, self.dominant, values), self.step).clip(self.low, self.high)

    def span(self, low: Array, high: Array) -> tuple[Array, Array]:
        """The stretch of a continuous scale that `snap` would send into the range from `low` to `high`."""
        xp, slack, far, stepped = library(low), 1e-9 * self.spread, 1e4 * self.spread, self.step > 0
        start, end = low - slack, high + slack
        start, end = xp.where(stepped, xp.ceil(start) - 0.5, start), xp.where(stepped, xp.floor(end) + 0.5, end)
        return start - far * (start <= self.low), end + far * (end >= self.high)


def _rounded(values: Array, where: Array) -> Array:
    return library(values).where(where > 0, values.round(), values)


def _describe(values: np.ndarray, errors: np.ndarray, limits: Limits) -> tuple[Domain, np.ndarray]:
    ordered, spread, size = np.sort(values), float(values.std(ddof=1)), abs(errors)
    quantiles = ordered[np.linspace(0, len(ordered) - 1, QUANTILES).astype(int)]
    typical = size.clip(max=np.quantile(size, 0.99)).mean() if len(size) else spread
    step = limits.whole or (len(values) >= 20 and bool((values == values.round()).all()))
    distinct, counts = np.unique(ordered, return_counts=True)
    ties = counts.max() >= max(5, DOMINANT_SHARE * len(values)), distinct[counts.argmax()]
    finest = RESOLUTION * min(spread, quantiles[-3] - quantiles[2])
    typical = max(typical, finest, 1e-6 * spread, step / 10)
    sizes = quantiles[0], quantiles[QUANTILES // 2], spread, max(finest, typical / 100), typical
    steps = np.array([quantiles[:-1], 1 / np.diff(quantiles).clip(min=1e-9 * spread)])
    return Domain(limits.low, limits.high, limits.whole, limits.tolerance, step, *ties, *sizes), steps


@stored("domains")
class Domains:
    """Of all columns. A category's entries are never read."""

    table: Array  # [the fields of Domain, columns]
    steps: Array  # [2, columns, QUANTILES - 1]: the quantiles, and one over the distance to the next

    @classmethod
    def fit(cls, observed: list[np.ndarray], errors: list[np.ndarray], limits: list[Limits | None]) -> Self:
        table, steps = np.ones((len(Domain._fields), len(limits))), np.ones((2, len(limits), QUANTILES - 1))
        for column, limit in enumerate(limits):
            if limit:
                table[:, column], steps[:, column] = _describe(observed[column], errors[column], limit)
        return cls(table, steps)

    def of(self, columns: Any) -> Domain:
        return Domain(*self.table[:, columns])

    def rank(self, values: Array, columns: Array) -> Array:
        """The share of each one's column that lies below it."""
        starts, steepness = self.steps[:, columns]
        return ((values[:, None] - starts) * steepness).clip(0, 1).sum(1) / (QUANTILES - 1)
