"""The terms that all series share at a time: a trend, the seasons, and a level for each wave of a panel."""

from typing import Self

import numpy as np

from imputo.array_types import Floats
from imputo.artefact.errors import require
from imputo.multilevel.nesting import UNRELATED, Nesting
from imputo.stored import stored

HARMONICS = (1, 2)
FEWEST_CYCLES = 1.5  # In less time, a season cannot be told from a trend.
MOST_WAVES = 40
SERIES_FOR_A_WAVE = 8
SHORTEST = 1e-100
TREND_LIMIT = 10.0  # in standard deviations


def _since_start(nesting: Nesting, times: Floats) -> Floats:
    return times - nesting.series.spread(times[nesting.series.starts])


@stored("multilevel-calendar")
class Calendar:
    """Its times are in units of `step`."""

    step: float  # the usual time between the rows of a series
    from_start: bool  # Where series start at very different times, each has a trend from its own start.
    centre: float
    spread: float
    periods: Floats
    waves: Floats

    @classmethod
    def fit(cls, nesting: Nesting, times: Floats, cycles: tuple[float, ...]) -> Self:
        """Some of the times are known."""
        lags = nesting.lags[(nesting.lags > 0) & (nesting.lags < UNRELATED)]
        step = float(np.median(lags)) if len(lags) else 1.0
        known = ~np.isnan(times)
        times, elapsed = times[known] / step, _since_start(nesting, times)[known] / step
        from_start = bool(np.var(times - elapsed) > np.var(elapsed) > 0)
        along = elapsed if from_start else times
        # Rows at uneven times can show a cycle that is shorter than their usual step, but even ones cannot.
        distinct, counts = np.unique(times, return_counts=True)
        finest = np.diff(distinct).min(initial=np.inf)
        periods = [
            cycle / step / part
            for cycle in cycles
            for part in HARMONICS
            if np.ptp(times) * step > FEWEST_CYCLES * cycle
        ]
        waves = distinct[counts >= SERIES_FOR_A_WAVE]
        if not 2 < len(waves) <= MOST_WAVES:
            waves = waves[:0]
        seasons = np.array([period for period in periods if period > 2.5 * finest], float)
        return cls(step, from_start, float(along.mean()), float(along.std()) or 1.0, seasons, waves)

    def terms(self, nesting: Nesting, times: Floats) -> Floats:
        """[terms, rows], the trend first. They are zero in a row without a time."""
        along = _since_start(nesting, times) if self.from_start else times
        trend = ((along - self.centre) / self.spread).clip(-TREND_LIMIT, TREND_LIMIT)
        angles = 2 * np.pi * times / self.periods[:, None]
        seasons = np.stack([np.sin(angles), np.cos(angles)], 1).reshape(-1, len(times))
        return np.nan_to_num(np.vstack([trend, seasons, times == self.waves[:, None]]))

    def check(self) -> None:
        require(self.periods.ndim == self.waves.ndim == 1, "its sampler's calendar has no lists")
        lengths = np.append(self.periods, [self.step, self.spread])
        require((lengths > SHORTEST).all(), "its sampler's calendar has a length that is not positive")

    def prior_groups(self) -> list[int]:
        """The numbers of terms after the trend that share a prior variance."""
        return [2] * len(self.periods) + ([len(self.waves)] if len(self.waves) else [])
