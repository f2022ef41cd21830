"""Ordered levels as a latent normal value that lies between two thresholds (Albert and Chib 1993).

Expectation propagation (Minka 2001; Rasmussen and Williams 2006, section 3.6) stands a normal observation in for each
level, so that all else is as for a number. Unlike the Laplace approximation, it does not shrink the variance between
small groups, and unlike a Gibbs sampler, it settles in a few steps where a level seldom changes within a group.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from imputo.array_types import Floats, Indices, Mask
from imputo.multilevel.covariance import Covariance

FAR = 1e4  # stands for the missing threshold beyond the lowest level and the highest
DEEPEST_TAIL = 25.0  # in standard deviations
DAMPING = 0.7


def bounds_of(ranks: Indices, thresholds: Floats) -> Floats:
    """Gives the lower and the upper thresholds, as [2, draws, rows]."""
    cuts = np.pad(thresholds, ((0, 0), (1, 1)), constant_values=(-FAR, FAR))
    return np.array([np.take_along_axis(cuts, np.atleast_2d(ranks) + side, 1) for side in (0, 1)])


def _in_lower_tail(bounds: Floats) -> tuple[Floats, Floats, Floats]:
    """Mirrors intervals to the side on which their chances have all their digits, and gives the signs that undo it."""
    signs = np.where(bounds[0] + bounds[1] > 0, -1.0, 1.0)
    high = np.maximum(signs * bounds[0], signs * bounds[1]).clip(min=-DEEPEST_TAIL)
    return high - (bounds[1] - bounds[0]).clip(min=1e-4), high, signs


def _density(scores: Floats) -> Floats:
    return np.exp(-np.square(scores).clip(max=1000) / 2) / np.sqrt(2 * np.pi)


def draw_between(bounds: Floats, uniform: Floats) -> Floats:
    """Draws standard normal values between the bounds."""
    low, high, signs = _in_lower_tail(bounds)
    below = ndtr(low)
    return signs * ndtri(below + uniform * (ndtr(high) - below))


class Sites:
    """The normal observations, [draws, rows], that stand for the levels."""

    def __init__(self, bounds: Floats, seen: Mask, mean: Floats) -> None:
        self.seen, self.mean, self.deviation = seen, mean, np.full_like(mean, np.sqrt(2))
        self.weights, self.values = self._matched(bounds)

    def _matched(self, bounds: Floats) -> tuple[Floats, Floats]:
        """`mean` and `deviation` are those of each row's latent value, given all levels but its own."""
        low, high, signs = _in_lower_tail((bounds - self.mean) / self.deviation)
        at_low, at_high, chance = _density(low), _density(high), ndtr(high) - ndtr(low)
        shift = (at_low - at_high) / chance
        narrowing = (shift**2 - (low * at_low - high * at_high) / chance).clip(1e-6, 1)
        weights = narrowing / (narrowing + np.square(self.deviation) * (1 - narrowing))
        return weights * self.seen, self.mean + signs * shift * self.deviation / narrowing

    def update(self, bounds: Floats, covariance: Covariance, mean: Floats) -> None:
        """The covariance has these sites' weights, and `mean` is the regression's."""
        variances = covariance.variances()
        others = (1 - variances * self.weights).clip(min=1e-6)
        self.mean = self.values - covariance.unexplained(self.values - mean) / others
        self.deviation = np.sqrt(1 + variances / others)
        weights, values = self._matched(bounds)
        self.weights = DAMPING * weights + (1 - DAMPING) * self.weights
        self.values += DAMPING * weights / np.where(self.seen, self.weights, 1) * (values - self.values)

    def misfits(self, bounds: Floats, factors: Floats) -> Floats:
        """How badly each level follows from the others, were all but the noise larger by each of the factors."""
        mean, variance = self.mean[self.seen], np.square(self.deviation[self.seen]) - 1
        low, high, _ = _in_lower_tail((bounds[:, None, self.seen] - mean) / np.sqrt(variance + factors[:, None] ** -2))
        return -np.log(ndtr(high) - ndtr(low)).sum(1)

    def stretch(self, factor: float) -> None:
        self.weights, self.values = self.weights / factor**2, self.values * factor


def threshold_steps(sites: Sites, ranks: Indices, thresholds: Floats, weights: Floats) -> Floats:
    """Gives Newton's step towards thresholds below which as many rows are expected as are found.

    `weights` is [steps, observed rows]. A common shift is left to the intercept.
    """
    mean, deviation = sites.mean[sites.seen], sites.deviation[sites.seen]
    scores = (thresholds[:, None] - mean) / deviation
    below = ranks[sites.seen[0]] <= np.arange(len(thresholds))[:, None]
    slopes = (_density(scores) / deviation).sum(1) + 0.1
    steps = (weights @ (below - ndtr(scores)).T / slopes).clip(-1, 1)
    return steps - (steps @ slopes / slopes.sum())[:, None]
