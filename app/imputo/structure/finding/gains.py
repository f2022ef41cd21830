"""Measures what a row's group mates and its neighbours in time tell of its cells, beyond the row's other cells.

Each target y (a number's normal scores, or a category's indicator) is first regressed on the row's other columns:

    r = y - X b

Then come averages of r over other rows, one at a time: the rest of the group, the other rows at the same and at the
adjacent times, and the neighbours in the row's own series. None holds the row's own r, so every cell is held out. A
step's gain is the share of the remaining variance that its average explains with a positive slope, less what chance
would give. The group's average is the random intercept's best linear predictor, for equal variances within and between.
"""

import numpy as np

from imputo.array_types import Floats, Indices, Mask

RIDGE = 1.0
NOISE_FLOOR = 0.02  # of a column's variance. Explaining what is smaller than this helps nobody.
# Without any structure, the cells' count times the share explained is about twice a chi-square with one degree.
CHANCE = 16.0
FEWEST_CELLS = 12
COPY_CORRELATION = 0.999


def _sums(codes: Indices, values: Floats) -> Floats:
    count, width = codes.max() + 1, values.shape[1]
    places = (codes[:, None] * width + np.arange(width)).ravel()
    return np.bincount(places, values.ravel(), count * width).reshape(count, width).astype(float, copy=False)


def group_means(codes: Indices, values: Floats) -> Floats:
    """Of each row's group, with NaN where that has no value."""
    seen = ~np.isnan(values)
    sums, counts = _sums(codes, np.where(seen, values, 0)), _sums(codes, seen * 1.0)
    return np.where(counts > 0, sums / counts.clip(min=1), np.nan)[codes]


def is_constant_within(codes: Indices, values: Floats) -> Mask:
    """For each column, whether group mates differ in it a twentieth as often as any two rows do, or less."""
    by_group, by_chance = codes.argsort(kind="stable"), np.random.default_rng(0).permutation(len(codes))
    within = np.diff(values[by_group], axis=0)[np.diff(codes[by_group]) == 0]
    between = np.diff(values[by_chance], axis=0)
    shares = [(abs(steps) > 0).sum(0) / (~np.isnan(steps)).sum(0).clip(min=1) for steps in (within, between)]
    return (shares[0] <= shares[1] / 20) & (~np.isnan(within)).any(0)


def determines(own: Indices, codes: Indices) -> bool:
    """Whether a column's own codes repeat, and each tells the other code, as a postcode tells the state."""
    codes, own = codes[own >= 0], own[own >= 0]
    return bool(len(np.unique(own)) < 0.8 * len(own) and is_constant_within(own, codes[:, None] * 1.0)[0])


def are_copies(targets: Floats, design: Floats) -> Mask:
    """For each target, the columns that only repeat it, as its logarithm does. They have its gaps too."""
    targets, design = np.nan_to_num(targets), np.nan_to_num(design)
    return (targets.T @ design) ** 2 > COPY_CORRELATION**2 * np.outer((targets**2).sum(0), (design**2).sum(0))


def smooth_basis(values: Floats, pieces: int) -> Floats:
    """A broken line in the values' ranks, which takes up a smooth effect."""
    ranks = np.sort(values).searchsorted(values) / len(values)
    basis = np.maximum(ranks[:, None] - np.arange(pieces) / pieces, 0)
    return 4 * (basis - basis.mean(0))


def completed(design: Floats, given: Floats) -> Floats:
    """Fills each gap from the given columns. A plain mean would leave errors there that follow those, as groups do."""
    given, gaps = np.nan_to_num(given), np.isnan(design)
    slopes = np.linalg.solve(given.T @ given + RIDGE * np.eye(given.shape[1]), given.T @ np.nan_to_num(design))
    return np.where(gaps, given @ slopes / (1 - gaps.mean(0)).clip(min=0.1), design)


def residuals_of(targets: Floats, design: Floats, excluded: Mask) -> Floats:
    """Each target's, with NaN in its gaps. `excluded` is [targets, design's columns], and marks a target's own."""
    design = np.column_stack([np.nan_to_num(design), np.ones(len(design))])
    whole, residuals = design.T @ design + RIDGE * np.eye(design.shape[1]), targets.copy()
    for index, target in enumerate(targets.T):
        gaps, kept = design[np.isnan(target)], np.flatnonzero(np.append(~excluded[index], True))
        gram, slopes = whole - gaps.T @ gaps, np.zeros(design.shape[1])
        slopes[kept] = np.linalg.solve(gram[np.ix_(kept, kept)], (np.nan_to_num(target) @ design)[kept])
        residuals[:, index] -= design @ slopes
    return residuals


class Unexplained:
    """What is left of the targets, from which each step takes what it can."""

    def __init__(self, residuals: Floats) -> None:
        self._seen = ~np.isnan(residuals) * 1.0
        self._residuals = np.nan_to_num(residuals)
        self._left, self._taken = self._residuals.copy(), list[Floats]()
        self._counts = self._seen.sum(0).clip(min=1)

    @property
    def variances(self) -> Floats:
        return (self._left**2).sum(0) / self._counts + NOISE_FLOOR

    def mates(self, codes: Indices) -> Floats:
        """The shrunken mean of the other rows with the same code."""
        others = _sums(codes, self._seen)[codes] - self._seen
        return (_sums(codes, self._residuals)[codes] - self._residuals) / (others + 1)

    def neighbours(self, series: Indices, times: Floats) -> Floats:
        """The mean of the series' nearest observed times before and after the row's. Ties are not neighbours."""
        ranks = np.unique(times, return_inverse=True)[1]
        slots, codes = np.unique(series * len(times) + ranks, return_inverse=True)
        counts, owners = _sums(codes, self._seen), slots // len(times)
        means = _sums(codes, self._residuals) / counts.clip(min=1)
        total, sides = np.zeros_like(means), np.zeros_like(means)
        for way in (slice(None), slice(None, None, -1)):
            latest = np.maximum.accumulate(np.where(counts[way] > 0, np.arange(len(slots))[:, None], -1))[:-1]
            found = (latest >= 0) & (owners[way][latest] == owners[way][1:, None])
            total[way][1:] += found * np.take_along_axis(means[way], latest, 0)
            sides[way][1:] += found
        return (total / sides.clip(min=1))[codes]

    def explain(self, *averages: Floats) -> Floats:
        """Takes out what the averages explain, and gives each target's gain."""
        before = self.variances
        for average in averages:
            new = average * self._seen
            for earlier in self._taken:
                new -= earlier * (earlier * new).sum(0)
            new /= np.sqrt((new**2).sum(0) + 1e-6)
            # Where residuals sum to zero, the mean of the others gives a row's own away, with a negative slope.
            slopes = (new * self._left).sum(0).clip(min=0)
            self._left -= new * slopes
            self._taken.append(new * (slopes > 0))
        gains = 1 - self.variances / before - CHANCE / (self._counts + CHANCE)
        return np.where(self._counts >= FEWEST_CELLS, gains.clip(min=0), 0)
