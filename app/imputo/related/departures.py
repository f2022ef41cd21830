"""What the related rows say of a number's gaps, as the terms of a regression.

If y = x'b + u, where u follows the series, the best estimate of a gap is L y + (x - L x)'b. Here L is the weighted mean
of the series' observed rows that would best estimate u (Goldberger 1962). So each other column counts by how far it
departs from its own mean over the same rows. Nobody knows L exactly, so there are terms for several: kriging, a
straight line between the nearest two values, the mean of a window, and the mean of the series. The course of the other
series departs in the same way. The series' means of the other columns count as far as its own level is in doubt
(Mundlak 1978).
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.related.kriging import Kriging, Sites
from imputo.related.panel import Panel
from imputo.stored import stored

EACH_SIDE = 4
WINDOW = 12
GAPS_AT_ONCE = 2000
KRIGING_GAPS = 600
NO_NEIGHBOUR = 1e6  # its distance, in usual steps


def _noise_ratio(scores: Floats, panel: Panel) -> float:
    """The variance within series over that between them, by the analysis of variance."""
    seen = ~np.isnan(scores)
    counts = np.bincount(panel.series[seen])
    means = np.bincount(panel.series[seen], scores[seen]) / counts.clip(min=1)
    freedom = seen.sum() - np.count_nonzero(counts)
    within = (np.square(scores[seen] - means[panel.series[seen]]).sum() + 1e-9 + (freedom == 0)) / max(1, freedom)
    return float(within / max(scores[seen].var() - within, 0.01))


class Surroundings:
    """The gaps of one score, and the observed rows of their series."""

    def __init__(self, scores: Floats, panel: Panel, noise_ratio: float) -> None:
        self.scores, self.panel, self.seen = scores, panel, ~np.isnan(scores)
        self.rows = rows = np.flatnonzero(~self.seen)
        self.neighbours = panel.neighbours(self.seen, rows)
        self.near, self.exists = self.neighbours.nearest(EACH_SIDE if panel.has_time else 1)
        self.offsets = np.where(self.exists, panel.times[self.near] - panel.times[rows, None], NO_NEIGHBOUR)
        self.counts, sums = panel.own.sums(np.column_stack([self.seen, np.nan_to_num(scores)]), rows).T
        self.reliability = self.counts / (self.counts + noise_ratio)
        self.level = self.reliability * sums / self.counts.clip(min=1)
        self.known = np.where(self.exists, scores[self.near] - self.level[:, None], 0)
        self.nearest = slice(self.near.shape[1] // 2 - 1, self.near.shape[1] // 2 + 1)

    def sites(self, gaps: Indices | slice) -> Sites:
        return Sites.of(self.offsets[gaps], self.exists[gaps])

    @cached_property
    def line_weights(self) -> Floats:
        """[gaps, 2]: of the nearest value on each side."""
        closeness = self.exists[:, self.nearest] / (abs(self.offsets[:, self.nearest]) + 1e-6)
        return closeness / closeness.sum(1, keepdims=True).clip(min=1e-300)

    @cached_property
    def straight_line(self) -> Floats:
        """Linear interpolation, or else the nearest value, or else the series' level."""
        return self.level + (self.line_weights * self.known[:, self.nearest]).sum(1)

    @cached_property
    def solitude(self) -> Floats:
        """It is 1 where no other series has a value at that time, and falls as more have."""
        if not (self.panel.has_time and self.panel.has_groups):
            return np.ones(len(self.rows))
        return 1 / (1 + self.panel.pools[-1].sums(self.seen, self.rows)) ** 2

    @cached_property
    def roughness(self) -> Floats:
        """The log of the mean squared step between nearby values, or NaN."""
        known, steps = self.neighbours.known, np.zeros((len(self.scores), 2))
        follows = np.diff(self.panel.series[known]) == 0
        steps[known[1:][follows]] = np.column_stack([np.diff(self.scores[known])[follows] ** 2, follows[follows]])
        squares, counts = self.neighbours.window(steps, WINDOW)[0].T
        return np.where(counts > 0.5, np.log(squares.clip(min=0) / counts.clip(min=1) + 1e-6), np.nan)


@stored("smoother")
class Smoother:
    """Estimates a score from its own series alone."""

    noise_ratio: float
    kriging: Kriging

    @classmethod
    def fit(cls, scores: Floats, panel: Panel, lessons: Floats, random: np.random.Generator) -> Self:
        """`lessons` has the truth of the hidden cells, and else NaN."""
        noise_ratio = _noise_ratio(scores, panel)
        around = Surroundings(scores, panel, noise_ratio)
        truth = lessons[around.rows] - around.level
        gaps = random.permutation(np.flatnonzero(~np.isnan(truth) & around.exists.any(1)))[:KRIGING_GAPS]
        return cls(noise_ratio, Kriging.fit(around.sites(gaps), around.known[gaps], truth[gaps]))

    def smooth(self, scores: Floats, panel: Panel) -> "Smoothed":
        around = Surroundings(scores, panel, self.noise_ratio)
        weights, variances = np.zeros(around.near.shape), np.ones(len(around.rows))
        reached = np.flatnonzero(around.exists.any(1))
        for start in range(0, len(reached), GAPS_AT_ONCE):
            gaps = reached[start : start + GAPS_AT_ONCE]
            weights[gaps], variances[gaps] = self.kriging.weights(around.sites(gaps))
        within = self.noise_ratio / (1 + self.noise_ratio)
        without_neighbours = within + (1 - within) * (1 - around.reliability)
        variances = np.where(around.exists.any(1), variances, without_neighbours)
        return Smoothed(around, weights, around.level + (weights * around.known).sum(1), np.sqrt(variances))


class Smoothed(NamedTuple):
    around: Surroundings
    weights: Floats
    estimates: Floats
    deviations: Floats  # of their errors


class Departures(NamedTuple):
    """Each has a row for each gap."""

    steady: Floats  # terms whose coefficients are the same near and far from an observed value
    varying: Floats  # terms whose coefficients change with that distance
    others: Floats  # the row's other scores
    absent: Mask  # which of those are only estimates

    @classmethod
    def of(cls, smoothed: Smoothed, completed: Floats, absent: Mask) -> Self:
        """The first column of `completed` is the score itself, with some estimate in its gaps."""
        around, weights = smoothed.around, smoothed.weights
        panel, rows, own = around.panel, around.rows, completed[:, 0]
        course = panel.common_course(own) if panel.has_time and panel.wider else np.zeros(len(own))
        values = np.column_stack([completed, course])
        near, here = values[around.near], values[rows]

        means = panel.own.sums(values * around.seen[:, None], rows) / around.counts.clip(min=1)[:, None]
        levels = means * around.reliability[:, None]
        # The course has no level of its own, so there is nothing to shrink it towards.
        levels[:, -1] = np.where(around.counts > 0, means[:, -1], here[:, -1])
        rest = 1 - weights.sum(1, keepdims=True)
        kriged = (weights[:, None] @ near)[:, 0] + rest * levels
        has_neighbour = around.exists.any(1, keepdims=True)
        line = np.where(has_neighbour, (around.line_weights[:, None] @ near[:, around.nearest])[:, 0], levels)
        sums, counts = around.neighbours.window(values, WINDOW)
        window = np.where(has_neighbour, sums / counts.clip(min=1)[:, None], levels)

        doubt = rest * (1 - around.reliability[:, None])
        sizes = (panel.own.stop - panel.own.start)[rows, None]
        between = [panel.own.sums(completed[:, 1:], rows) / sizes]
        for pool in panel.wider:
            seen_count, total = pool.sums(np.column_stack([around.seen, own * around.seen]), rows).T
            between.append((total / (seen_count + 1))[:, None])
        departures = (here - kriged)[:, 1:]
        steady = [departures[:, :-1] * absent[rows], doubt * np.column_stack(between)]
        varying = [departures, line - kriged, window - kriged, levels - kriged]
        if not panel.has_time:
            varying = [departures[:, :-1], kriged[:, :1]]
        return cls(np.column_stack(steady), np.column_stack(varying), here[:, 1:-1], absent[rows])
