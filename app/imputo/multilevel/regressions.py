"""A column's stored multilevel regressions, and how they draw its gaps given the rest of their groups.

A number is g(y) = x'b + f + e, with g a power transform, f as in `covariance`, and e shaped like the residuals. Ordered
levels cut such a latent value at thresholds. A category or a spike is split off by a regression of two levels, and the
next one takes the other rows, which is the continuation-ratio model (Agresti 2013).

Some series are calmer than others, and a later period may be wilder than those of training. So the spread of a
number's draws follows its own series' residuals, as in a Student's t process (Shah, Wilson and Ghahramani 2014).

Each regression holds samples of its parameters, and `samples` says which each draw takes.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from imputo.array_types import Floats, Indices
from imputo.artefact.errors import require
from imputo.draws.regressions import RANGES_BEYOND
from imputo.multilevel.covariance import Covariance, Uniforms
from imputo.multilevel.nesting import Nesting
from imputo.multilevel.predictors import Panel, Predictors, Terms
from imputo.multilevel.probit import Sites, bounds_of, draw_between
from imputo.numerics.power_transform import PowerTransform
from imputo.stored import stored

TARGET_LIMIT = 1000.0  # in standard deviations. A series may grow far, but an absurd cell must not overflow.
PROPAGATION_STEPS = 4
GIBBS_STEPS = 3
MOST_STORED_SPLITS = 100


class Drawn(NamedTuple):
    """Each is [draws, rows]."""

    values: Floats
    effects: Floats  # f, from which the next draw of a latent value carries on


class Given(NamedTuple):
    nesting: Nesting
    terms: Terms
    samples: Indices
    uniforms: Uniforms

    def mean(self, coefficients: Floats) -> Floats:
        return np.einsum("dt,tdr->dr", coefficients[self.samples], self.terms.fixed)

    def covariance(self, variances: Floats, weights: Floats) -> Covariance:
        return Covariance(self.nesting, self.terms.slopes, variances[self.samples], weights)

    def row_uniforms(self) -> Floats:
        return self.uniforms(np.arange(len(self.nesting)))


def number_target(transform: PowerTransform, values: Floats) -> Floats:
    return np.nan_to_num(transform.forward(values)).clip(-TARGET_LIMIT, TARGET_LIMIT)


@stored("multilevel-number")
class NumberRegression:
    SAMPLED = ("coefficients", "variances")

    coefficients: Floats  # [samples, terms]
    variances: Floats  # [samples, parameters of the covariance]
    transform: PowerTransform
    noise_shape: Floats  # [2, knots]: normal scores, and the residual at each
    low: float
    high: float
    usual_rows: float  # A series' own variance is mixed with the usual one, as if that came from so many more rows.

    def draw(self, values: Floats, given: Given, effects: Floats | None) -> Drawn:
        """`values` has NaN in the gaps. A number's draw is exact, and needs no earlier effects."""
        mean, seen, series = given.mean(self.coefficients), 1.0 - np.isnan(values), given.nesting.series
        covariance, residuals = given.covariance(self.variances, seen), number_target(self.transform, values) - mean
        effects, unexplained = covariance.draw(residuals, given.uniforms), covariance.unexplained(residuals)
        noise = covariance.noise * np.interp(ndtri(given.row_uniforms()), *self.noise_shape)
        ratios = (self.usual_rows + covariance.squares(residuals, unexplained)) / (self.usual_rows + series.sums(seen))
        expected = residuals - unexplained
        drawn = mean + expected + series.spread(np.sqrt(ratios)) * (effects - expected + noise)
        return Drawn(self.transform.inverse(drawn).clip(self.low, self.high), effects)


def ranks_among(ordered: Floats, values: Floats) -> Indices:
    """A value that is not among them takes the place of the nearest."""
    places = ordered.argsort()
    return places[np.interp(np.nan_to_num(values), ordered[places], np.arange(len(places))).round().astype(int)]


@stored("multilevel-levels")
class LevelRegression:
    SAMPLED = ("coefficients", "variances", "thresholds")

    coefficients: Floats
    variances: Floats
    thresholds: Floats  # [samples, levels - 1]
    values: Floats  # the lowest first
    growth: float  # A count goes on past its greatest value, by so much for each unit of the latent scale.

    def _first_effects(self, bounds: Floats, values: Floats, mean: Floats, given: Given) -> Floats:
        sites = Sites(bounds, ~np.isnan(values), mean)
        for _ in range(PROPAGATION_STEPS):
            sites.update(bounds, given.covariance(self.variances, sites.weights), mean)
        return given.covariance(self.variances, sites.weights).draw(sites.values - mean, given.uniforms)

    def draw(self, values: Floats, given: Given, effects: Floats | None) -> Drawn:
        """The effects start from their normal approximation, and a Gibbs sampler gives them their true skew."""
        mean, thresholds = given.mean(self.coefficients), self.thresholds[given.samples]
        bounds = bounds_of(ranks_among(self.values, values), thresholds)
        if effects is None:
            effects = self._first_effects(bounds, values, mean, given)
        covariance = given.covariance(self.variances, 1.0 - np.isnan(values))
        for _ in range(GIBBS_STEPS):
            noise = draw_between(bounds - mean - effects, given.row_uniforms())
            effects = covariance.draw(effects + noise, given.uniforms)
        latent = mean + effects + ndtri(given.row_uniforms())
        ranks = np.array([np.searchsorted(cuts, own) for cuts, own in zip(thresholds, latent, strict=True)])
        beyond = np.floor(self.growth * (latent - thresholds[:, -1:])).clip(0, RANGES_BEYOND * np.ptp(self.values))
        return Drawn(self.values[ranks] + beyond, effects)


Regression = NumberRegression | LevelRegression


def split_targets(values: Floats, splits: Floats) -> list[Floats]:
    """Gives what each regression of a chain learns, with NaN in the rows that it does not concern."""
    targets = []
    for value in splits:
        targets.append(np.where(np.isnan(values), np.nan, values == value))
        values = np.where(values == value, np.nan, values)
    return [*targets, values]


def group_values(values: Floats, nesting: Nesting, level: int) -> Floats:
    """Gives the rows' values as they are, or one for each group of a level."""
    return values if level < 0 else np.fmax.reduceat(values, nesting.levels[level].starts, axis=-1)


@stored("multilevel-column")
class ColumnModel:
    column: int
    predictors: Predictors
    splits: Floats  # the values that are split off, in turn
    regressions: list[Regression]  # one for each of those, and one for the rest

    def draw(
        self, panel: Panel, values: Floats, samples: Indices, uniforms: Uniforms, effects: dict[int, Floats]
    ) -> Floats:
        """Gives the values, [draws, rows], with a draw for each NaN. `effects` keeps the state between sweeps."""
        level, nesting = self.predictors.level, panel.nesting
        given = Given(nesting, self.predictors(panel), samples, uniforms)
        if level >= 0:
            starts = nesting.levels[level].starts
            given = given._replace(nesting=nesting.of_groups(level), uniforms=lambda groups: uniforms(starts[groups]))
        values, parts = group_values(values, nesting, level), []
        for at, target in enumerate(split_targets(values, self.splits)):
            part, effects[at] = self.regressions[at].draw(target, given, effects.get(at))
            parts.append(part)
        drawn = parts.pop()
        for value, is_chosen in zip(self.splits[::-1], parts[::-1], strict=True):
            drawn = np.where(is_chosen, value, drawn)
        completed = np.where(np.isnan(values), drawn, values)
        return completed if level < 0 else nesting.levels[level].spread(completed)

    def check(self, levels: int, depth: int, samples: int) -> None:
        """Checks what a trial's few draws might not reach."""
        self.predictors.check(depth)
        is_chain = self.splits.shape == (len(self.regressions) - 1,) and len(self.splits) <= MOST_STORED_SPLITS
        require(is_chain, "its sampler has a broken chain of regressions")
        for own in self.regressions:
            require(all(len(getattr(own, name)) == samples > 0 for name in own.SAMPLED), "its sampler lacks samples")
        numbers = [own for own in self.regressions if isinstance(own, NumberRegression)]
        require(all(own.usual_rows >= 1 for own in numbers), "its sampler has a scale that is not positive")
        if levels:
            last = self.regressions[-1]
            drawn = np.append(self.splits, last.values) if isinstance(last, LevelRegression) and not last.growth else -1
            require(np.isin(drawn, range(levels)).all(), "it draws impossible values")
