"""Mixtures of Student-t components, and their E-step over the gaps (Peel and McLachlan 2000).

A row with p observed features, at the squared Mahalanobis distance d from component k, belongs to it with a
responsibility proportional to weight_k det(S_k)^(-1/2) (nu + d)^(-(nu + p) / 2). Its gaps then have the Gaussian
conditional mean, and the Gaussian conditional variance times (nu + d) / (nu + p - 2).

Several fits, of different sizes and on different encodings of the rows, run side by side as one batch of components.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from imputo.array_types import Floats, Indices
from imputo.numerics.backend import Array, greatest_by_run, library, sum_by_label, to_device, to_host, uses_torch
from imputo.numerics.conditioning import Conditional, GappedRows, condition, in_batches
from imputo.numerics.twins import twin_of
from imputo.stored import stored

DEGREES_OF_FREEDOM = 12.0
# This keeps denormal numbers, which are very slow, out of the sums over components.
LEAST_LOG_RESPONSIBILITY = -27.0
LEAST_VARIANCE = 1e-12


@stored("mixture")
class Mixture:
    sizes: list[int]  # the number of components in each fit
    encodings: Indices  # the one that each component reads
    log_heights: Floats  # of the weight over the root of the covariance's determinant
    means: Floats
    precisions: Floats

    @classmethod
    def of(cls, sizes: list[int], encodings: Indices, weights: Floats, means: Floats, covariances: Floats) -> Self:
        """`covariances` lacks the spare feature."""
        inverse = np.linalg.inv(covariances)
        precisions = np.pad((inverse + inverse.mT) / 2, [(0, 0), (0, 1), (0, 1)])
        return cls(sizes, encodings, np.log(weights) - np.linalg.slogdet(covariances)[1] / 2, means, precisions)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        arrays = zip(*((part.encodings, part.log_heights, part.means, part.precisions) for part in parts), strict=True)
        return cls([size for part in parts for size in part.sizes], *map(np.concatenate, arrays))

    def fits(self, start: int, end: int) -> "Mixture":
        at = slice(sum(self.sizes[:start]), sum(self.sizes[:end]))
        arrays = self.encodings[at], self.log_heights[at], self.means[at], self.precisions[at]
        return Mixture(self.sizes[start:end], *arrays)


class Posterior(NamedTuple):
    """The moments of each gap under each of some sets of fits, which count equally within a set."""

    means: Floats  # [rows, features, sets], zero where observed
    variances: Floats
    surprise: Floats  # [rows, sets]: the squared distance for each observed feature, about one for a typical row


class Statistics(NamedTuple):
    """The expected sufficient statistics of some rows. The spare feature's moments are the weighted sums."""

    moments: Floats  # [components, features, features], about each component's mean
    counts: Floats
    log_likelihood: Floats  # up to a constant


class _Weighed(NamedTuple):
    given: Conditional
    reach: Array  # [rows, components]: nu + d
    freedom: Array  # [rows, 1]: nu + p
    responsibilities: Array  # each within its own fit
    log_likelihood: Array  # [rows, fits]


class EStep:
    """A mixture on a device, and the precision in which it works there."""

    def __init__(self, mixture: Mixture, device: torch.device, precision: type[np.floating]) -> None:
        def placed(array: Floats) -> Array:
            return to_device(np.ascontiguousarray(array, precision), device)

        fit = np.repeat(np.arange(len(mixture.sizes)), mixture.sizes)
        self._device, self._starts = device, np.cumsum([0, *mixture.sizes[:-1]]).tolist()
        self._sizes, self._precision = mixture.sizes, precision
        self._fit, self._encodings = to_device(fit, device), to_device(mixture.encodings, device)
        self._in_fit = placed(np.eye(len(mixture.sizes))[:, fit])
        self._means, self._log_heights = placed(mixture.means), placed(mixture.log_heights)
        self._precisions = placed(mixture.precisions)
        self._entries = placed(mixture.precisions.reshape(len(fit), -1).T)

    def _weigh(self, rows: GappedRows) -> _Weighed:
        xp, given = library(self._means), condition(rows, self._encodings, self._means, self._precisions, self._entries)
        reach, freedom = given.distance + DEGREES_OF_FREEDOM, rows.seen.sum(0)[:, None] + DEGREES_OF_FREEDOM
        log_density = self._log_heights - 0.5 * (given.log_determinant + freedom * xp.log(reach))
        greatest = greatest_by_run(log_density, self._starts, self._fit)
        responsibilities = xp.exp((log_density - greatest @ self._in_fit).clip(LEAST_LOG_RESPONSIBILITY, 0))
        totals = responsibilities @ self._in_fit.T
        responsibilities /= totals @ self._in_fit
        return _Weighed(given, reach, freedom, responsibilities, greatest + xp.log(totals))

    def batches(self, encoded: Floats) -> list[Any]:
        """Cuts rows into what `statistics` takes. They serve any mixture of as many components."""
        return in_batches(encoded.astype(self._precision, copy=False), len(self._means), self._device)

    def posterior(self, encoded: Floats, fit_counts: list[int], bounds: Floats | None = None) -> Posterior:
        """The sets take so many fits each. `bounds`, [2, features, 1], hold each component's means before they mix."""
        (_, width, count), device = encoded.shape, self._device
        by_fit = np.repeat(np.diag(1 / np.array(fit_counts, self._precision)), fit_counts, 0)
        weights = to_device(np.repeat(by_fit, self._sizes, 0), device)
        means, variances = np.zeros((2, count, width, len(fit_counts)))
        surprise = np.zeros((count, len(fit_counts)))
        bounds = None if bounds is None else bounds.astype(self._precision)
        for rows in self.batches(encoded):
            given, reach, freedom, responsibilities, _ = self._weigh(rows)
            missing = rows.missing[:-1]
            centres = self._means.T[to_device(missing, device)] - given.shortfall
            if bounds is not None:
                centres = centres.clip(to_device(bounds[0, missing], device), to_device(bounds[1, missing], device))
            own_variances = -library(centres).einsum("ggrk->grk", given.swept[:-1, :-1])
            weighted, stretched = responsibilities * centres, responsibilities * (reach / (freedom - 2))
            means[rows.rows, missing] = mean = to_host(weighted @ weights)
            squares = to_host((weighted * centres + stretched * own_variances) @ weights)
            variances[rows.rows, missing] = (squares - mean * mean).clip(min=LEAST_VARIANCE)
            surprise[rows.rows] = to_host(stretched @ weights)
        means[:, -1] = variances[:, -1] = 0
        return Posterior(means, variances, surprise)

    def statistics(self, rows: GappedRows) -> Statistics:
        given, reach, freedom, responsibilities, log_likelihood = self._weigh(rows)
        (components, width), deviations = self._means.shape, given.deviations
        deviations.reshape(components, -1).T[rows.in_a_row[:-1]] = -given.shortfall
        deviations[:, -1] = 1
        # Flattening copies the weights into the order in which the product reads them.
        weights = (responsibilities * freedom / reach).T.reshape(-1).reshape(components, 1, -1)
        scatter = to_host((deviations * weights) @ deviations.mT).astype(float)
        covariances = (given.swept[:-1, :-1] * responsibilities).reshape(-1, components)
        unseen = sum_by_label(covariances, rows.in_a_square[:-1, :-1].reshape(-1), width * width)
        total = to_host(log_likelihood).mean(1).sum() + to_host(freedom).sum() * math.log(DEGREES_OF_FREEDOM) / 2
        counts = to_host(responsibilities.sum(0)).astype(float)
        return Statistics(scatter - unseen.T.reshape(scatter.shape), counts, np.array(total, float))


def e_step(mixture: Mixture, device: torch.device, precision: type[np.floating]) -> EStep:
    """On a CPU this is the compiled twin, which is quick enough to work in float64 always."""
    return (not uses_torch(device) and twin_of(mixture)) or EStep(mixture, device, precision)
