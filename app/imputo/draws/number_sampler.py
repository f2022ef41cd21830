"""Samples the parameters of a number's regression from their posterior. A design is [terms, rows].

The coefficients are normal given the noise, as in Bayesian linear imputation (Rubin 1987; van Buuren 2018, section
3.2). Those of the noise come from the Laplace approximation at their mode.
"""

import math

import numpy as np
from scipy.special import ndtr

from imputo.array_types import Floats
from imputo.draws.horseshoe import HorseshoePrior
from imputo.draws.regressions import MEAN_LIMIT, RANGES_BEYOND, Continuous
from imputo.draws.terms import Choice, ridge_residuals
from imputo.numerics.laplace import Laplace, times, weighted_gram
from imputo.numerics.power_transform import PowerTransform

NOISE_SCORES = np.linspace(-3.5, 3.5, 41)
NOISE_LEVELS = ndtr(NOISE_SCORES)
NOISE_DENSITY = np.exp(-(NOISE_SCORES**2) / 2) / np.exp(-(NOISE_SCORES**2) / 2).sum()
NOISE_PRIOR = np.array([1e-6, 20, 100])


def noise_shape(residuals: Floats) -> Floats:
    """[2, knots]: normal scores, and the standardised residual at each."""
    count = len(residuals)
    found = np.interp(NOISE_LEVELS * (count - 1), np.arange(count), np.sort(residuals))
    # Few residuals are drawn towards a normal shape. With heavy tails, one of their variance would swamp the rest.
    normal = NOISE_SCORES * min(1, np.ptp(np.interp([-1, 1], NOISE_SCORES, found)) + 1e-3)
    shape = normal + count / (count + 100) * (found - normal)
    shape -= NOISE_DENSITY @ shape
    shape /= math.sqrt(NOISE_DENSITY @ np.square(shape))
    return np.array([NOISE_SCORES, shape])


class NumberSampler:
    def __init__(self, design: Floats, values: Floats, choice: Choice, spikes: Floats) -> None:
        low, high = float(values.min()), float(values.max())
        # Draws may leave the observed range, but not across a spike beside it.
        self.low = low if (spikes < low).any() else low - RANGES_BEYOND * (high - low)
        self.high = high if (spikes > high).any() else high + RANGES_BEYOND * (high - low)
        self.transform = PowerTransform.straight(values)
        if len(values) > 2 * len(design):
            self.transform = PowerTransform.fit(values, lambda bent: ridge_residuals(design, bent, 1.0)[0])
        self.target = self.transform.forward(values).astype(design.dtype)
        self.horseshoe = HorseshoePrior(choice, len(values), logistic=False)
        self.mode: Floats = np.zeros(len(design))
        self.variance = np.full_like(self.target, 0.3)
        self.log_variance: Floats = np.zeros(3)
        self.terms = np.ones((3, len(values)), design.dtype)

    def _sample_noise(self, squares: Floats, count: int, random: np.random.Generator) -> Floats:
        """Samples the coefficients of the log-variance, by a gamma regression of squared residuals on the mean."""

        def level_off() -> Floats:
            ratios = squares * np.exp(times(-self.log_variance, self.terms))
            mean = ratios.sum() / len(ratios)
            self.log_variance[0] += math.log(mean)
            return ratios / mean

        posterior = Laplace(weighted_gram(self.terms, self.terms[0] / 2), NOISE_PRIOR)
        for _ in range(2):
            excess = (level_off() - 1).clip(-1, 8)
            self.log_variance += posterior.solve(self.terms @ excess / 2 - NOISE_PRIOR * self.log_variance)
            offsets = posterior.offsets(count, random)
        level_off()
        return self.log_variance + offsets

    def sample(self, design: Floats, count: int, random: np.random.Generator) -> Floats:
        weights, prior = 1 / self.variance, self.horseshoe.precisions()
        posterior = Laplace(weighted_gram(design, weights), prior)
        # Only the step from the last mode goes through the Gram matrix, so its rounding does not stay in the mode.
        residuals = self.target - times(self.mode, design)
        self.mode += posterior.solve(times(weights * residuals, design.T) - prior * self.mode)
        coefficients = self.mode + posterior.offsets(count, random)
        self.horseshoe.resample(coefficients[0], random)
        mean = times(coefficients[0], design)
        self.terms[1] = mean.clip(-MEAN_LIMIT, MEAN_LIMIT)
        self.terms[2] = np.square(self.terms[1])
        noise = self._sample_noise(np.square(self.target - mean) + 1e-9, count, random)
        variance = np.exp(times(noise[0], self.terms))
        self.residuals = (self.target - mean) / np.sqrt(variance)
        # Very uneven weights would let a few rows decide a mean that is never exactly right.
        self.variance = np.maximum(variance, variance.sum() / (4 * len(variance)))
        return np.concatenate([coefficients, noise], 1)

    def regression(self) -> Continuous:
        means = float(self.terms[1].min()), float(self.terms[1].max())
        return Continuous(self.transform, noise_shape(self.residuals), self.low, self.high, *means)
