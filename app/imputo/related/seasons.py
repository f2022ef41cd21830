"""A column's seasons, as a harmonic regression (Bloomfield 2000): the sum of a cos(2 pi k t / P) + b sin(2 pi k t / P).

It is fitted to the steps between a series' values, which takes out levels and trends. Series share their shocks, so the
steps of one time count as one. A period P and its harmonics k are taken if each half of the time predicts the other
better with them, by enough to meet Schwarz's criterion.
"""

from typing import Self

import numpy as np

from imputo.array_types import Floats
from imputo.related.panel import Panel
from imputo.stored import stored

USUAL_PERIODS = (4, 7, 12, 24, 52)  # in steps, for a time that is no date
MOST_HARMONICS = 6
MOST_PERIODS = 3
MOST_STEPS = 6000
LONGEST_SPECTRUM = 2**15
PENALTY = 0.7  # times Schwarz's, on top of what leaving out a half costs


def _waves(times: Floats, frequencies: Floats) -> Floats:
    angles = 2 * np.pi * (times[:, None] * frequencies % 1)
    return np.concatenate([np.cos(angles), np.sin(angles)], 1)


def _solved(design: Floats, steps: Floats) -> Floats:
    return np.linalg.solve(design.T @ design + 1e-3 * np.eye(design.shape[1]), design.T @ steps)


def _strongest_period(times: Floats, steps: Floats) -> float:
    """The peak of the periodogram."""
    places = (times - times.min()).round()
    inside = places < LONGEST_SPECTRUM
    power = abs(np.fft.rfft(np.bincount(places[inside].astype(int), steps[inside]), 4 * LONGEST_SPECTRUM))
    period = 4 * LONGEST_SPECTRUM / (1 + power[1:].argmax())
    return float(round(period) if abs(period - round(period)) < 0.01 * period else period)


def _mean_steps(values: Floats, panel: Panel) -> tuple[Floats, Floats, Floats]:
    """Gives each pair of times that follow each other in some series, and the mean step between them."""
    known = np.flatnonzero(~np.isnan(values + panel.times))
    earlier, later = known[:-1], known[1:]
    paired = (panel.series[earlier] == panel.series[later]) & (panel.times[earlier] < panel.times[later])
    earlier, later = earlier[paired], later[paired]
    pairs = panel.moments[earlier] * len(panel) + panel.moments[later]
    _, firsts, pair, counts = np.unique(pairs, return_index=True, return_inverse=True, return_counts=True)
    means = np.bincount(pair, values[later] - values[earlier], len(counts)) / counts
    kept = (-counts).argsort(kind="stable")[: min(MOST_STEPS, len(np.unique(panel.moments[later])))]
    return panel.times[earlier[firsts[kept]]], panel.times[later[firsts[kept]]], means[kept]


@stored("seasons")
class Seasons:
    frequencies: Floats  # in turns for a usual step of time
    coefficients: Floats

    @classmethod
    def fit(cls, values: Floats, panel: Panel, cycles: list[float]) -> Self:
        earlier, later, steps = _mean_steps(values, panel)
        best = cls(np.zeros(0), np.zeros(0))
        if len(steps) < 2 * MOST_HARMONICS:
            return best
        steps = steps.clip(*np.quantile(steps, [0.002, 0.998]))
        steps, late = steps - steps.mean(), later > np.median(later)

        def tried(frequencies: Floats, cost: float = 0.0) -> tuple[float, Self]:
            design = _waves(later, frequencies) - _waves(earlier, frequencies)
            errors = [steps[half] - design[half] @ _solved(design[~half], steps[~half]) for half in (late, ~late)]
            misfit = len(steps) * np.log(np.square(np.concatenate(errors)).mean() + 1e-12)
            return misfit + cost + PENALTY * design.shape[1] * np.log(len(steps)), cls(
                frequencies, _solved(design, steps)
            )

        # The periodogram's peak is the best of many periods, and pays for that search (Fisher 1929).
        costs = {_strongest_period(later, steps): 2 * np.log(len(steps))} | dict.fromkeys(cycles or USUAL_PERIODS, 0.0)
        periods = [period for period in costs if 2 <= period <= np.ptp(later) / 1.9]
        for _ in range(min(MOST_PERIODS, len(periods))):
            candidates: list[tuple[float, Self]] = [
                tried(np.append(best.frequencies, np.arange(1, count + 1) / period), costs[period])
                for period in periods
                for count in sorted({1, min(2, int(period / 2)), min(MOST_HARMONICS, int(period / 2 + 0.1))})
            ]
            score, candidate = min(candidates, key=lambda own: own[0])
            if score >= tried(best.frequencies)[0]:
                break
            best = candidate
        return best

    def at(self, times: Floats) -> Floats:
        """A row without a time has no season."""
        if not len(self.frequencies):
            return np.zeros(len(times))
        return np.nan_to_num(_waves(times, self.frequencies) @ self.coefficients)
