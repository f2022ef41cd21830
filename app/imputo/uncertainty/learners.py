"""Samples the parameters of the sampler's regressions from their posterior. A design is [terms, rows]."""

import math

import numpy as np
from scipy.linalg import lapack

from imputo.numerics.arrays import ELEMENTS_IN_CACHE, normal_level, sigmoid
from imputo.numerics.power import Power
from imputo.uncertainty.domain import DOMINANT_SHARE
from imputo.uncertainty.regressions import Classes, Continuous
from imputo.uncertainty.terms import Choice, ridge_residuals

MOST_VALUES_AS_CLASSES = 4
CURVE_SCALE = 0.05  # of the half-Cauchy prior on a curve's size, in standard deviations of the target
NOISE_SCORES = np.linspace(-3.5, 3.5, 41)
NOISE_LEVELS = normal_level(NOISE_SCORES)
NOISE_DENSITY = np.exp(-(NOISE_SCORES**2) / 2) / np.exp(-(NOISE_SCORES**2) / 2).sum()
NOISE_PRIOR = np.array([1e-6, 20, 100])
STEP_LENGTHS = np.array([[1.0], [0.5], [0.2], [0.05], [0.0]])


class _Shrinkage:
    """Prior variances for groups of terms, sampled as in a grouped horseshoe (Makalic and Schmidt 2016).

    Curves and products that the data do not need shrink away. Straight terms keep a wide prior, since shrinking
    them would pull the user's estimates towards zero.
    """

    def __init__(self, choice: Choice, rows: int, unit: float) -> None:
        self.groups, sizes = choice.groups, np.bincount(choice.groups)
        self.shapes, terms = (sizes + 1) / 2, sizes[choice.straight].sum()
        self.floor = np.where(choice.straight, unit**2 * np.clip(rows / terms**2, 1 / terms, 1), 1e-10)
        self.floor[0] = 10 * unit**2
        self.scale = CURVE_SCALE * unit * min(1, 3 / math.sqrt(max(1, (~choice.straight).sum())))
        self.variances = np.full(len(sizes), (2 * self.scale) ** 2)

    def precisions(self) -> np.ndarray:
        return (1 / np.maximum(self.variances, self.floor))[self.groups]

    def resample(self, coefficients: np.ndarray, random: np.random.Generator) -> None:
        squares = np.bincount(self.groups, coefficients * coefficients)
        for _ in range(2):
            helper = (1 / self.scale**2 + 1 / self.variances) / random.standard_exponential(len(squares))
            self.variances = ((1 / helper + squares / 2) / random.standard_gamma(self.shapes)).clip(1e-10, 1e3)


def _gaussian(
    design: np.ndarray,
    weights: np.ndarray,
    working: np.ndarray,
    prior: np.ndarray,
    count: int,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The mode of a weighted regression's coefficients, and `count` sampled offsets from it."""
    roots, step = np.sqrt(weights), max(256, ELEMENTS_IN_CACHE // (8 * len(design)))
    precision = np.zeros((len(design), len(design)))
    for start in range(0, len(roots), step):
        weighted = design[:, start : start + step] * roots[start : start + step]
        precision += weighted @ weighted.T
    diagonal = precision.reshape(-1)[:: len(prior) + 1]
    diagonal += 1e-11 * diagonal + prior
    factor, failed = lapack.dpotrf(precision.T, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("A regression's precision is not positive definite.")
    mode = lapack.dpotrs(factor, design @ (weights * working))[0]
    return mode, lapack.dtrtrs(factor, random.standard_normal((count, len(mode))).T)[0].T


class _NumberLearner:
    def __init__(self, design: np.ndarray, values: np.ndarray, choice: Choice, spikes: np.ndarray) -> None:
        low, high = float(values.min()), float(values.max())
        # Draws may leave the observed range, but not across a spike beside it.
        self.low = low if (spikes < low).any() else low - 2 * (high - low)
        self.high = high if (spikes > high).any() else high + 2 * (high - low)
        self.power = Power.straight(values)
        if len(values) > 2 * len(design):
            self.power = Power.fit(values, lambda bent: ridge_residuals(design, bent, 1.0)[0])
        self.target = self.power.forward(values)
        self.shrinkage = _Shrinkage(choice, len(values), 1.0)
        self.variance = np.full_like(values, 0.3)
        self.tilt = np.zeros(3)
        self.terms = np.ones((3, len(values)))

    def _sample_noise(self, squares: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        """Log-variance coefficients, from a gamma regression of the squared residuals on the mean."""

        def level_off() -> np.ndarray:
            ratios = squares * np.exp(-self.tilt @ self.terms)
            mean = ratios.sum() / len(ratios)
            self.tilt[0] += math.log(mean)
            return ratios / mean

        for _ in range(2):
            working = (level_off() - 1).clip(-1, 8) + self.tilt @ self.terms
            self.tilt, offsets = _gaussian(self.terms, self.terms[0] / 2, working, NOISE_PRIOR, count, random)
        level_off()
        return self.tilt + offsets

    def sample(self, design: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        mode, offsets = _gaussian(design, 1 / self.variance, self.target, self.shrinkage.precisions(), count, random)
        coefficients = mode + offsets
        self.shrinkage.resample(coefficients[0], random)
        mean = coefficients[0] @ design
        self.terms[1] = mean.clip(-2, 2)
        self.terms[2] = np.square(self.terms[1])
        noise = self._sample_noise(np.square(self.target - mean) + 1e-9, count, random)
        variance = np.exp(noise[0] @ self.terms)
        self.residuals = (self.target - mean) / np.sqrt(variance)
        # Very uneven weights would let a few rows decide a mean that is never exactly right.
        self.variance = np.maximum(variance, variance.sum() / (4 * len(variance)))
        return np.concatenate([coefficients, noise], 1)

    def regression(self) -> Continuous:
        count = len(self.residuals)
        found = np.interp(NOISE_LEVELS * (count - 1), np.arange(count), np.sort(self.residuals))
        shape = NOISE_SCORES + count / (count + 100) * (found - NOISE_SCORES)
        shape -= NOISE_DENSITY @ shape
        shape /= math.sqrt(NOISE_DENSITY @ np.square(shape))
        return Continuous(self.power, np.array([NOISE_SCORES, shape]), self.low, self.high)


class _ClassLearner:
    """The rows come in the order of their classes, so each step of the chain learns from a tail of them."""

    def __init__(self, design: np.ndarray, values: np.ndarray, classes: np.ndarray, choice: Choice) -> None:
        self.starts = [0, *np.cumsum([(values == value).sum() for value in classes]).tolist()]
        self.values, self.rest, other = classes, None, self.starts[-1]
        if other < len(values):
            self.values = np.append(classes, np.nan)
            self.rest = _NumberLearner(design[:, other:], values[other:], choice, classes)
        self.shrinkages = [
            _Shrinkage(choice, len(values) - start, 2.5) for start in self.starts[: len(self.values) - 1]
        ]
        self.modes = np.zeros((len(self.shrinkages), len(design)))

    def sample(self, design: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        """One Newton step towards each mode, and samples from the Laplace approximation there."""
        samples = [np.zeros((count, 0))]  # all there is to a single class
        for rank, shrinkage in enumerate(self.shrinkages):
            terms, prior, old = design[:, self.starts[rank] :], shrinkage.precisions(), self.modes[rank]
            chosen, logits = np.arange(terms.shape[1]) < self.starts[rank + 1] - self.starts[rank], old @ terms
            chance = sigmoid(logits)
            weights = (chance * (1 - chance)).clip(1e-6, 1)
            mode, offsets = _gaussian(terms, weights, logits + (chosen - chance) / weights, prior, count, random)
            # A full step can overshoot where the classes separate, so take the best of a few lengths.
            tried = old + STEP_LENGTHS * (mode - old)
            signed = (logits + STEP_LENGTHS * ((mode - old) @ terms)) * (1 - 2 * chosen)
            misfit = (signed.clip(min=0) + np.log1p(np.exp(-abs(signed).clip(0, 40)))).sum(1)
            self.modes[rank] = tried[(misfit + np.square(tried) @ prior / 2).argmin()]
            samples.append(self.modes[rank] + offsets)
            shrinkage.resample(samples[-1][0], random)
        if self.rest:
            samples.append(self.rest.sample(design[:, self.starts[-1] :], count, random))
        return np.concatenate(samples, 1)

    def regression(self) -> Classes:
        return Classes(self.values, self.rest.regression() if self.rest else None)


Learner = _NumberLearner | _ClassLearner


def classes_of(values: np.ndarray, is_category: bool) -> tuple[np.ndarray, np.ndarray]:
    """The values that get a probability of their own, the most frequent first; and the order that sorts by them."""
    distinct, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    chosen = np.ones(len(counts), dtype=bool)
    if not is_category and (len(distinct) > MOST_VALUES_AS_CLASSES or len(values) < 3 * len(distinct)):
        # A heap at an end of the range, or a value that towers over its neighbours. Rounding gives any other ties.
        neighbours = np.zeros_like(counts)
        neighbours[1:-1] = np.maximum(counts[:-2], counts[2:])
        spikes = (counts >= max(5, DOMINANT_SHARE * len(values))) & (counts > 2.5 * neighbours)
        if not spikes.any() or (~spikes).sum() > 2:
            chosen = spikes
    ranked = (-counts * chosen).argsort(kind="stable")
    return distinct[ranked[: chosen.sum()]], ranked.argsort()[inverse].argsort(kind="stable")


def learner_for(design: np.ndarray, values: np.ndarray, classes: np.ndarray, choice: Choice) -> Learner:
    return (
        _ClassLearner(design, values, classes, choice)
        if len(classes)
        else _NumberLearner(design, values, choice, classes)
    )
