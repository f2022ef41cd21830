"""The terms that all series share at a time: a trend, a broken line around it, and the seasons.

The broken line is a linear spline with a knot at each wave of a panel, or else at some quantiles of the times. It stays
level past its last knot, so later periods follow the trend alone. The time's own column is no predictor beside these,
since two copies of one trend cancel only among the times that they were fitted to.
"""

from typing import NamedTuple, Self

import numpy as np

from imputo.array_types import Floats
from imputo.artefact.errors import require
from imputo.multilevel.nesting import UNRELATED, Nesting
from imputo.stored import stored

HARMONICS = (1, 2)
FEWEST_CYCLES = 1.5  # In less time, a season cannot be told from a trend.
MOST_WAVES = 30
ROWS_FOR_A_WAVE = 8
KNOTS = 7
SHORTEST = 1e-100
TREND_LIMIT = 10.0  # in standard deviations


class TimeTerms(NamedTuple):
    """Each is [terms, draws, rows], and is zero in a row without a time."""

    trend: Floats
    course: Floats  # the broken line along the trend's time
    others: list[Floats]  # Each part's terms share a prior variance.


def _starts(nesting: Nesting, times: Floats) -> Floats:
    return nesting.series.spread(np.fmin.reduceat(times, nesting.series.starts, axis=-1))


def _knots(times: Floats) -> Floats:
    distinct = np.unique(times)
    if len(distinct) > min(MOST_WAVES, len(times) / ROWS_FOR_A_WAVE):
        distinct = np.unique(np.quantile(times, np.linspace(0, 1, KNOTS)))
    return distinct if len(distinct) > 2 else distinct[:0]


def _hats(times: Floats, knots: Floats) -> Floats:
    places = np.interp(times, knots, np.arange(len(knots))) if len(knots) else times
    return np.fmax(0, 1 - abs(places - np.arange(len(knots))[:, None, None]))


@stored("multilevel-calendar")
class Calendar:
    step: float  # the usual time between the rows of a series
    from_start: bool  # Where series start at very different times, each has a course from its own start.
    centre: float
    spread: float
    knots: Floats
    dates: Floats  # the knots of a second broken line, along the time itself, where the course is from the start
    periods: Floats

    @classmethod
    def fit(cls, nesting: Nesting, times: Floats, cycles: tuple[float, ...]) -> Self:
        """Some of the times are known."""
        lags = nesting.lags[(nesting.lags > 0) & (nesting.lags < UNRELATED)]
        step, known = float(np.median(lags)) if len(lags) else 1.0, ~np.isnan(times)
        starts, times = _starts(nesting, times)[known], times[known]
        from_start = bool(np.var(starts) > np.var(times - starts) > 0)
        along, dates = (times - starts, _knots(times)) if from_start else (times, np.zeros(0))
        # Uneven times can show a cycle that is shorter than their usual step.
        finest = np.diff(np.unique(times)).min(initial=np.inf)
        repeated = [cycle for cycle in cycles if np.ptp(times) > FEWEST_CYCLES * cycle]
        periods = np.array([cycle / part for cycle in repeated for part in HARMONICS], float)
        centre, spread = float(along.mean()), float(along.std()) or 1.0
        return cls(step, from_start, centre, spread, _knots(along), dates, periods[periods > 2.5 * finest])

    def terms(self, nesting: Nesting, times: Floats) -> TimeTerms:
        """`times` is [draws, rows]."""
        along = times - _starts(nesting, times) if self.from_start else times
        trend = np.nan_to_num((along - self.centre) / self.spread).clip(-TREND_LIMIT, TREND_LIMIT)
        angles = 2 * np.pi * times / self.periods[:, None, None]
        seasons = np.nan_to_num(np.stack([np.sin(angles), np.cos(angles)], 1))
        return TimeTerms(trend[None], _hats(along, self.knots), [_hats(times, self.dates), *seasons])

    def check(self) -> None:
        lengths = np.concatenate([[self.step, self.spread], self.periods, np.diff(self.knots), np.diff(self.dates)])
        require((lengths > SHORTEST).all(), "its sampler's calendar has a length that is not positive")
