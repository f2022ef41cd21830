"""Samples the parameters of a `Covariance`, with the effects integrated out.

Newton's method with the average information (Gilmour, Thompson and Cullis 1995) follows the posterior's mode. Samples
come from the normal approximation there, resampled by their importance (Rubin 1988), since a variance that may be zero
has a skewed posterior. Standard deviations have half-normal priors (Gelman 2006), and the rest normal ones.
"""

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.multilevel.covariance import (
    EFFECTS,
    GREATEST_LOG,
    LEAST_LOG,
    NOISE,
    RATE,
    SERIAL,
    SMOOTHNESS,
    Covariance,
    parameter_count,
)
from imputo.multilevel.nesting import Nesting
from imputo.numerics.laplace import Laplace

# A large table's variances are learned from a sample of its cells, whose own error is then in their posterior.
FEWEST_NUMBERS, FEWEST_LEVELS, SHARE_OF_CELLS = 1000, 2000, 0.2
FEWEST_SERIES = 40  # Long series are cut, so that a sample has as many as this.
PRIOR_SIZE, LATENT_PRIOR_SIZE = 1.5, 5.0  # of a standard deviation
USUAL_LOG_RATE, LOG_RATE_VARIANCE = -1.5, 6.0
LEAST_CURVATURE = 1.5  # The average information misses about so much of it where a variance is near zero.
NUDGE = 1e-3
LONGEST_STEP = 3.0
STEP_LENGTHS = np.array([[1.0], [0.5], [0.15]])
SPARE_PROPOSALS = 2


def _sample_of_rows(nesting: Nesting, seen: Mask, fewest: int, random: np.random.Generator) -> Indices:
    """Takes a stretch from each of some series."""
    series = nesting.series
    counts = series.sums(seen)
    if counts.sum() <= fewest:
        return np.arange(len(seen))
    wanted = max(fewest, SHARE_OF_CELLS * counts.sum())
    kept = counts.clip(max=wanted // min(FEWEST_SERIES, int(np.count_nonzero(counts))))
    order = random.permutation(len(series))
    kept[order[kept[order].cumsum() - kept[order] >= wanted]] = 0
    first = counts.cumsum() - counts + np.floor(random.random(len(series)) * (counts - kept + 1))
    through = seen.cumsum() - series.spread(first)
    return np.flatnonzero((through > 0) & (through - seen < series.spread(kept)))


def _rough_parameters(nesting: Nesting, slopes: int, target: Floats) -> Floats:
    """The nesting and the standardised target have only the observed rows."""
    depth, series = len(nesting.levels), nesting.series
    steps = np.diff(target)[series.places()[1:] > 0]
    near = (float(steps @ steps) / 2 + 1e-3) / (len(steps) + 1e-3) + 1e-7
    within = max(near, float(np.var(target - series.means(target))))
    parameters = np.zeros(parameter_count(depth, slopes))
    parameters[[NOISE, SERIAL]] = np.log([near / 2, within / 2]) / 2
    parameters[RATE] = np.log(near / within / 2)
    parameters[EFFECTS : EFFECTS + depth] = np.log(max(0.1, 1 - within) / max(1, depth)) / 2
    parameters[EFFECTS + depth : EFFECTS + depth + slopes] = np.log(within / 10) / 2
    return parameters


class VarianceSampler:
    def __init__(
        self, nesting: Nesting, seen: Mask, slopes: int, target: Floats | None, random: np.random.Generator
    ) -> None:
        """A latent regression has no target. Its noise is the unit of its scale, and its power is 1."""
        self.rows = _sample_of_rows(nesting, seen, FEWEST_LEVELS if target is None else FEWEST_NUMBERS, random)
        self.nesting, depth = nesting.take(self.rows), len(nesting.levels)
        if target is None:
            self.mode: Floats = np.zeros(parameter_count(depth, slopes))
            self.mode[[SERIAL, RATE]] = -0.5, USUAL_LOG_RATE
            self.mode[EFFECTS + depth : EFFECTS + depth + slopes] = -1
        else:
            self.mode = _rough_parameters(nesting.take(np.flatnonzero(seen)), slopes, target[seen])
        free = np.ones(len(self.mode), bool)
        free[[NOISE, SMOOTHNESS]] = target is not None
        free[[SERIAL, RATE, SMOOTHNESS]] &= nesting.times is not None
        self.free = np.eye(len(free))[free]  # a unit vector for each parameter that is learned
        self.sizes = np.r_[NOISE, SERIAL, EFFECTS : EFFECTS + depth + slopes]
        self.prior_size = LATENT_PRIOR_SIZE if target is None else PRIOR_SIZE
        self.approximation: Laplace | None = None

    def prior_misfit(self, parameters: Floats) -> Floats:
        misfits = np.square(parameters) / 2
        misfits[:, RATE] = np.square(parameters[:, RATE] - USUAL_LOG_RATE) / (2 * LOG_RATE_VARIANCE)
        logs = parameters[:, self.sizes]
        misfits[:, self.sizes] = np.exp(2 * logs) / (2 * self.prior_size**2) - logs
        return misfits.sum(1)

    def _bounded(self, offsets: Floats) -> Floats:
        parameters = self.mode + offsets @ self.free
        parameters[:, self.sizes] = parameters[:, self.sizes].clip(LEAST_LOG, GREATEST_LOG)
        return parameters

    def stretched(self, factors: Floats) -> Floats:
        """Gives the mode once for each factor, by which all but the noise have grown."""
        parameters = np.tile(self.mode, (len(factors), 1))
        parameters[:, self.sizes] += np.log(factors)[:, None] * self.free[:, self.sizes].sum(0)
        return parameters

    def observe(self, residuals: Floats, slopes: Floats, weights: Floats) -> None:
        """Takes what the regression now leaves of the target, and the covariates with random slopes."""
        self.residuals, self.weights = residuals[..., self.rows], weights[..., self.rows]
        self.slopes = slopes[..., self.rows]

    def _evaluate(self, parameters: Floats) -> tuple[Covariance, Floats]:
        covariance = Covariance(self.nesting, self.slopes, parameters, self.weights)
        return covariance, covariance.misfit(self.residuals) + self.prior_misfit(parameters)

    def step(self) -> float:
        """Takes one Newton step, and gives the log-density that it gained."""
        if not len(self.free):
            return 0.0
        here = Covariance(self.nesting, self.slopes, self.mode[None], self.weights)
        around, misfits = self._evaluate(np.vstack([self.mode, self.mode + NUDGE * self.free]))
        products = around.times(here.weights * here.unexplained(self.residuals))
        information = here.gram((products[1:] - products[0]) / NUDGE) / 2
        self.approximation = Laplace(information, np.full(len(self.free), LEAST_CURVATURE))
        direction = self.approximation.solve((misfits[0] - misfits[1:]) / NUDGE)
        tried = self._bounded(STEP_LENGTHS * direction / max(1, abs(direction).max() / LONGEST_STEP))
        gains = misfits[0] - self._evaluate(tried)[1]
        if gains.max() > 0:
            self.mode = tried[gains.argmax()]
        return float(gains.max())

    def sample(self, count: int, random: np.random.Generator) -> Floats:
        if self.approximation is None:
            return np.tile(self.mode, (count, 1))
        offsets = self.approximation.offsets(2 * count + SPARE_PROPOSALS, random)
        proposed = self._bounded(offsets)
        importance = np.square(offsets @ self.approximation.factor.T).sum(1) / 2 - self._evaluate(proposed)[1]
        # This samples without replacement, since one proposal often has most of the weight.
        return proposed[np.argsort(-importance - random.gumbel(size=len(proposed)))[:count]]
