"""Calibrated probabilities for one category column. The method's ranking of the categories is kept."""

from typing import Self

import numpy as np
from scipy.optimize import minimize

from imputo.numerics.arrays import Array, library, sigmoid
from imputo.numerics.power import standard_scale
from imputo.stored import stored

LOG_SHARPNESS_RANGE = (-4, 3)


def _logarithms(probabilities: Array) -> Array:
    """The greatest is zero, so no sharpness can make all of them underflow."""
    xp = library(probabilities)
    return xp.log(probabilities.clip(min=1e-6) / xp.amax(probabilities, 1)[:, None])


def _tempered(logarithms: Array, sharpness: Array) -> Array:
    powers = library(logarithms).exp(sharpness[:, None] * logarithms)
    return powers / powers.sum(1)[:, None]


@stored("category-calibration")
class CategoryCalibration:
    """A temperature that depends on the cell's features, and a share of doubt spread over all categories."""

    centre: Array
    spread: Array
    slopes: Array
    log_sharpness: float
    trust: float

    @classmethod
    def fit(cls, probabilities: np.ndarray, features: np.ndarray, truth: np.ndarray, repeats: float) -> Self:
        centre, spread = np.array([standard_scale(feature) for feature in features.T]).T
        scaled, logarithms = ((features - centre) / spread).clip(-3, 3), _logarithms(probabilities)
        true, even = (np.arange(len(truth)), truth.astype(int)), 1 / probabilities.shape[1]
        # No number of successes short of infinity proves that a fill cannot be wrong.
        most_trust = 1 - 1 / (len(truth) / repeats + 2)
        # The parameters: the logit of the trust, the log of the sharpness, and a slope for each feature.
        start, firmness = np.array([(4.0, 0.15), (0.0, 2.0), *[(0.0, 20.0)] * len(centre)]).T

        def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            free = parameters[1] + scaled @ parameters[2:]
            held, share = free.clip(*LOG_SHARPNESS_RANGE), sigmoid(parameters[0])
            tempered, trust = _tempered(logarithms, np.exp(held)), most_trust * share
            chances = trust * tempered[true] + (1 - trust) * even
            lead = logarithms[true] - (tempered * logarithms).sum(1)
            by_sharpness = trust * tempered[true] * lead * np.exp(held) * (held == free) / chances
            by_trust = ((tempered[true] - even) / chances).sum() * trust * (1 - share)
            pull = firmness * (parameters - start)
            loss = pull @ (parameters - start) / 2 - np.log(chances).sum() / repeats
            return loss, pull - np.concatenate([[by_trust, by_sharpness.sum()], by_sharpness @ scaled]) / repeats

        found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 20, "ftol": 1e-5}).x
        return cls(centre, spread, found[2:], float(found[1]), most_trust * float(sigmoid(found[0])))

    def apply(self, probabilities: Array, features: Array, excess: Array) -> Array:
        """`excess` is how far each row lies outside the training range; trust fades with it."""
        free = self.log_sharpness + ((features - self.centre) / self.spread).clip(-3, 3) @ self.slopes
        tempered = _tempered(_logarithms(probabilities), library(free).exp(free.clip(*LOG_SHARPNESS_RANGE)))
        trust = self.trust / (1 + excess[:, None] / 2)
        return trust * tempered + (1 - trust) / probabilities.shape[1]
