"""The cumulative logit model of ordered levels, or proportional odds (McCullagh 1980; Agresti 2013, section 8.2).

P(y <= k) = F(t_k - x'b), with F the logistic function and thresholds t that rise. So level k has the probability
F(u) F(-l) (1 - exp(l - u)), where u = t_k - x'b and l = t_(k-1) - x'b. Its logarithm is concave, and Newton's method
finds the mode. The slopes have normal priors. The parameters are the slopes and then the thresholds.
"""

import numpy as np
from scipy.special import expit, logit

from imputo.array_types import Floats, Indices
from imputo.numerics.laplace import STEP_LENGTHS, Laplace, softplus, times, weighted_gram

THRESHOLD_PRECISION = 1e-3


class CumulativeFit:
    def __init__(self, ranks: Indices, terms: int) -> None:
        """Every level from 0 up has a row."""
        self.ranks, self.counts, self.terms = ranks, np.bincount(ranks), terms
        self.mode: Floats = np.concatenate([np.zeros(terms), logit(self.counts.cumsum()[:-1] / len(ranks))])

    def _margins(self, design: Floats, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        """Gives l and u of each row, and the widths of the inner levels."""
        latent, thresholds = times(parameters[: self.terms], design), parameters[self.terms :]
        cuts = np.concatenate([[-np.inf], thresholds, [np.inf]])
        return cuts[self.ranks] - latent, cuts[self.ranks + 1] - latent, np.diff(thresholds)

    def _misfit(self, design: Floats, parameters: Floats) -> float:
        lower, upper, widths = self._margins(design, parameters)
        if (widths <= 0).any():
            return np.inf
        return float((softplus(lower) + softplus(-upper)).sum() - self.counts[1:-1] @ np.log(-np.expm1(-widths)))

    def _derivatives(self, design: Floats) -> tuple[Floats, Floats]:
        """Gives the gradient of the log-likelihood, and its curvature."""
        lower, upper, widths = self._margins(design, self.mode)
        below, above, levels = expit(lower), expit(-upper), len(self.counts)
        lower_weight, upper_weight, rows = below * (1 - below), above * (1 - above), np.arange(len(lower))
        by_threshold = np.zeros((levels + 1, len(rows)))
        by_threshold[self.ranks, rows], by_threshold[self.ranks + 1, rows] = lower_weight, upper_weight
        across = -times(by_threshold[1:-1], design.T)
        # The last factor of the probability pushes neighbouring thresholds apart.
        differences, odds = np.diff(np.eye(levels - 1), axis=0), np.exp(-widths) / -np.expm1(-widths)
        push = self.counts[1:-1] * odds
        among = np.diag(by_threshold[1:-1].sum(1)) + differences.T * (push * (1 + odds)) @ differences
        pull = np.bincount(self.ranks, above)[:-1] - np.bincount(self.ranks, below)[1:] + push @ differences
        curvature = np.block([[weighted_gram(design, lower_weight + upper_weight), across.T], [across, among]])
        return np.concatenate([times(below - above, design.T), pull]), curvature

    def step(self, design: Floats, precisions: Floats) -> Laplace:
        """Takes one Newton step. `design` is [terms, rows], and `precisions` are those of the slopes' priors."""
        prior = np.append(precisions, np.full(len(self.counts) - 1, THRESHOLD_PRECISION))
        gradient, curvature = self._derivatives(design)
        posterior = Laplace(curvature, prior)
        direction, start = posterior.solve(gradient - prior * self.mode), self.mode
        loss = self._misfit(design, start) + start**2 @ prior / 2
        # A full step can overshoot, or make thresholds cross. The last length is zero.
        for length in STEP_LENGTHS[:, 0]:
            self.mode = start + length * direction
            posterior.misfit = self._misfit(design, self.mode)
            if posterior.misfit + self.mode**2 @ prior / 2 <= loss:
                break
        return posterior
