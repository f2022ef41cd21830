"""Samples the parameters of one multilevel regression, as its predictors' gaps are drawn anew.

With the groups' effects integrated out, the coefficients are normal given the variances, by generalised least squares.
The variances are sampled given the coefficients. Integrating the effects out lets a few rounds do what takes a plain
Gibbs sampler hundreds (Chib and Carlin 1999).
"""

import numpy as np
from scipy.special import boxcox, ndtri

from imputo.array_types import Floats
from imputo.draws.horseshoe import HorseshoePrior
from imputo.draws.number_sampler import noise_shape
from imputo.draws.terms import Choice, ridge_residuals
from imputo.multilevel.covariance import Covariance, Uniforms
from imputo.multilevel.nesting import Nesting
from imputo.multilevel.predictors import Terms
from imputo.multilevel.probit import Sites, bounds_of, threshold_steps
from imputo.multilevel.regressions import LevelRegression, NumberRegression, number_target, ranks_among
from imputo.multilevel.variances import VarianceSampler
from imputo.numerics.laplace import Laplace
from imputo.numerics.power_transform import PowerTransform

MOST_NEWTON_STEPS = 3  # in a round
SETTLED = 10.0  # A Newton step that gains less log-density than this is the last for some rounds.
ROUNDS_AT_REST = 2
STRETCHES = np.array([0.8, 1, 1.15, 1.3, 1.6, 2])
SHORT_SERIES = 5  # One of fewer rows says little of its own variance.
PRIOR_UNEVENNESS = 0.2  # v before any evidence, with the weight of one long series
ROOM_BELOW = 30  # as a factor
NO_LIMIT = 1e100


def uniforms_of(random: np.random.Generator) -> Uniforms:
    return lambda rows: random.uniform(1e-12, 1, (1, len(rows)))


class MixedModel:
    """What numbers and levels share: a regression of normal observations that have weights."""

    def __init__(self, nesting: Nesting, horseshoe: HorseshoePrior, variances: VarianceSampler) -> None:
        self.nesting, self.horseshoe, self.variances = nesting, horseshoe, variances
        self.rest = 0  # the rounds until the variances' mode is sought again

    def covariance(self, terms: Terms, weights: Floats) -> Covariance:
        return Covariance(self.nesting, terms.slopes, self.variances.mode[None], weights)

    def sample(
        self, terms: Terms, target: Floats, weights: Floats, count: int, random: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Gives samples of the coefficients and of the variances. While it warms up, the count is zero."""
        design = terms.fixed[:, 0]
        gram = self.covariance(terms, weights).gram(np.vstack([design, target]))
        posterior = Laplace(gram[:-1, :-1].copy(), self.horseshoe.precisions())
        self.mode = posterior.solve(gram[:-1, -1])
        coefficients = self.mode + posterior.offsets(max(1, count), random)
        self.horseshoe.resample(coefficients[0], random)
        self.variances.observe(target - coefficients[0] @ design, terms.slopes, weights)
        if count and self.rest:
            self.rest -= 1
        elif any(self.variances.step() < SETTLED for _ in range(MOST_NEWTON_STEPS)):
            self.rest = ROUNDS_AT_REST
        return coefficients, self.variances.sample(count, random) if count else self.variances.mode[None]


def _curved_towards_zero(transform: PowerTransform) -> PowerTransform:
    """The smallest group's draws go below all observed values, where a straight tail would soon cross zero."""
    power, shift, unit, low, high, _, *rest = transform.table
    if transform.is_straight or shift:
        return transform
    low /= ROOM_BELOW
    return PowerTransform(np.array([power, shift, unit, low, high, boxcox(low, power), *rest]))


def _transform(values: Floats, design: Floats, nesting: Nesting) -> PowerTransform:
    """The power is judged by the changes within a series, since a few groups' levels say little of the noise."""
    later = np.flatnonzero(nesting.series.places())

    def changes(lines: Floats) -> Floats:
        return lines[:, later] - lines[:, later - 1] if 3 * len(later) > len(values) else lines

    changed = changes(design)
    if changed.shape[1] <= 2 * len(design):
        return PowerTransform.fit(values)
    return PowerTransform.fit(values, lambda images: ridge_residuals(changed, changes(images), 1.0)[0])


def _usual_rows(squares: Floats, counts: Floats) -> float:
    """Where the series' variances have a mean of 1 and a variance of v, E[(squares - n)^2] = 2n + v n (n + 2).

    The best linear estimate of one then counts the usual variance as 2 + 2 / v rows.
    """
    weights = 1 / np.square(counts + SHORT_SERIES)
    excess = (weights * (np.square(squares - counts) - 2 * counts)).sum() + PRIOR_UNEVENNESS
    unevenness = excess / ((weights * counts * (counts + 2)).sum() + 1)
    return float(2 + 2 / max(unevenness, 1e-3))


class NumberSampler:
    def __init__(
        self,
        values: Floats,
        spikes: Floats,
        terms: Terms,
        choice: Choice,
        nesting: Nesting,
        random: np.random.Generator,
    ) -> None:
        seen = ~np.isnan(values)
        known = values[seen]
        # A series may go anywhere, but not across a spike beside the other values.
        self.low = float(known.min()) if (spikes < known.min()).any() else -NO_LIMIT
        self.high = float(known.max()) if (spikes > known.max()).any() else NO_LIMIT
        transform = _transform(known, terms.fixed[:, 0, seen], nesting.take(np.flatnonzero(seen)))
        self.transform = _curved_towards_zero(transform)
        self.target, self.weights = number_target(self.transform, values), seen[None].astype(float)
        variances = VarianceSampler(nesting, seen, len(terms.slopes), self.target, random)
        self.model = MixedModel(nesting, HorseshoePrior(choice, len(known), logistic=False), variances)

    def sample(self, terms: Terms, count: int, random: np.random.Generator) -> NumberRegression:
        coefficients, variances = self.model.sample(terms, self.target[None], self.weights, count, random)
        covariance, series = self.model.covariance(terms, self.weights), self.model.nesting.series
        residuals = (self.target - self.model.mode @ terms.fixed[:, 0])[None]
        noise = (residuals - covariance.draw(residuals, uniforms_of(random))) / covariance.noise
        squares = covariance.squares(residuals, covariance.unexplained(residuals))
        shape, usual_rows = noise_shape(noise[self.weights > 0]), _usual_rows(squares, series.sums(self.weights))
        return NumberRegression(coefficients, variances, self.transform, shape, self.low, self.high, usual_rows)


class LevelSampler:
    def __init__(
        self,
        values: Floats,
        ordered: Floats,
        is_count: bool,
        terms: Terms,
        choice: Choice,
        nesting: Nesting,
        random: np.random.Generator,
    ) -> None:
        """`ordered` has the values that occur, the lowest first."""
        seen = ~np.isnan(values)
        self.values, self.is_count, self.ranks = ordered, is_count, ranks_among(ordered, values)
        shares = np.bincount(self.ranks[seen]).cumsum()[:-1] / seen.sum()
        self.thresholds = np.sqrt(2) * ndtri(shares)
        self.sites = Sites(bounds_of(self.ranks, self.thresholds[None]), seen[None], np.zeros((1, len(values))))
        variances = VarianceSampler(nesting, seen, len(terms.slopes), None, random)
        self.model = MixedModel(nesting, HorseshoePrior(choice, int(seen.sum()), logistic=True), variances)

    def _propagate(self, terms: Terms) -> None:
        bounds, mean = bounds_of(self.ranks, self.thresholds[None]), self.model.mode @ terms.fixed[:, 0]
        self.sites.update(bounds, self.model.covariance(terms, self.sites.weights), mean)

    def _stretch(self) -> None:
        """Where a level seldom changes within a group, the latent scale is large, and would take long to get there.

        So all of it is stretched at once, as in parameter expansion (Liu, Rubin and Wu 1998).
        """
        model, stretched = self.model, self.model.variances.stretched(STRETCHES)
        misfits = self.sites.misfits(bounds_of(self.ranks, self.thresholds[None]), STRETCHES)
        misfits += model.variances.prior_misfit(stretched)
        # The coefficients' prior variances are learned, so they only resist a sudden change.
        resistance = np.square(model.mode) @ model.horseshoe.precisions()
        misfits += resistance * (np.square(STRETCHES) / 2 - np.log(STRETCHES))
        factor, model.variances.mode = STRETCHES[misfits.argmin()], stretched[misfits.argmin()]
        model.mode, self.thresholds = factor * model.mode, factor * self.thresholds
        self.sites.stretch(factor)

    def _growth(self) -> float:
        """The spacing of the upper thresholds carries on."""
        upper = len(self.values) // 2
        if not self.is_count or len(self.values) < 3:
            return 0.0
        rise = self.thresholds[-1] - self.thresholds[-upper - 1]
        return float((self.values[-1] - self.values[-upper - 1]) / max(rise, 0.1))

    def sample(self, terms: Terms, count: int, random: np.random.Generator) -> LevelRegression:
        sites = self.sites
        coefficients, variances = self.model.sample(terms, sites.values, sites.weights, count, random)
        self._propagate(terms)
        if not count:
            self._stretch()
            self._propagate(terms)
            self._propagate(terms)
        # The first step is the estimate's, and the others are those of a Bayesian bootstrap (Rubin 1981).
        weights = random.standard_exponential((1 + len(coefficients), np.count_nonzero(sites.seen)))
        weights[0] = 1
        moved = np.sort(self.thresholds + threshold_steps(sites, self.ranks, self.thresholds, weights))
        self.thresholds = moved[0]
        return LevelRegression(coefficients, variances, moved[1:], self.values, self._growth())
