"""Mixtures of Student-t components, fitted by EM over the gaps (Peel and McLachlan 2000).

Several fits, of different sizes and on different encodings of the rows, run side by side as one batch of components.
"""

import math
from dataclasses import dataclass, fields
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple, Self

import numpy as np

from imputo.numerics.arrays import (
    Array,
    as_float32,
    as_float64,
    as_type,
    beside,
    converted,
    greatest_by_run,
    library,
    sum_by_label,
    zeros,
)
from imputo.numerics.conditioning import Conditional, GappedRows, condition, in_batches
from imputo.numerics.threads import in_parallel
from imputo.stored import stored

DEGREES_OF_FREEDOM = 12.0
# Keeps denormal numbers, which are very slow, out of the sums over components.
LEAST_LOG_SHARE = -27.0


@dataclass(frozen=True)
class Posterior:
    """The moments of each gap, for each member: a weighted set of fits."""

    means: Array  # [rows, slots, members], zero where observed
    variances: Array
    surprise: Array  # [rows, members]: squared distance for each observed slot, about one for a typical row


@dataclass(frozen=True)
class Prior:
    """Each covariance is shrunk as if `rows` more rows had the given one, and then gains the `floor`."""

    covariances: Array  # [components, slots, slots], without the spare slot
    rows: Array  # [components]
    floor: Array  # [components, slots]


class _Weighed(NamedTuple):
    given: Conditional
    reach: Array  # [rows, components]: the squared distance plus the degrees of freedom
    shares: Array  # each within its own fit
    greatest: Array  # [rows, fits]: the log-density of the likeliest component
    totals: Array  # and the whole fit's density as a multiple of that


@stored("mixture")
class Mixture:
    sizes: list[int]  # the number of components in each fit
    spaces: Array  # the encoding that each component reads
    log_heights: Array  # of the weight over the root of the covariance's determinant
    means: Array
    precisions: Array

    @classmethod
    def of(cls, sizes: list[int], spaces: Array, weights: Array, means: Array, covariances: Array) -> Self:
        """`covariances` lacks the spare slot."""
        xp = library(means)
        precisions = zeros(means, *means.shape, means.shape[1])
        inverse = xp.linalg.inv(covariances)
        precisions[:, :-1, :-1] = (inverse + inverse.mT) / 2
        return cls(sizes, spaces, xp.log(weights) - xp.linalg.slogdet(covariances)[1] / 2, means, precisions)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        arrays = ([getattr(part, field.name) for part in parts] for field in fields(cls)[1:])
        return cls([size for part in parts for size in part.sizes], *map(library(parts[0].means).concatenate, arrays))

    def fits(self, start: int, end: int) -> Self:
        kept = slice(sum(self.sizes[:start]), sum(self.sizes[:end]))
        return type(self)(self.sizes[start:end], *(getattr(self, field.name)[kept] for field in fields(self)[1:]))

    def in_float32(self) -> Self:
        return converted(self, lambda array: array if array is self.spaces else as_float32(array))

    @cached_property
    def _entries(self) -> Array:
        by_entry = self.precisions.reshape(len(self.means), -1).T
        return by_entry.reshape(-1).reshape(by_entry.shape)

    @cached_property
    def _runs(self) -> tuple[Array, Array, Array]:
        """Where each fit starts, each component's fit, and the same as [fits, components]."""
        fit = np.repeat(np.arange(len(self.sizes)), self.sizes)
        belongs = as_type(beside(np.eye(len(self.sizes))[:, fit], self.means), self.means.dtype)
        return beside(np.cumsum([0, *self.sizes[:-1]]), self.means), beside(fit, self.means), belongs

    def _condition(self, rows: GappedRows) -> _Weighed:
        xp, (starts, fit, belongs) = library(self.means), self._runs
        given = condition(rows, self.spaces, self.means, self.precisions, self._entries)
        reach, freedom = given.distance + DEGREES_OF_FREEDOM, rows.seen_count[:, None] + DEGREES_OF_FREEDOM
        fitness = self.log_heights - 0.5 * (given.log_determinant + freedom * xp.log(reach))
        greatest = greatest_by_run(fitness, starts, fit)
        shares = xp.exp((fitness - greatest @ belongs).clip(LEAST_LOG_SHARE, 0))
        totals = shares @ belongs.T
        shares /= totals @ belongs
        return _Weighed(given, reach, shares, greatest, totals)

    def posterior(self, encoded: Array, members: Array, bounds: Array | None = None) -> Posterior:
        """`members` is [components, members]. `bounds`, [2, slots, 1], hold each component's means before they mix."""
        _, width, count = encoded.shape
        means, variances = zeros(encoded, 2, count, width, members.shape[1])
        surprise = zeros(encoded, count, members.shape[1])
        for rows in in_batches(encoded, len(self.means)):
            given, reach, shares, _, _ = self._condition(rows)
            slots, spreads = rows.slots[:-1], -library(encoded).einsum("ggrk->grk", given.swept[:-1, :-1])
            centres = self.means.T[slots] - given.shortfall
            centres = centres if bounds is None else centres.clip(*bounds[:, slots])
            weighted = shares * centres
            stretched = shares * (reach / (rows.seen_count + (DEGREES_OF_FREEDOM - 2))[:, None])
            means[rows.rows, slots] = mean = weighted @ members
            variances[rows.rows, slots] = (weighted * centres + stretched * spreads) @ members - mean * mean
            surprise[rows.rows] = stretched @ members
        return Posterior(means, variances.clip(min=1e-12), surprise)

    def _statistics(self, rows: GappedRows) -> list[Array]:
        given, reach, shares, greatest, totals = self._condition(rows)
        components, width = self.means.shape
        deviations = given.deviations
        deviations.reshape(components, -1).T[rows.in_a_row[:-1]] = -given.shortfall
        deviations[:, -1] = 1  # so that the spare slot's products are the weighted sums
        weights = shares * (rows.seen_count + DEGREES_OF_FREEDOM)[:, None] / reach
        scatter = (deviations * weights.T.reshape(-1).reshape(components, 1, -1)) @ deviations.mT
        spread = (given.swept[:-1, :-1] * shares).reshape(-1, components)
        unseen = sum_by_label(spread, rows.in_a_square[:-1, :-1].reshape(-1), width * width)
        offsets = (rows.seen_count + DEGREES_OF_FREEDOM) * (math.log(DEGREES_OF_FREEDOM) / 2)
        likelihood = ((greatest + library(totals).log(totals)).mean(1) + offsets).sum()[None]
        moments = as_float64(scatter) - as_float64(unseen).T.reshape(scatter.shape)
        return [moments, as_float64(shares.sum(0)), as_float64(likelihood)]

    def improved(self, batches: list[GappedRows], prior: Prior) -> tuple[Self, float]:
        """One round of EM, over rows in float32. Also gives a row's mean log-likelihood before it, up to a constant."""
        xp, parts = library(self.means), in_parallel(self.in_float32()._statistics, batches)
        moments, counts, likelihood = reduce(lambda sums, more: list(map(add, sums, more)), parts)
        rows = sum(len(batch.counts) for batch in batches)
        total = moments[:, -1:, -1] + 1e-3
        step = moments[:, -1] / total
        step[:, -1] = 0
        scatter = (moments - total[..., None] * step[:, :, None] * step[:, None])[:, :-1, :-1]
        covariances = (scatter + prior.rows[:, None, None] * prior.covariances) / (counts + prior.rows)[:, None, None]
        covariances = (covariances + covariances.mT) / 2
        # The relative ridge outweighs the rounding of float32 sums, so the result is positive definite.
        diagonal = xp.einsum("kss->ks", covariances)
        diagonal += prior.floor + 1e-5 * diagonal
        better = self.of(self.sizes, self.spaces, (counts + 0.5) / rows, self.means + step, covariances)
        return better, likelihood.item() / rows
