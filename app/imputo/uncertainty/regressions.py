"""Bayesian regressions of one column on the others: how each draws a value, and how its parameters are sampled.

A regression's parameters are one flat vector, and `draw` takes one such vector for each row.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from imputo.numerics.matrix import Run, centre_and_spread, interpolate
from imputo.numerics.power import Power
from imputo.stored import stored
from imputo.uncertainty.domain import DOMINANT_SHARE
from imputo.uncertainty.terms import Choice, ridge_fit

MOST_VALUES_AS_CLASSES = 4
CURVE_SCALE = 0.05  # of the half-Cauchy prior on a curve's size, in standard deviations of the target
NOISE_KNOTS = 41


@stored("continuous-regression")
class Continuous:
    """A transformed number, with noise whose size follows the mean and whose shape is that of the residuals."""

    power: Power
    centre: float
    spread: float
    noise_shape: Tensor  # the residual at evenly spaced normal scores
    low: float
    high: float

    @staticmethod
    def noise_terms(mean: Tensor) -> Tensor:
        mean = mean.clamp(-2, 2)
        return torch.stack([torch.ones_like(mean), mean, mean.square()], -1)

    def draw(self, design: Tensor, parameters: Tensor, uniform: Tensor) -> Tensor:
        mean = (design @ parameters[:, :-3, None])[..., 0]
        deviation = ((self.noise_terms(mean) @ parameters[:, -3:, None])[..., 0] / 2).clamp(max=1).exp()
        noise = interpolate(torch.special.ndtri(uniform), _normal_scores(mean), self.noise_shape)
        return self.power.inverse((mean + deviation * noise) * self.spread + self.centre).clamp(self.low, self.high)


@stored("class-regression")
class Classes:
    """A chain of logistic regressions: the first value or a later one, then the next, and so on.

    With `rest`, the last class stands for all other numbers: a column with a spike at zero, say, has two parts.
    """

    values: Tensor
    rest: Continuous | None

    def draw(self, design: Tensor, parameters: Tensor, uniform: Tensor) -> Tensor:
        shape = (len(self.values) - 1, design.shape[-1])
        slopes, others = parameters.tensor_split([shape[0] * shape[1]], 1)
        later = (-design @ slopes.unflatten(1, shape).mT).sigmoid().cumprod(-1)
        drawn = self.values[(later > uniform[..., None]).sum(-1)]
        if self.rest is None:
            return drawn
        # Within the last class, the same random number is again uniform.
        within = (uniform / later[..., -1]).clamp(1e-9, 1 - 1e-9)
        return torch.where(drawn.isnan(), self.rest.draw(design, others, within), drawn)


Regression = Continuous | Classes


def _normal_scores(like: Tensor) -> Tensor:
    return torch.linspace(-3.5, 3.5, NOISE_KNOTS, dtype=like.dtype, device=like.device)


class _Shrinkage:
    """Prior variances for groups of terms, sampled as in a grouped horseshoe (Makalic and Schmidt 2016).

    Curves and products that the data do not need shrink away. Straight terms keep a wide prior, since shrinking
    them would pull the user's estimates towards zero.
    """

    def __init__(self, choice: Choice, rows: int, unit: float, run: Run) -> None:
        self.groups, straight = choice.groups, choice.straight.cpu().numpy()
        self.sizes = np.bincount(self.groups.cpu().numpy())
        terms = self.sizes[straight].sum()
        self.floor = np.where(straight, unit**2 * np.clip(rows / terms**2, 1 / terms, 1), 1e-10)
        self.floor[0] = 10 * unit**2
        self.scale = CURVE_SCALE * unit * min(1, 3 / math.sqrt(max(1, (~straight).sum())))
        self.variances = np.full(len(self.sizes), (2 * self.scale) ** 2)
        self.random = np.random.default_rng(run.seed())

    def precisions(self, like: Tensor) -> Tensor:
        return like.new_tensor(1 / np.maximum(self.variances, self.floor))[self.groups]

    def resample(self, coefficients: Tensor) -> None:
        squares = np.bincount(self.groups.cpu().numpy(), coefficients.square().cpu().numpy())
        for _ in range(2):
            helper = (1 / self.scale**2 + 1 / self.variances) / self.random.exponential(size=len(squares))
            self.variances = ((1 / helper + squares / 2) / self.random.gamma((self.sizes + 1) / 2)).clip(1e-10, 1e3)


def _gaussian(
    design: Tensor, weights: Tensor, working: Tensor, prior: Tensor, count: int, run: Run
) -> tuple[Tensor, Tensor]:
    """The mode of a weighted regression's coefficients, and `count` samples around it."""
    weighted = design.T * weights
    precision = weighted @ design
    precision.diagonal().mul_(1 + 1e-11).add_(prior)
    factor = torch.linalg.cholesky(precision)
    mode = torch.cholesky_solve((weighted @ working)[:, None], factor)
    offsets = torch.linalg.solve_triangular(factor.T, run.normal(len(mode), count).double(), upper=True)
    return mode[:, 0], (mode + offsets).T


class _NumberLearner:
    def __init__(self, design: Tensor, values: Tensor, choice: Choice, run: Run, spikes: Tensor) -> None:
        low, high = float(values.min()), float(values.max())
        # Draws may leave the observed range, but not across a spike beside it.
        self.low = low if (spikes < low).any() else low - 2 * (high - low)
        self.high = high if (spikes > high).any() else high + 2 * (high - low)
        self.power = Power()
        if len(values) > 2 * design.shape[1]:
            self.power = Power.fit(values, lambda bent: bent - design @ ridge_fit(design, bent, 1.0))
        bent = self.power.forward(values)
        self.centre, self.spread = map(float, centre_and_spread(bent))
        self.target = (bent - self.centre) / self.spread
        self.shrinkage = _Shrinkage(choice, len(values), 1.0, run)
        self.variance = torch.full_like(values, 0.3)
        self.tilt = values.new_zeros(3)

    def _sample_noise(self, mean: Tensor, squares: Tensor, count: int, run: Run) -> Tensor:
        """Log-variance coefficients, from a gamma regression of the squared residuals on the mean."""
        terms = Continuous.noise_terms(mean)
        prior = terms.new_tensor([1e-6, 20, 100])
        for _ in range(2):
            self.tilt[0] += (squares / (terms @ self.tilt).exp()).mean().log()
            level = terms @ self.tilt
            working = level + (squares / level.exp() - 1).clamp(max=8)
            self.tilt, samples = _gaussian(terms, torch.full_like(mean, 0.5), working, prior, count, run)
        shift = (squares / (terms @ self.tilt).exp()).mean().log()
        self.tilt[0] += shift
        samples[:, 0] += shift
        return samples

    def sample(self, design: Tensor, count: int, run: Run) -> Tensor:
        prior = self.shrinkage.precisions(design)
        _, coefficients = _gaussian(design, 1 / self.variance, self.target, prior, count, run)
        self.shrinkage.resample(coefficients[0])
        mean = design @ coefficients[0]
        noise = self._sample_noise(mean, (self.target - mean).square() + 1e-9, count, run)
        variance = (Continuous.noise_terms(mean) @ noise[0]).exp()
        self.residuals = (self.target - mean) / variance.sqrt()
        # Very uneven weights would let a few rows decide a mean that is never exactly right.
        self.variance = variance.clamp(min=float(variance.mean()) / 4)
        return torch.cat([coefficients, noise], 1)

    def regression(self) -> Continuous:
        scores = _normal_scores(self.residuals)
        found = self.residuals.quantile(torch.special.ndtr(scores))
        shape = torch.lerp(scores, found, len(self.residuals) / (len(self.residuals) + 100))
        density = (-scores.square() / 2).softmax(0)
        shape = shape - density @ shape
        shape = shape / (density @ shape.square()).sqrt()
        return Continuous(self.power, self.centre, self.spread, shape, self.low, self.high)


class _ClassLearner:
    def __init__(self, design: Tensor, values: Tensor, classes: Tensor, choice: Choice, run: Run) -> None:
        matches = values[:, None] == classes
        self.other = ~matches.any(1)
        self.rank = torch.where(self.other, len(classes), matches.int().argmax(1))
        self.values, self.rest = classes, None
        if self.other.any():
            self.values = functional.pad(classes, (0, 1), value=torch.nan)
            self.rest = _NumberLearner(design[self.other], values[self.other], choice, run, classes)
        self.rows = [(self.rank >= rank).nonzero()[:, 0] for rank in range(len(self.values) - 1)]
        self.shrinkages = [_Shrinkage(choice, len(rows), 2.5, run) for rows in self.rows]
        self.modes = design.new_zeros(len(self.rows), design.shape[1])

    def sample(self, design: Tensor, count: int, run: Run) -> Tensor:
        """One Newton step towards each mode, and samples from the Laplace approximation there."""
        samples = [design.new_zeros(count, 0)]  # all there is to a single class
        for rank, (rows, shrinkage) in enumerate(zip(self.rows, self.shrinkages, strict=True)):
            terms, prior, old = design[rows], shrinkage.precisions(design), self.modes[rank]
            chosen, logits = (self.rank[rows] == rank).double(), terms @ old
            chance = logits.sigmoid()
            weights = (chance * (1 - chance)).clamp(min=1e-6)
            mode, sampled = _gaussian(terms, weights, logits + (chosen - chance) / weights, prior, count, run)
            # A full step can overshoot where the classes separate, so take the best of a few lengths.
            tried = torch.lerp(old, mode, old.new_tensor([[1.0], [0.5], [0.2], [0.05], [0.0]]))
            signed = (tried @ terms.T) * (1 - 2 * chosen)
            self.modes[rank] = tried[(functional.softplus(signed).sum(1) + tried.square() @ prior / 2).argmin()]
            samples.append(sampled - mode + self.modes[rank])
            shrinkage.resample(samples[-1][0])
        if self.rest:
            samples.append(self.rest.sample(design[self.other], count, run))
        return torch.cat(samples, 1)

    def regression(self) -> Classes:
        return Classes(self.values, self.rest.regression() if self.rest else None)


def _classes(values: Tensor, is_category: bool) -> Tensor:
    """The values that get a probability of their own, the most frequent first."""
    distinct, counts = values.unique(return_counts=True)
    chosen = torch.ones_like(counts, dtype=torch.bool)
    if not is_category and (len(distinct) > MOST_VALUES_AS_CLASSES or len(values) < 3 * len(distinct)):
        # A heap at an end of the range, or a value that towers over its neighbours. Rounding gives any other ties.
        neighbours = functional.pad(torch.maximum(counts[:-2], counts[2:]), (1, 1))
        spikes = (counts >= max(5, DOMINANT_SHARE * len(values))) & (counts > 2.5 * neighbours)
        if not spikes.any() or (~spikes).sum() > 2:
            chosen = spikes
    return distinct[chosen][counts[chosen].argsort(descending=True, stable=True)]


def learner_for(
    design: Tensor, values: Tensor, is_category: bool, choice: Choice, run: Run
) -> _NumberLearner | _ClassLearner:
    if len(classes := _classes(values, is_category)):
        return _ClassLearner(design, values, classes, choice, run)
    return _NumberLearner(design, values, choice, run, classes)
