"""The terms of the sampler's regressions: straight lines, squares, bumps and products of two columns.

Rows lie along the last axis, so that a regression's terms are copied as whole lines.
"""

from dataclasses import dataclass
from itertools import accumulate, combinations
from typing import Self

import numpy as np

from imputo.numerics.arrays import Array, elements_at_once, library, positions, take, zeros
from imputo.numerics.power import Power, standard_scale
from imputo.stored import stored

MOST_INDICATORS = 30
BUMPS = 5
MOST_STRAIGHT_TERMS = 100
MOST_CURVED_COLUMNS = 6
ROWS_FOR_A_CURVE = 30
MARGIN = 1.0  # standard deviations past the training range at which a term stops growing


@stored("basis")
class Basis:
    """One column's terms. A number's first is its straight line; the rest are its curves."""

    indicators: int
    power: Power | None
    low: float
    high: float
    knots: Array
    slant: float  # of the untransformed line, which a column without a transform does not need
    projection: Array  # makes each term orthogonal to the simpler ones, so that it is needed only on its own merit

    @classmethod
    def fit(cls, values: np.ndarray, levels: int) -> Self:
        empty = np.zeros(0)
        if levels:
            basis = cls(min(levels, MOST_INDICATORS), None, 0, 0, empty, 0, empty)
            shares = basis._plain(values)[1:].mean(1)
            basis.projection = 2 * np.column_stack([-shares, np.eye(len(shares))])
            return basis
        power, (_, spread) = Power.fit(values), standard_scale(values)
        knots = np.quantile(power.forward(values), np.linspace(0.05, 0.95, BUMPS))[:, None]
        low, high = float(values.min()) - MARGIN * spread, float(values.max()) + MARGIN * spread
        basis = cls(0, power, low, high, knots, 0.0 if power.is_straight else 5 / (high - low), empty)
        plain = basis._plain(values)
        # The ridge damps a term that adds next to nothing, which scaling would otherwise blow up into noise.
        gram = plain @ plain.T / len(values) + np.diag([0, 1e-9, *[1e-3] * (len(plain) - 2)])
        basis.projection = np.linalg.inv(np.linalg.cholesky(gram))[1:]
        return basis

    def _plain(self, values: Array) -> Array:
        plain = zeros(values, self.indicators or 4 + BUMPS, len(values))
        if self.power:
            values = values.clip(self.low, self.high)
            apart = self.power.forward(values) - self.knots
            squares = apart * apart
            plain[1], plain[2], plain[3] = apart[BUMPS // 2], (values - self.low) * self.slant, squares[BUMPS // 2]
            plain[4:] = library(values).exp(-squares.clip(0, 30))
        else:
            plain[:] = values.clip(0, self.indicators - 1) == positions(self.indicators, values)[:, None]
        plain[0] = 1
        return plain

    def __call__(self, values: Array) -> Array:
        return self.projection @ self._plain(values)

    @property
    def size(self) -> int:
        return len(self.projection)

    @property
    def straight(self) -> int:
        return self.size if self.indicators else 1


class TermTable:
    """All columns' terms for some completed rows, kept current as gaps are drawn again. The first is the intercept."""

    def __init__(self, bases: list[Basis], completed: Array) -> None:
        self.bases = bases
        self.starts = list(accumulate((basis.size for basis in bases), initial=1))
        terms = [basis(column) for basis, column in zip(bases, completed.T, strict=True)]
        self.terms = library(completed).concatenate([zeros(completed, 1, len(completed)) + 1, *terms])

    def update(self, rows: Array, column: int, values: Array) -> None:
        self.terms[self.starts[column] : self.starts[column + 1], rows] = self.bases[column](values)

    def span(self, column: int, start: int, end: int) -> list[int]:
        return list(range(self.starts[column] + start, self.starts[column] + end))


@stored("design")
class Design:
    """The terms that one column's regression reads, and then products of the strongest."""

    terms: Array
    strongest: Array  # positions among those terms
    factors: Array  # [2, products]: positions among the strongest

    def __call__(self, table: TermTable, rows: Array) -> Array:
        design, count = zeros(table.terms, len(self.terms) + self.factors.shape[1], len(rows)), len(self.terms)
        step = max(1, elements_at_once(design) // (8 * table.terms.shape[1]))
        for start in range(0, count, step):
            lines = self.terms[start : start + step]
            design[start : start + len(lines)] = take(table.terms[lines], rows, 1)
        strongest = design[self.strongest].clip(-4, 4)
        library(design).multiply(strongest[self.factors[0]], strongest[self.factors[1]], out=design[count:])
        return design


@dataclass(frozen=True)
class Choice:
    design: Design
    groups: np.ndarray  # for each term, which prior variance it shares: 0 for the intercept
    straight: np.ndarray  # for each group, whether it holds straight terms


def ridge_residuals(design: np.ndarray, targets: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """And the slopes, [targets, terms]."""
    slopes = np.linalg.solve(design @ design.T + penalty * np.eye(len(design)), design @ targets.T).T
    return targets - slopes @ design, slopes


def choose_terms(table: TermTable, column: int, rows: np.ndarray) -> Choice:
    """Straight terms for all other columns, and curves and products for those that explain most in these `rows`."""
    bases = table.bases
    targets = table.terms[table.span(column, 0, bases[column].straight)].take(rows, 1)
    others = [other for other in range(len(bases)) if other != column]
    owners = {term: other for other in others for term in table.span(other, 0, bases[other].straight)}
    lines = table.terms[list(owners)].take(rows, 1)
    residuals, slopes = ridge_residuals(lines, targets - targets.mean(1, keepdims=True), 1 + 0.01 * len(rows))
    in_place = np.zeros((len(targets), table.terms.shape[1]))
    in_place[:, rows] = residuals
    left_over = np.square(in_place @ table.terms.T / len(rows)).sum(0).tolist()
    merit = dict(zip(owners, (np.square(slopes).sum(0) * np.square(lines).mean(1)).tolist(), strict=True))
    curves = {other: table.span(other, 1, bases[other].size) for other in others if not bases[other].indicators}
    bend = {other: sum(left_over[term] for term in span) for other, span in curves.items()}
    for other in curves:
        merit[table.starts[other]] += bend[other]
    ranked = sorted(owners, key=lambda term: -merit[term])[:MOST_STRAIGHT_TERMS]
    groups = [[term for term in ranked if owners[term] == other] for other in sorted({owners[t] for t in ranked})]
    straight_groups = len(groups)
    curved = min(MOST_CURVED_COLUMNS, len(rows) // ROWS_FOR_A_CURVE)
    for other in sorted(curves, key=lambda other: -bend[other] - 0.05 * merit[table.starts[other]])[:curved]:
        groups += [curves[other][:1], curves[other][1:2], curves[other][2:]]
    strongest, chosen = ranked[:curved], [0, *(term for group in groups for term in group)]
    pairs = [(a, b) for a, b in combinations(range(len(strongest)), 2) if owners[ranked[a]] != owners[ranked[b]]]
    sizes = [1, *map(len, groups), *(1 for _ in pairs)]
    numbers, places = np.arange(len(sizes)), np.array([chosen.index(term) for term in strongest], int)
    design = Design(np.array(chosen), places, np.array(pairs, int).reshape(-1, 2).T)
    return Choice(design, numbers.repeat(sizes), numbers <= straight_groups)
