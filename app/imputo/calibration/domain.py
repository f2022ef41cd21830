"""The values that the numeric columns can take: what the schema demands, and what training showed.

A predictive distribution is continuous. Each value that a column can hold has the chance of the stretch that is
nearest to it, as in a grouped continuous model (McCullagh 1980), and a bound that values
gather on also has that of all beyond it. At any other bound the distribution is truncated.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from imputo.array_types import Floats, Indices
from imputo.schema.variables import Schema, Variable
from imputo.stored import stored

DOMINANT_SHARE = 0.1
QUANTILES = 33
SLACK, FAR = 1e-9, 1e4  # These stand for nothing and for infinity, in a column's standard deviations.
# Errors below so many standard deviations, as where one column is a multiple of another, are the quirks of one
# fit, and the folds' fits cannot vouch for those of the final one.
RESOLUTION = 0.002
SHARE_IN_A_MARGIN = 0.03


class Domain(NamedTuple):
    """A column's limits and what its training values show, as one number for each of some cells."""

    low: Floats
    high: Floats
    fill_step: Floats  # Fills are multiples of it, unless it is 0.
    tolerance: Floats
    step: Floats  # the same for the values themselves
    has_dominant: Floats
    dominant: Floats  # the value that a large share of the column ties at
    least: Floats
    median: Floats
    deviation: Floats
    resolution: Floats
    typical_error: Floats
    low_margin: Floats  # A blend this close to the bound is no mean of the values that lie within it.
    high_margin: Floats
    low_edge: Floats  # where the distribution is truncated, which is infinitely far where values gather on the bound
    high_edge: Floats
    passes_low: Floats  # 1 where training values lay beyond the declared bound, as a gap's truth then may
    passes_high: Floats
    holds_fill: Floats  # 1 where an interval that a bound or a tie cuts short is stretched to its fill
    levels: Floats  # [levels, cells]: the only values, with the last repeated. All are 0 where a step will do.

    def _allowed(self, values: Floats, step: Floats) -> Floats:
        values = rounded(values, step)
        for below, above in pairwise(self.levels):
            nearest = np.where(values > (below + above) / 2, above, below)
            values = np.where((below < values) & (values < above), nearest, values)
        return values.clip(self.low, self.high)

    def obey(self, values: Floats) -> Floats:
        """Gives the nearest value that a fill may be."""
        return self._allowed(values, self.fill_step)

    def snap(self, values: Floats) -> Floats:
        """Gives the nearest value that the column could hold."""
        at_dominant = abs(values - self.dominant) < SLACK * self.deviation * self.has_dominant
        return self._allowed(np.where(at_dominant, self.dominant, values), self.step)

    def span(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Gives the stretch of a continuous scale that stands for the values from `low` to `high`."""
        slack, far, stepped = SLACK * self.deviation, FAR * self.deviation, self.step > 0
        low, high, per_unit = low - slack, high + slack, _per_unit(self.step)
        start = np.where(stepped, (np.ceil(low * per_unit) - 0.5) / per_unit, low)
        end = np.where(stepped, (np.floor(high * per_unit) + 0.5) / per_unit, high)
        for below, above in pairwise(self.levels):
            start = np.where((below < low) & (low <= above), (below + above) / 2, start)
            end = np.where((below <= high) & (high < above), (below + above) / 2, end)
        at_low, at_high = (start <= self.low) & (self.passes_low == 0), (end >= self.high) & (self.passes_high == 0)
        return start - far * at_low, end + far * at_high

    def nearness_to_bound(self, values: Floats) -> Floats:
        """It is 1 at a bound, and falls to 0 across the margin."""
        sides = (values - self.low, self.low_margin), (self.high - values, self.high_margin)
        low, high = ((margin - distance).clip(min=0) / np.where(margin > 0, margin, 1) for distance, margin in sides)
        return np.maximum(low, high)

    def holding(self, intervals: Floats, fills: Floats) -> Floats:
        """Stretches those `intervals`, [2, cells], to their fills that a bound or a tie has cut short."""
        start, end = np.minimum(intervals[0], fills), np.maximum(intervals[1], fills)
        is_bounded = (start <= self.low) | (end >= self.high) | (self.passes_low + self.passes_high > 0)
        is_cut_short = is_bounded | (intervals[0] == intervals[1])
        return np.where(is_cut_short & (self.holds_fill > 0), [start, end], intervals)


COLUMN_FIELDS = Domain._fields[:-1]  # those that are one number for a column


def _per_unit(step: Floats) -> Floats:
    """Dividing by 10 gives 0.3, where multiplying by 0.1 gives 0.30000000000000004."""
    return 1 / np.where(step > 0, step, 1)


def rounded(values: Floats, step: Floats) -> Floats:
    per_unit = _per_unit(step)
    return np.where(step > 0, (values * per_unit).round() / per_unit, values)


def _uneven_levels(variable: Variable) -> list[float]:
    support = variable.support or []
    return [] if variable.kind == "integer" and (np.diff(support) == 1).all() else support


def _bounds(variable: Variable, step: float) -> tuple[float, float]:
    """The least and the greatest multiple of the step that the variable allows."""
    low, high = variable.low, variable.high
    if variable.least_positive:
        low = max(low, variable.least_positive)
    if not step:
        return low, high
    per_unit = 1 / step
    steps = np.array([low, high]) * per_unit
    slack = np.minimum(1e-7 * abs(steps), 0.01)  # A bound found among values of 32 bits is no exact multiple.
    first, last = max(low, np.ceil(steps - slack)[0] / per_unit), min(high, np.floor(steps + slack)[1] / per_unit)
    return (first, last) if first <= last else (low, high)


def _margin(distances: Floats, typical_error: float) -> float:
    """From the values' distances to a bound. There is none at a spike, where the bound itself is a good fill."""
    if (distances <= 0).mean() >= DOMINANT_SHARE or np.isinf(distances).any():
        return 0.0
    return min(float(np.quantile(distances[distances > 0], SHARE_IN_A_MARGIN)), typical_error)


def _describe(values: Floats, errors: Floats, variable: Variable, fineness: float) -> tuple[list[float], Floats]:
    ordered, deviation, sizes = np.sort(values), float(values.std(ddof=1)), abs(errors)
    quantiles = ordered[np.linspace(0, len(ordered) - 1, QUANTILES).astype(int)]
    fill_step = variable.step if variable.kind == "number" else 1.0
    step = fill_step or float(len(values) >= 20 and (values == values.round()).all())
    distinct, counts = np.unique(ordered, return_counts=True)
    has_dominant = counts.max() >= max(5, DOMINANT_SHARE * len(values))
    finest = fineness * RESOLUTION * min(deviation, quantiles[-3] - quantiles[2])
    typical_error = sizes.clip(max=np.quantile(sizes, 0.99)).mean() if len(sizes) else deviation
    typical_error = max(typical_error, finest, 1e-6 * deviation, step / 10)
    if _uneven_levels(variable):
        fill_step = step = 0.0
    low, high = _bounds(variable, step)
    resolution, half_step = max(finest, fineness * typical_error / 100), step / 2 + SLACK * deviation
    passes_low, passes_high = ordered[0] < variable.low, ordered[-1] > variable.high
    fields = {
        "low": low,
        "high": high,
        "fill_step": fill_step,
        "tolerance": variable.tolerance,
        "step": step,
        "has_dominant": has_dominant,
        "dominant": distinct[counts.argmax()],
        "least": quantiles[0],
        "median": quantiles[QUANTILES // 2],
        "deviation": deviation,
        "resolution": resolution,
        "typical_error": typical_error,
        "low_margin": _margin(ordered - low, typical_error),
        "high_margin": _margin(high - ordered, typical_error),
        "low_edge": low - half_step if passes_low or ordered[0] > low + resolution else -np.inf,
        "high_edge": high + half_step if passes_high or ordered[-1] < high - resolution else np.inf,
        "passes_low": passes_low,
        "passes_high": passes_high,
        "holds_fill": True,
    }
    steps = np.array([quantiles[:-1], 1 / np.diff(quantiles).clip(min=SLACK * deviation)])
    return [fields[name] for name in COLUMN_FIELDS], steps


@stored("domains")
class Domains:
    """These are of all columns. A category's entries are never read."""

    table: Floats  # [COLUMN_FIELDS, columns]
    steps: Floats  # [2, columns, quantiles - 1]: the quantiles, and one over the distance to the next
    levels: Floats  # [levels, columns]

    @classmethod
    def fit(cls, observed: list[Floats], errors: Sequence[Floats], schema: Schema, fineness: float = 1.0) -> Self:
        table, steps = np.ones((len(COLUMN_FIELDS), len(observed))), np.ones((2, len(observed), QUANTILES - 1))
        supports = list(map(_uneven_levels, schema.variables))
        levels = np.zeros((max(map(len, supports)), len(observed)))
        for column, (variable, support) in enumerate(zip(schema.variables, supports, strict=True)):
            if variable.is_numeric:
                table[:, column], steps[:, column] = _describe(observed[column], errors[column], variable, fineness)
            if support:
                levels[:, column] = np.pad(support, (0, len(levels) - len(support)), "edge")
        return cls(table, steps, levels)

    def of(self, columns: Indices | int) -> Domain:
        return Domain._make([*self.table[:, columns], self.levels[:, columns]])

    def rank(self, values: Floats, columns: Indices) -> Floats:
        """Gives the share of each one's column that lies below it."""
        starts, steepness = self.steps[:, columns]
        return ((values[:, None] - starts) * steepness).clip(0, 1).mean(1)
