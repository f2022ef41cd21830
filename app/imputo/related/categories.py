"""A category's probabilities from the related rows, by a conditional logit model (McFadden 1974).

Level k has the odds prior_k exp(f_k' b). The features f_k say whether the nearest rows in time have it, how much
commoner than usual it is in the row's groups and at its time, and how much likelier the row's own cells make it. All
levels share the coefficients b.
"""

from typing import Self

import numpy as np
from scipy.special import log_softmax, softmax

from imputo.array_types import Floats, Indices
from imputo.numerics.laplace import STEP_LENGTHS
from imputo.related.panel import Panel, Pool
from imputo.stored import stored

EACH_SIDE = 2
PSEUDO_COUNTS = (1.0, 10.0)
NEAR = 3.0  # usual steps of time
PRIOR_PRECISION = 1.0
NEWTON_STEPS = 8
LEAST_PROBABILITY = 1e-4


def level_counts(codes: Floats, levels: int, pool: Pool, rows: Indices) -> Indices:
    """[rows, levels]: how often each level is observed in each row's pool."""
    ordered = codes[pool.order]
    places = np.flatnonzero(~np.isnan(ordered))
    keys, offsets = np.sort(ordered[places].astype(np.intp) * len(codes) + places), np.arange(levels) * len(codes)
    return keys.searchsorted(pool.stop[rows, None] + offsets) - keys.searchsorted(pool.start[rows, None] + offsets)


def _lift(counts: Indices, prior: Floats, pseudo_count: float) -> Floats:
    return np.log((counts / prior + pseudo_count) / (counts.sum(1, keepdims=True) + pseudo_count))


def features(codes: Floats, prior: Floats, panel: Panel, rows: Indices, row_wise: Floats) -> Floats:
    """[rows, levels, features]. `row_wise` has the probabilities from each row's own cells."""
    counts = level_counts(codes, len(prior), panel.own, rows)
    is_alone, own_cells = ~counts.any(1, keepdims=True), np.log(row_wise.clip(min=LEAST_PROBABILITY) / prior)
    found = [own_cells * is_alone, own_cells * ~is_alone, *(_lift(counts, prior, own) for own in PSEUDO_COUNTS)]
    found += [_lift(level_counts(codes, len(prior), pool, rows), prior, PSEUDO_COUNTS[-1]) for pool in panel.wider]
    if panel.has_time:
        near, exists = panel.neighbours(~np.isnan(codes), rows).nearest(EACH_SIDE)
        votes = (codes[near][..., None] == np.arange(len(prior))) & exists[..., None]
        closeness = np.exp(-np.nan_to_num(abs(panel.times[near] - panel.times[rows, None])) / NEAR)[..., None]
        before, after = votes[:, EACH_SIDE - 1], votes[:, EACH_SIDE]
        rarity = np.log(prior) - prior @ np.log(prior)
        nearness = (votes * closeness)[:, EACH_SIDE - 1 : EACH_SIDE + 1].sum(1)
        found += [before * 1.0 + after, before & after, nearness, votes.sum(1), before * rarity, after * rarity]
    return np.stack(found, 2, dtype=float)


@stored("related-category")
class RelatedCategory:
    prior: Floats
    coefficients: Floats

    @classmethod
    def fit(cls, prior: Floats, found: Floats, truth: Floats, repeats: float) -> Self:
        """Without evidence to the contrary, the row's own cells decide."""
        start, true = np.zeros(found.shape[2]), (np.arange(len(truth)), truth.astype(int))
        start[:2] = 1
        coefficients, precision = start, PRIOR_PRECISION * repeats

        def loss(tried: Floats) -> float:
            misfit = -log_softmax(np.log(prior) + found @ tried, 1)[true].sum()
            return float(misfit + precision * np.square(tried - start).sum() / 2)

        for _ in range(NEWTON_STEPS):
            chances = softmax(np.log(prior) + found @ coefficients, 1)
            centred = found - chances[:, None] @ found
            flat = centred.reshape(-1, len(start))
            curvature = flat.T @ (flat * chances.reshape(-1, 1)) + precision * np.eye(len(start))
            direction = np.linalg.solve(curvature, centred[true].sum(0) - precision * (coefficients - start))
            coefficients = min(coefficients + STEP_LENGTHS * direction, key=loss)
        return cls(prior, coefficients)

    def probabilities(self, found: Floats) -> Floats:
        return softmax(np.log(self.prior) + found @ self.coefficients, 1)
