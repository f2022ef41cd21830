"""Mixtures of Student-t components, fitted by EM over the gaps (Peel and McLachlan 2000).

Several fits of different sizes run side by side as one batch of components, and are averaged.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from imputo.numerics.conditioning import Conditional, GappedRows, block_positions, condition
from imputo.numerics.matrix import Run
from imputo.stored import stored

DEGREES_OF_FREEDOM = 12.0
ROWS_IN_EARLY_ROUNDS = 2000
ROUNDS_ON_ALL_ROWS = 5


@dataclass(frozen=True)
class Posterior:
    shares: Tensor  # [components, rows], adding up to one over all the fits
    means: Tensor  # [components, rows, slots]
    variances: Tensor  # [components, rows, slots], zero where observed
    surprise: Tensor  # [rows]: squared distance for each observed slot, about one for a typical row

    @property
    def mean(self) -> Tensor:
        return (self.shares[..., None] * self.means).sum(0)


@stored("mixture")
class Mixture:
    sizes: list[int]  # the number of components in each fit
    log_weights: Tensor
    means: Tensor
    precisions: Tensor
    log_determinants: Tensor

    @classmethod
    def of(cls, sizes: list[int], counts: Tensor, means: Tensor, covariances: Tensor) -> Self:
        factor = torch.linalg.cholesky(covariances)
        log_determinants = 2 * factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)
        return cls(sizes, (counts + 0.5).log(), means, torch.cholesky_inverse(factor), log_determinants)

    def _condition(self, rows: GappedRows) -> tuple[Conditional, Tensor]:
        """Also gives each component's share of each row, within its own fit."""
        parameters = (part.to(rows.filled.dtype) for part in (self.means, self.precisions, self.log_determinants))
        given = condition(rows, *parameters)
        tail = (DEGREES_OF_FREEDOM + rows.seen_count) * (given.distance / DEGREES_OF_FREEDOM).log1p()
        fitness = self.log_weights.to(tail.dtype)[:, None] - (given.log_determinant + tail) / 2
        # The floor keeps denormal numbers, which are very slow, out of the sums that follow.
        return given, torch.cat([fit.softmax(0) for fit in fitness.split(self.sizes)]).clamp(min=1e-12)

    def posterior(self, rows: GappedRows) -> Posterior:
        given, shares = self._condition(rows)
        shares = shares / len(self.sizes)
        variances = torch.zeros_like(given.deviations)
        for group, covariance in zip(rows.groups, given.covariances, strict=True):
            variances[:, group.rows[:, None], group.slots] = covariance.diagonal()[group.pattern_of_row].transpose(0, 1)
        stretch = (DEGREES_OF_FREEDOM + given.distance) / (DEGREES_OF_FREEDOM + rows.seen_count - 2)
        means = given.deviations.add_(self.means[:, None].to(shares.dtype))
        return Posterior(shares, means, variances.mul_(stretch[..., None]), (shares * stretch).sum(0))

    def improved(self, rows: GappedRows, prior: Tensor, prior_rows: Tensor, floor: Tensor) -> Self:
        """One round of EM. Each covariance is shrunk as if `prior_rows` more rows had the covariance `prior`."""
        given, shares = self._condition(rows)
        width = self.means.shape[1]
        weights = shares * (DEGREES_OF_FREEDOM + rows.seen_count) / (DEGREES_OF_FREEDOM + given.distance)
        weighted = given.deviations * weights[..., None]
        total = weights.sum(1).double()[:, None] + 1e-3
        step = weighted.sum(1).double() / total
        scatter = (weighted.mT @ given.deviations).double() - total[..., None] * step[:, :, None] * step[:, None]
        unseen = shares.new_zeros(width * width, len(shares))
        for group, covariance in zip(rows.groups, given.covariances, strict=True):
            mass = shares.new_zeros(covariance.shape[2:]).index_add_(0, group.pattern_of_row, shares.T[group.rows])
            unseen.index_add_(0, block_positions(group.patterns, width).flatten(), (covariance * mass).flatten(0, 2))
        scatter += unseen.T.reshape(scatter.shape)
        counts = shares.sum(1).double()
        covariances = (scatter + prior_rows[:, None, None] * prior) / (counts + prior_rows)[:, None, None]
        # The relative ridge outweighs the rounding of float32 sums, so the result is positive definite.
        ridge = floor + 1e-5 * covariances.diagonal(dim1=1, dim2=2)
        return self.of(self.sizes, counts, self.means + step, (covariances + covariances.mT) / 2 + ridge.diag_embed())


def _refine(
    mixture: Mixture, encoded: Tensor, rounds: int, prior: Tensor, prior_rows: Tensor, floor: Tensor, run: Run
) -> Mixture:
    sample = GappedRows(encoded[run.subset(len(encoded), ROWS_IN_EARLY_ROUNDS)].float())
    everything = GappedRows(encoded.float()) if len(encoded) > ROWS_IN_EARLY_ROUNDS else sample
    for left in reversed(range(rounds)):
        mixture = mixture.improved(everything if left < ROUNDS_ON_ALL_ROWS else sample, prior, prior_rows, floor)
        run.report(1 - left / rounds)
    return mixture


def fit_single(encoded: Tensor, floor: Tensor, run: Run) -> Mixture:
    """One component. `floor` is the variance added to each slot."""
    width = encoded.shape[1]
    identity = torch.eye(width, dtype=encoded.dtype, device=encoded.device)[None]
    start = Mixture.of([1], encoded.new_ones(1), encoded.nanmean(0).nan_to_num()[None], identity)
    # Few rows for the width call for more shrinkage towards independent columns.
    prior_rows = encoded.new_tensor([min(3.0, 10 * (width / len(encoded)) ** 2 + 0.01)])
    return _refine(start, encoded, 15, identity, prior_rows, floor, run)


def fit_mixtures(
    encoded: Tensor, single: Mixture, sizes: list[int], shrinkage: float, floor: Tensor, rounds: int, run: Run
) -> Mixture:
    """Fits that start from random rows, and are shrunk towards the shape of the `single` component."""
    width = encoded.shape[1]
    overall = torch.cholesky_inverse(torch.linalg.cholesky(single.precisions))
    starts = single.posterior(GappedRows(encoded[run.integers(len(encoded), sum(sizes))])).mean
    size_of = encoded.new_tensor([size for size in sizes for _ in range(size)])
    blurred = 0.7 * overall + 0.3 * overall[0].diagonal().diag()
    mixture = Mixture.of(sizes, torch.ones_like(size_of), starts, blurred.repeat(len(starts), 1, 1))
    prior = overall * (size_of ** -(1 / math.sqrt(width)))[:, None, None]
    return _refine(mixture, encoded, rounds, prior, torch.full_like(size_of, shrinkage * (width + 2)), floor, run)
