"""Kriging in time (Matheron 1963; Rasmussen and Williams 2006, section 2.2), from a gap's nearest observed values.

Within a series, values d apart have the covariance

    level + rough exp(-d / l1) + smooth (1 + r + r^2 / 3) exp(-r),  with r = d / l2,

and each has noise of its own. The rough part interpolates like a straight line and the smooth one like a spline, while
noise makes it average. The parameters maximise the likelihood of hidden cells given their neighbours (Vecchia 1988),
under Student's t, so that a few jumps do not decide them.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from imputo.array_types import Floats, Mask
from imputo.stored import stored

DEGREES_OF_FREEDOM = 5
# These are the logs of the variances (noise, level, rough, smooth) and of the two lengths, in usual steps of time.
START = np.log([0.02, 0.1, 0.2, 0.2, 30, 8])
BOUNDS = np.log([(1e-7, 5), (1e-4, 5), (1e-6, 20), (1e-6, 20), (0.5, 1e5), (0.5, 1e4)])
PRIOR_PRECISION = 0.03
MOST_ITERATIONS = 20
FARTHEST = 1e9


class Sites(NamedTuple):
    """Some gaps, each followed by its neighbours."""

    distances: Floats  # [gaps, 1 + neighbours, 1 + neighbours]
    exists: Mask  # [gaps, neighbours]

    @classmethod
    def of(cls, offsets: Floats, exists: Mask) -> Self:
        times = np.column_stack([np.zeros(len(offsets)), np.where(exists, offsets, 0).clip(-FARTHEST, FARTHEST)])
        return cls(abs(times[:, :, None] - times[:, None]), exists)


def _parts(parameters: Floats, distances: Floats) -> tuple[Floats, Floats, Floats]:
    """Gives the covariances, the rough part of them, and the smooth part's exponential."""
    noise, level, rough, smooth, rough_length, smooth_length = np.exp(parameters)
    rough_part, scaled = rough * np.exp(distances / -rough_length), distances / smooth_length
    decay = smooth * np.exp(-scaled)
    covariances = rough_part + decay * (1 + scaled * (1 + scaled / 3)) + level
    return covariances + noise * np.eye(distances.shape[1]), rough_part, decay


def _among_neighbours(covariances: Floats, exists: Mask) -> Floats:
    """A neighbour that does not exist is unrelated to all else, and so gets no weight."""
    return np.where(exists[:, :, None] & exists[:, None], covariances[:, 1:, 1:], np.eye(exists.shape[1]))


def _variances(covariances: Floats, weights: Floats) -> Floats:
    return (covariances[:, 0, 0] - (weights * covariances[:, 0, 1:]).sum(1)).clip(min=np.exp(BOUNDS[0, 0]))


def _loss(parameters: Floats, sites: Sites, known: Floats, truth: Floats) -> tuple[float, Floats]:
    covariances, rough_part, decay = _parts(parameters, sites.distances)
    sides = np.stack([covariances[:, 0, 1:], known], 2) * sites.exists[..., None]
    weights, pulls = np.moveaxis(np.linalg.solve(_among_neighbours(covariances, sites.exists), sides), 2, 0)
    errors, variances = truth - (weights * known).sum(1), _variances(covariances, weights)
    squares = errors**2 / variances
    trust = (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + squares)
    loss = (np.log(variances) + (DEGREES_OF_FREEDOM + 1) * np.log1p(squares / DEGREES_OF_FREEDOM)).sum() / 2
    # With a = (1, -weights) and b = (0, pulls), a change dC moves the variance by a' dC a and the mean by a' dC b.
    a, b = np.column_stack([np.ones(len(truth)), -weights]), np.column_stack([np.zeros(len(truth)), pulls])
    by_variance, by_mean = (1 - trust * squares) / (2 * variances), -trust * errors / variances
    slopes = a[:, :, None] * (by_variance[:, None] * a + by_mean[:, None] * b)[:, None]
    noise, level, _, _, rough_length, smooth_length = np.exp(parameters)
    scaled, rough_slopes, smooth_slopes = sites.distances / smooth_length, slopes * rough_part, slopes * decay
    gradient = [
        noise * np.einsum("cii->", slopes),
        level * slopes.sum(),
        rough_slopes.sum(),
        np.vdot(smooth_slopes, 1 + scaled * (1 + scaled / 3)),
        np.vdot(rough_slopes, sites.distances) / rough_length,
        np.vdot(smooth_slopes, scaled * scaled * (1 + scaled)) / 3,
    ]
    pull = PRIOR_PRECISION * (parameters - START)
    return (loss + pull @ (parameters - START) / 2) / len(truth), (np.array(gradient) + pull) / len(truth)


@stored("kriging")
class Kriging:
    parameters: Floats

    @classmethod
    def fit(cls, sites: Sites, known: Floats, truth: Floats) -> Self:
        """`known` has the neighbours' values. They and the `truth` are standard scores, less their series' level."""
        if not sites.exists.any():
            return cls(START)
        limits = {"maxiter": MOST_ITERATIONS, "maxfun": 2 * MOST_ITERATIONS, "ftol": 2e-4}
        return cls(minimize(_loss, START, (sites, known, truth), "L-BFGS-B", True, bounds=BOUNDS, options=limits).x)

    def weights(self, sites: Sites) -> tuple[Floats, Floats]:
        """Gives the weights of each gap's neighbours, and the variance of its error."""
        covariances = _parts(self.parameters, sites.distances)[0]
        sides = (covariances[:, 0, 1:] * sites.exists)[..., None]
        weights = np.linalg.solve(_among_neighbours(covariances, sites.exists), sides)[..., 0]
        return weights, _variances(covariances, weights)
