"""Corrects the kriged estimate of a number by the departures of the other columns.

A ridge regression (Hoerl and Kennard 1970) comes first, weighted by the kriging variance. Gaps between two values, past
the last one and with no neighbour each have their own. Boosted trees learn what it leaves, and a gamma regression the
variance of the error.
"""

from typing import NamedTuple, Self

import numpy as np

from imputo.array_types import Floats, Indices
from imputo.methods.auto.trees import REPEATABLE
from imputo.numerics.forest import Forest, arrays_from_lightgbm
from imputo.related.departures import Departures, Smoothed
from imputo.stored import stored

NO_NEIGHBOUR, ONE_SIDE, BOTH_SIDES, ALONE = range(4)
SITUATIONS = 4
PENALTIES = np.geomspace(1, 3e4, 10)
FEWEST_LESSONS = 8
FEWEST_LESSONS_FOR_TREES = 200
MOST_BOOSTING, LESSONS_FOR_A_BOOST = 6, 400  # A unit of boosting is rounds times the learning rate.
WEIGHTING = 0.75  # At 1, least squares would be efficient, and at 0 it would aim only at the largest errors.
MARGIN = 1.5  # A term counts up to so many times the largest that training had.
LARGEST_ERROR = 6.0  # in root mean squares, as far as training is concerned


class Terms(NamedTuple):
    """Each has a row for each gap."""

    base: Floats
    deviations: Floats
    situations: Indices
    linear: Floats
    for_trees: Floats
    for_variance: Floats

    @classmethod
    def of(cls, smoothed: Smoothed, departures: Departures) -> Self:
        around, deviations = smoothed.around, smoothed.deviations
        situations = np.where(around.counts > 0, around.exists[:, around.nearest].sum(1), ALONE)
        distances = np.log1p(abs(around.offsets[:, around.nearest]))
        far = distances.min(1) * around.exists.any(1)
        varying, ones = np.column_stack([departures.varying, np.ones(len(far))]), np.ones((len(far), 1))
        linear = [departures.steady, varying]
        if around.panel.has_time:
            span = (distances.sum(1) - 2 * np.log(2)) * (situations == BOTH_SIDES) + far * (situations == ONE_SIDE)
            side = around.exists[:, around.nearest] @ [1.0, -1.0]
            linear += [varying * np.tanh(span / 3)[:, None], side[:, None]]
        roughness, counts = around.roughness, np.log1p(around.counts)
        ends = np.where(around.exists, around.known + (around.level - smoothed.estimates)[:, None], np.nan)
        others = np.where(departures.absent, np.nan, departures.others)
        scaled = np.column_stack([ends[:, around.nearest], departures.varying[:, : others.shape[1] + 2]])
        for_trees = [
            smoothed.estimates,
            deviations,
            distances,
            counts,
            roughness,
            around.solitude,
            scaled / deviations[:, None],
            others,
        ]
        has_roughness, logs = ~np.isnan(roughness), np.log(deviations)
        for_variance = [ones, logs, far, has_roughness, np.nan_to_num(roughness), situations[:, None] == [0, 1, 3]]
        for_variance += [smoothed.estimates.clip(-3, 3), departures.absent, around.solitude, around.solitude * far]
        stacked = map(np.column_stack, (linear, for_trees, for_variance))
        return cls(smoothed.estimates, deviations, situations, *stacked)

    def take(self, gaps: Indices) -> "Terms":
        return Terms._make(part[gaps] for part in self)


def _tamed(errors: Floats) -> Floats:
    """Weights that keep a few wild errors from deciding a fit."""
    limit = LARGEST_ERROR * np.sqrt(np.square(errors).mean()) + 1e-12
    return limit / np.maximum(abs(errors), limit)


def _ridge(design: Floats, target: Floats, parts: Indices) -> tuple[Floats, Floats]:
    """Gives the coefficients, and estimates for which each of the `parts` was left out. Those choose the penalty."""
    scales = np.sqrt(np.square(design).mean(0)) + 1e-9
    scales = np.maximum(scales, 0.1 * np.median(scales))
    design, members = design / scales, [parts == part for part in np.unique(parts)]
    grams = np.array([design[own].T @ design[own] for own in members])
    moments = np.array([design[own].T @ target[own] for own in members])

    def solved(gram: Floats, moment: Floats) -> Floats:
        strengths, directions = np.linalg.eigh(gram)
        return directions @ ((directions.T @ moment)[:, None] / (strengths[:, None] + PENALTIES))

    estimates = np.zeros((len(target), len(PENALTIES)))
    for own, gram, moment in zip(members, grams, moments, strict=True):
        estimates[own] = design[own] @ solved(grams.sum(0) - gram, moments.sum(0) - moment)
    best = len(PENALTIES) - 1 - np.square(estimates - target[:, None]).sum(0)[::-1].argmin()
    return solved(grams.sum(0), moments.sum(0))[:, best] / scales, estimates[:, best]


@stored("departure-ridge")
class Ridge:
    coefficients: Floats  # [situations, terms]
    limits: Floats  # of each term's size

    @classmethod
    def fit(cls, terms: Terms, truth: Floats, parts: Indices) -> tuple[Self, Floats]:
        """Also gives the corrections of the lessons, each by a fit that left its part out."""
        coefficients, corrections = np.zeros((SITUATIONS, terms.linear.shape[1])), np.zeros(len(truth))
        for situation in range(SITUATIONS):
            if len(at := np.flatnonzero(terms.situations == situation)) < FEWEST_LESSONS:
                continue
            errors = truth[at] - terms.base[at]
            weights = _tamed(errors / terms.deviations[at]) / terms.deviations[at] ** WEIGHTING
            coefficients[situation], left_out = _ridge(terms.linear[at] * weights[:, None], errors * weights, parts[at])
            corrections[at] = left_out / weights
        return cls(coefficients, MARGIN * abs(terms.linear).max(0, initial=0)), corrections

    def corrections(self, terms: Terms) -> Floats:
        return (terms.linear.clip(-self.limits, self.limits) * self.coefficients[terms.situations]).sum(1)


def _log_variance(design: Floats, squares: Floats) -> Floats:
    """The coefficients of a gamma regression, by Fisher scoring. They are drawn towards the kriging variance."""
    prior, precisions = np.zeros(design.shape[1]), np.full(design.shape[1], 10.0)
    prior[1], precisions[0] = 2, 0.01
    coefficients, inverse = prior.copy(), np.linalg.inv(design.T @ design + np.diag(precisions))
    coefficients[0] = np.log((squares * np.exp(-design @ prior)).sum() / max(1, len(squares)) + 1e-6)
    for _ in range(8):
        working = (squares * np.exp(-(design @ coefficients).clip(-30, 10)) - 1).clip(max=10)
        coefficients += inverse @ (design.T @ working - precisions * (coefficients - prior))
    return coefficients


def _tree_inputs(terms: Terms, corrections: Floats) -> np.ndarray:
    return np.column_stack([corrections / terms.deviations, terms.for_trees]).astype(np.float32)


def _grow(inputs: np.ndarray, labels: Floats, learning_rate: float, seed: int) -> Forest:
    """The labels are mostly noise, which would stop the trees at a random round. So they are few and small instead, and
    cut at random (Geurts, Ernst and Wehenkel 2006)."""
    import lightgbm

    settings = {
        "objective": "l2",
        "learning_rate": learning_rate,
        "num_leaves": 12,
        "min_data_in_leaf": 20,
        "lambda_l2": 3.0,
        "extra_trees": True,
        "feature_fraction": 0.6,
        "max_bin": 31,
        "seed": seed,
    }
    rounds = round(min(MOST_BOOSTING, len(labels) / LESSONS_FOR_A_BOOST) / learning_rate)
    booster = lightgbm.train(settings | REPEATABLE, lightgbm.Dataset(inputs, labels), rounds)
    return Forest(**arrays_from_lightgbm(booster.model_to_string()))


@stored("departure-regression")
class Correction:
    ridge: Ridge
    variance: Floats
    forest: Forest | None

    @classmethod
    def fit(cls, terms: Terms, truth: Floats, parts: Indices, learning_rate: float | None, seed: int) -> Self:
        ridge, corrections = Ridge.fit(terms, truth, parts)
        errors, forest = truth - terms.base - corrections, None
        variance = (
            _log_variance(terms.for_variance, errors**2) if len(errors) else np.zeros(terms.for_variance.shape[1])
        )
        fitted = cls(ridge, variance, forest)
        if learning_rate and len(truth) >= FEWEST_LESSONS_FOR_TREES:
            inputs, labels = _tree_inputs(terms, corrections), errors / fitted._deviations(terms)
            fitted.forest = _grow(inputs, labels * _tamed(labels), learning_rate, seed)
        return fitted

    def _deviations(self, terms: Terms) -> Floats:
        return np.exp((terms.for_variance @ self.variance).clip(-30, 3) / 2)

    def estimate(self, terms: Terms) -> tuple[Floats, Floats]:
        """Gives the scores, and the standard deviations of their errors."""
        corrections, deviations = self.ridge.corrections(terms), self._deviations(terms)
        if self.forest and len(corrections):
            corrections = corrections + deviations * self.forest.predict(_tree_inputs(terms, corrections))[:, 0]
        return terms.base + corrections, deviations
