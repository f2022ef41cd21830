"""A category's probabilities from the related rows, by conditional logit models (McFadden 1974).

Level k has the odds prior_k exp(f_k' b), and all levels share the coefficients b. In a first model, the features f_k
say whether the nearest rows in time have the level, and how much commoner than usual it is in the row's groups and at
its time. A second weighs that model against what the row's own cells say, by how sure the first is.
"""

from dataclasses import replace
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
PRIOR_PRECISION = 0.5
JOINT_START, JOINT_PRECISION = (1.0, 0.9, 0.4), 10.0
IGNORANCE_RATE = 5.0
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


def related_features(codes: Floats, prior: Floats, panel: Panel, rows: Indices) -> Floats:
    """[rows, levels, features]"""
    counts = level_counts(codes, len(prior), panel.own, rows)
    rarity = np.log(prior) - prior @ np.log(prior)
    found = [rarity * counts.any(1, keepdims=True), *(_lift(counts, prior, own) for own in PSEUDO_COUNTS)]
    found += [_lift(level_counts(codes, len(prior), pool, rows), prior, PSEUDO_COUNTS[-1]) for pool in panel.wider]
    if panel.has_time:
        near, exists = panel.neighbours(~np.isnan(codes), rows).nearest(EACH_SIDE)
        votes = (codes[near][..., None] == np.arange(len(prior))) & exists[..., None]
        closeness = np.exp(-np.nan_to_num(abs(panel.times[near] - panel.times[rows, None])) / NEAR)[..., None]
        before, after = votes[:, EACH_SIDE - 1], votes[:, EACH_SIDE]
        nearness = (votes * closeness)[:, EACH_SIDE - 1 : EACH_SIDE + 1].sum(1)
        found += [before * 1.0 + after, before & after, nearness, votes.sum(1), before * rarity, after * rarity]
    return np.stack(found, 2, dtype=float)


def joint_features(prior: Floats, related: Floats, row_wise: Floats) -> Floats:
    """[rows, levels, 3], from the probabilities that the related rows and the row's own cells give."""
    from_related, from_row = (np.log(own.clip(min=LEAST_PROBABILITY) / prior) for own in (related, row_wise))
    # This is 1 where the related rows say nothing, and falls to 0 as they tell more.
    ignorance = np.exp(
        -IGNORANCE_RATE * (related * from_related).sum(1, keepdims=True) / max(0.05, -prior @ np.log(prior))
    )
    return np.stack([from_related, from_row * ignorance, from_row * (1 - ignorance)], 2)


def _fit_logit(prior: Floats, found: Floats, truth: Floats, start: Floats, precision: float) -> Floats:
    """Newton's method, under a normal prior around `start`."""
    coefficients, true = start, (np.arange(len(truth)), truth.astype(int))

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
    return coefficients


@stored("related-category")
class RelatedCategory:
    prior: Floats
    related: Floats  # the coefficients of the first model
    joint: Floats

    @classmethod
    def fit(cls, prior: Floats, found: Floats, truth: Floats, repeats: float) -> Self:
        """Fits the first model. The second keeps its start until it is `weighed`."""
        related = _fit_logit(prior, found, truth, np.zeros(found.shape[2]), PRIOR_PRECISION * repeats)
        return cls(prior, related, np.array(JOINT_START))

    def _of_related(self, codes: Floats, panel: Panel, rows: Indices) -> Floats:
        return softmax(np.log(self.prior) + related_features(codes, self.prior, panel, rows) @ self.related, 1)

    def weighed(
        self, codes: Floats, panel: Panel, rows: Indices, row_wise: Floats, truth: Floats, repeats: float
    ) -> Self:
        """Fits the second model, to cells whose `row_wise` probabilities were held out."""
        found = joint_features(self.prior, self._of_related(codes, panel, rows), row_wise)
        return replace(self, joint=_fit_logit(self.prior, found, truth, self.joint, JOINT_PRECISION * repeats))

    def probabilities(self, codes: Floats, panel: Panel, rows: Indices, row_wise: Floats) -> Floats:
        found = joint_features(self.prior, self._of_related(codes, panel, rows), row_wise)
        return softmax(np.log(self.prior) + found @ self.joint, 1)
