"""Finds near linear dependencies among columns that have gaps and dirty rows.

Few rows are complete in all columns, so the search has two stages. The gaps are first filled by iterated regression
(Buck 1960), and forward selection on the filled table proposes a few terms for each column. Each proposal is then
fitted to the rows that are complete in just those columns, by least squares that is reweighted with Cauchy's
w = 1 / (1 + (r / s)^2). The scale s follows the residuals r down, so it collapses if most rows obey an identity, and
stalls at once if they do not.
"""

import math
from typing import NamedTuple

import numpy as np

from imputo.array_types import Floats, Indices, Mask

MOST_TERMS = 40
LEAST_EXPLAINED = 0.8  # of a target's variance in the filled table. Dirty rows and gaps take the rest.
FITTED_ROWS = 250
SPARE_ROWS = 6  # that a fit needs beyond one for each term
SIGNIFICANT = 4.0  # standard errors
FINE = 1e-3  # A residual that is this share of a column's spread counts as rounding, whatever its digits.


class Dependency(NamedTuple):
    """The first column is about a constant plus the coefficients times the others."""

    columns: list[int]
    coefficients: Floats
    errors: Floats  # their standard errors


def _filled(scaled: Floats, gaps: Mask) -> Floats:
    """Puts each gap's expectation under a normal model in it. Conjugate gradients solve all rows at once."""
    rows, width = scaled.shape
    filled, hidden = scaled.astype(np.float32), gaps.astype(np.float32)
    pairs = (1 - hidden).T @ (1 - hidden)
    # The first covariances come from the rows that have both columns, and need not be positive definite.
    covariance = filled.T @ filled / np.maximum(pairs, 0.1 * rows)
    for ridge in (0.1, 0.03, 0.01, 0.003):
        eigenvalues, vectors = np.linalg.eigh(covariance)
        floor = (ridge + 0.3 * width / rows) * max(float(eigenvalues.mean()), 1e-6)
        precision = (vectors / (eigenvalues.clip(0) + floor)) @ vectors.T
        direction = residual = -(filled @ precision) * hidden
        size = np.einsum("ij,ij->i", residual, residual)
        for _ in range(4):
            bent = (direction @ precision) * hidden
            step = (size / (np.einsum("ij,ij->i", direction, bent) + 1e-20))[:, None]
            filled, residual = filled + step * direction, residual - step * bent
            size, last_size = np.einsum("ij,ij->i", residual, residual), size
            direction = residual + (size / (last_size + 1e-20))[:, None] * direction
        covariance = filled.T @ filled / rows
    return filled.astype(np.float64)


def _forward_selection(covariance: Floats, rows: int) -> list[list[int]]:
    """Gives each column that others explain well, followed by those others. All targets take their steps together."""
    width = len(covariance)
    variance, active = covariance.diagonal(), np.arange(width)
    unexplained, shared = np.tile(variance, (width, 1)), covariance.copy()  # [target, column], given the target's terms
    factors = np.zeros((width, 0, width))
    chosen, left = [[target] for target in range(width)], variance.copy()
    least_gain = (2 * math.log(width) + 6) / rows
    for _ in range(min(MOST_TERMS, width - 1)):
        gains = np.where(unexplained > 1e-9 * variance, shared**2 / unexplained.clip(1e-300), 0)
        gains[np.arange(len(active)), active] = 0
        best = gains.argmax(1)
        going = (gains.max(1) > min(least_gain, 0.2) * left[active]) & (left[active] > 1e-8 * variance[active])
        if not going.all():
            active, best, factors = active[going], best[going], factors[going]
            unexplained, shared = unexplained[going], shared[going]
        if not len(active):
            break
        each = np.arange(len(active))
        factor = covariance[best] - (factors[each, :, best][:, None] @ factors)[:, 0]
        factor /= np.sqrt(unexplained[each, best])[:, None]
        unexplained, shared = unexplained - factor**2, shared - factor[each, active][:, None] * factor
        factors = np.concatenate([factors, factor[:, None]], 1)
        left[active] = unexplained[each, active]
        for target, term in zip(active.tolist(), best.tolist(), strict=True):
            chosen[target].append(term)
    explained = np.flatnonzero(left < (1 - LEAST_EXPLAINED) * variance).tolist()
    return [chosen[target] for target in sorted(explained, key=lambda own: (len(chosen[own]), left[own]))]


def _inverse(gram: Floats) -> Floats:
    """It is positive definite also where some terms depend on the others. Those get huge variances."""
    scales = np.sqrt(gram.diagonal().clip(1e-30))
    eigenvalues, vectors = np.linalg.eigh(gram / np.outer(scales, scales))
    vectors /= scales[:, None]
    return (vectors / eigenvalues.clip(1e-13)) @ vectors.T


def _backward_elimination(gram: Floats, moments: Floats, least_loss: float) -> Indices:
    """Drops in turn the terms whose loss adds less than this to the sum of squares. The last, the constant, stays."""
    kept = np.arange(len(gram))
    while len(kept) > 1:
        inverse = _inverse(gram[np.ix_(kept, kept)])
        losses = ((inverse @ moments[kept]) ** 2 / inverse.diagonal())[:-1]
        if losses.min() >= least_loss:
            break
        kept = np.delete(kept, losses.argmin())
    return kept[:-1]


class _Fit(NamedTuple):
    rows: Indices
    design: Floats  # the terms, and then the constant
    weights: Floats
    coefficients: Floats
    residuals: Floats
    scale: float  # that three residuals in four lie within
    rounding: float  # the scale that rounding could explain


class Dependencies:
    def __init__(self, values: Floats, roundings: Floats) -> None:
        """Both are [rows, columns]. The second has the most by which each cell may have been rounded."""
        self._seen = ~np.isnan(values)
        counts = self._seen.sum(0).clip(1)
        ascending, each = np.sort(values, 0), np.arange(values.shape[1])
        centred = np.nan_to_num(values - ascending[counts // 2, each])
        self._scales = np.where(centred.any(0), np.abs(centred).sum(0) / counts, 1.0)
        # An identity survives the division of a whole row by a number. So no far row need outweigh the others.
        scaled = centred / self._scales
        self._constant = 1 / np.sqrt(1 + (scaled**2).sum(1) / self._seen.sum(1).clip(1) / 2)
        scaled *= self._constant[:, None]
        means = self._constant @ scaled / (self._constant**2 @ self._seen + 1e-300)
        scaled = np.where(self._seen, scaled - np.outer(self._constant, means), 0)
        deviations = np.sqrt((scaled**2).sum(0) / counts) + 1e-12
        self._scales *= deviations
        scaled /= deviations
        self._roundings = np.nan_to_num(roundings) * self._constant[:, None] / self._scales
        self._values = scaled if self._seen.all() else np.where(self._seen, scaled, _filled(scaled, ~self._seen))
        plain = self._values - np.outer(self._constant, self._constant @ self._values / (self._constant**2).sum())
        self._covariance = plain.T @ plain / len(values)

    def proposals(self, among: list[int]) -> list[list[int]]:
        """Gives lists of a target and its likely terms, the shortest first."""
        found = _forward_selection(self._covariance[np.ix_(among, among)], len(self._values))
        return [[among[place] for place in places] for places in found]

    def rough(self, columns: list[int]) -> Dependency:
        """Fits the filled table, and keeps the terms that matter most there, in the order of how much."""
        target, terms = columns[0], np.array(columns[1:])
        gram, moments = self._covariance[np.ix_(terms, terms)], self._covariance[terms, target]
        inverse = _inverse(gram)
        coefficients = inverse @ moments
        left = max(self._covariance[target, target] - coefficients @ moments, 1e-12)
        losses = coefficients**2 / inverse.diagonal()
        kept = np.argsort(-losses)[: max(1, np.count_nonzero(losses > min(0.1 * left, 0.1 * losses.max())))]
        terms, inverse = terms[kept], _inverse(gram[np.ix_(kept, kept)])
        units = self._scales[target] / self._scales[terms]
        coefficients = inverse @ moments[kept] * units
        return Dependency([target, *terms.tolist()], coefficients, 0.3 * abs(coefficients) / SIGNIFICANT)

    def _complete_rows(self, columns: list[int]) -> Indices:
        return np.flatnonzero(self._seen[:, columns].all(1))[:FITTED_ROWS]

    def is_too_sparse(self, columns: list[int]) -> bool:
        """Tells whether so few rows are complete that a dirty one may spoil the fit."""
        return len(self._complete_rows(columns)) < 5 * len(columns)

    def _fit(self, columns: list[int]) -> _Fit | None:
        rows = self._complete_rows(columns)
        if len(columns) < 2 or len(rows) < 1.5 * len(columns) + SPARE_ROWS:
            return None
        cells = self._values[rows[:, None], columns]
        target, design = cells[:, 0], np.column_stack([cells[:, 1:], self._constant[rows]])
        weights, last_scale, rank = np.ones(len(rows)), math.inf, (3 * len(rows) + len(columns)) // 4
        for _ in range(12):
            weighted = design.T * weights
            coefficients = _inverse(weighted @ design) @ (weighted @ target)
            residuals = target - design @ coefficients
            scale = max(float(np.partition(abs(residuals), rank)[rank]), 1e-7)
            weights = 1 / (1 + (residuals / scale) ** 2)
            if scale > 0.85 * last_scale:
                break
            last_scale = scale
        roundings = self._roundings[rows[:, None], columns] @ np.append(1, abs(coefficients[:-1]))
        return _Fit(rows, design, weights, coefficients, residuals, scale, float(np.sort(roundings)[rank]) + FINE)

    def _missing_term(self, columns: list[int], fit: _Fit, among: list[int]) -> int | None:
        """Gives a column that explains much of the residuals, such as a total's part that was too small to show."""
        others = [column for column in among if column not in columns]
        if not others:
            return None
        cells, seen = self._values[fit.rows][:, others], self._seen[fit.rows][:, others]
        cells = (cells - fit.design @ (_inverse(fit.design.T @ fit.design) @ (fit.design.T @ cells))) * seen
        residuals = fit.residuals.clip(-5 * fit.scale, 5 * fit.scale)
        shares = (residuals @ cells) ** 2 / ((cells**2).sum(0) * (residuals**2 @ seen) + 1e-30)
        shares[shares * (seen.sum(0) - len(columns)) < 8] = 0
        return others[shares.argmax()] if shares.max() > 0.25 else None

    def _pruned(self, columns: list[int], fit: _Fit) -> list[int]:
        gram = (fit.design.T * fit.weights) @ fit.design
        kept = _backward_elimination(gram, gram @ fit.coefficients, (SIGNIFICANT * max(fit.scale, 2e-5)) ** 2)
        return [columns[0], *np.array(columns[1:])[kept].tolist()]

    def exact(self, columns: list[int], among: list[int]) -> Dependency | None:
        """Adds and drops terms until the complete rows obey to their rounding, or gives up."""
        fit = self._fit(columns)
        while fit is None and len(columns) > 2:
            columns = columns[: 1 + 2 * (len(columns) - 1) // 3]
            fit = self._fit(columns)
        while fit and (term := self._missing_term(columns, fit, among)) is not None:
            wider = self._fit([*columns, term])
            if wider is None or len(columns) > MOST_TERMS:
                break
            columns, fit = [*columns, term], wider
        if fit is None or fit.scale > fit.rounding:
            return None
        while fit and len(fewer := self._pruned(columns, fit)) < len(columns):
            columns, fit = fewer, self._fit(fewer)
        if fit is None or fit.scale > fit.rounding:
            return None
        # Rows that repeat have the same rounding error, so they add no precision.
        repeats = len(fit.rows) / len(np.unique(fit.residuals.round(12)))
        variances = _inverse((fit.design.T * fit.weights) @ fit.design).diagonal()[:-1] * fit.scale**2 * repeats
        units = self._scales[columns[0]] / self._scales[columns[1:]]
        return Dependency(columns, fit.coefficients[:-1] * units, np.sqrt(variances) * units)
