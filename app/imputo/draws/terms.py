"""The terms of the sampler's regressions: straight lines, squares, Gaussian bumps and products of two columns.

An imputation model must hold the relations that an analysis may look for (Meng 1994), so each regression gets every
other column's straight line, and curves and products for the columns that explain most. Rows lie along the last axis,
so that a regression's terms are copied as whole lines.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, combinations, groupby
from typing import Self

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.draws.reach import Reach
from imputo.numerics.backend import ELEMENTS_IN_CACHE
from imputo.numerics.laplace import times, weighted_gram
from imputo.numerics.matrix import standard_scale
from imputo.numerics.power_transform import PowerTransform
from imputo.numerics.twins import twin_of
from imputo.schema.ordinals import ranks_of
from imputo.schema.variables import Variable
from imputo.stored import stored

MOST_INDICATORS = 30
BUMPS = 5
KNOT_SPAN = 2.5  # in standard deviations; a normal column's is 3.3
MOST_STRAIGHT_TERMS = 100
MOST_CURVED_COLUMNS = 6
ROWS_FOR_A_CURVE = 30
MOST_VALUES_AS_LEVELS = 30
PILOT_ROWS = 3000
FACTOR_LIMIT, FACTOR_MARGIN = 4.0, 1.5  # in standard deviations
MARGIN = 1.0  # standard deviations past the training range at which a term stops growing


@stored("basis")
class Basis:
    """One column's terms. A number's first is its straight line; the rest are its curves."""

    indicators: int
    transform: PowerTransform | None
    low: float
    high: float
    knots: Floats
    slant: float  # of the untransformed line, which a column without a transform does not need
    projection: Floats  # It makes each term orthogonal to the simpler ones, so that each must earn its place.
    ranks: Floats | None = None  # of an ordinal's codes, which make it a number
    sharpness: float = 1.0  # of the bumps

    @classmethod
    def fit(cls, values: Floats, variable: Variable) -> Self:
        if (ranks := ranks_of(variable)) is not None:
            return replace(cls._of_number(ranks[values.astype(int)]), ranks=ranks)
        if variable.levels:
            empty = np.zeros(0)
            basis = cls(min(variable.levels, MOST_INDICATORS), None, 0, 0, empty, 0, empty)
            shares = basis._plain(values)[1:].mean(1)
            basis.projection = 2 * np.column_stack([-shares, np.eye(len(shares))])
            return basis
        return cls._of_number(values)

    @classmethod
    def _of_number(cls, values: Floats) -> Self:
        transform, deviation = PowerTransform.fit(values), standard_scale(values)[1]
        knots = np.quantile(transform.forward(values), np.linspace(0.05, 0.95, BUMPS))[:, None]
        low, high = float(values.min()) - MARGIN * deviation, float(values.max()) + MARGIN * deviation
        basis = cls(0, transform, low, high, knots, 0.0 if transform.is_straight else 5 / (high - low), np.zeros(0))
        # Heavy tails crowd the knots into a fraction of a standard deviation, and the bumps must narrow with them.
        if 0 < (span := float(np.ptp(knots))) < KNOT_SPAN:
            basis.sharpness = (KNOT_SPAN / max(span, 1e-6)) ** 2
        plain = basis._plain(values)
        # The ridge damps a term that adds next to nothing, which scaling would otherwise blow up into noise.
        gram = plain @ plain.T / len(values) + np.diag([0, 1e-9, *[1e-3] * (len(plain) - 2)])
        basis.projection = np.linalg.inv(np.linalg.cholesky(gram))[1:]
        return basis

    def _plain(self, values: Floats) -> Floats:
        plain = np.zeros((self.indicators or 4 + len(self.knots), len(values)))
        if self.transform:
            values = values.clip(self.low, self.high)
            apart = self.transform.forward(values) - self.knots
            squares, middle = apart * apart, len(self.knots) // 2
            plain[1], plain[2], plain[3] = apart[middle], (values - self.low) * self.slant, squares[middle]
            plain[4:] = np.exp(-(self.sharpness * squares).clip(0, 30))
        else:
            plain[:] = values.clip(0, self.indicators - 1) == np.arange(self.indicators)[:, None]
        plain[0] = 1
        return plain

    def __call__(self, values: Floats) -> Floats:
        if self.ranks is not None:
            values = self.ranks[values.astype(int)]
        return self.projection @ self._plain(values)


class TermTable:
    """All columns' terms for some completed rows, kept current as gaps are drawn again. The first is the intercept."""

    def __init__(self, bases: list[Basis], completed: Floats, precision: type[np.floating] = np.float64) -> None:
        self.bases = bases
        self.starts = list(accumulate((len(basis.projection) for basis in bases), initial=1))
        self.terms: Floats = np.ones((self.starts[-1], len(completed)), precision)
        for column, (basis, values) in enumerate(zip(bases, completed.T, strict=True)):
            self.of(column)[:] = basis(values)

    def of(self, column: int) -> Floats:
        return self.terms[self.starts[column] : self.starts[column + 1]]

    def update(self, rows: Indices, column: int, values: Floats) -> None:
        self.of(column)[:, rows] = self.bases[column](values)

    def straight(self, column: int) -> range:
        """A category's straight terms are its indicators."""
        end = self.starts[column + 1] if self.bases[column].indicators else self.starts[column] + 1
        return range(self.starts[column], end)

    def curves(self, column: int) -> range:
        return range(self.starts[column] + 1, self.starts[column + 1])


@stored("design")
class Design:
    """The terms that one column's regression reads, and then products of the strongest."""

    terms: Indices
    strongest: Indices  # positions among those terms
    factors: Indices  # [2, products]: positions among the strongest
    reach: Reach | None = None  # of the curves, if there are any
    # [3, strongest, 1]: the least and the greatest value at which each factor counts, and its mean
    factor_ranges: Floats = field(default_factory=lambda: np.array([-FACTOR_LIMIT, FACTOR_LIMIT, 0]).reshape(3, 1, 1))

    def __call__(self, table: TermTable, rows: Indices) -> Floats:
        count, precision = len(self.terms), table.terms.dtype
        design = np.empty((count + self.factors.shape[1], len(rows)), precision)
        if twin := twin_of(self):
            twin.gather(table.terms, np.ascontiguousarray(rows, np.intp), design)
            return design
        step = max(1, ELEMENTS_IN_CACHE // (8 * table.terms.shape[1]))
        for start in range(0, count, step):
            lines = self.terms[start : start + step]
            design[start : start + len(lines)] = table.terms[lines].take(rows, 1)
        if self.reach:
            self.reach.straighten(design, table.terms[self.reach.lines].take(rows, 1))
        low, high, mean = self.factor_ranges.astype(precision)
        strongest = design[self.strongest].clip(low, high) - mean
        np.multiply(strongest[self.factors[0]], strongest[self.factors[1]], out=design[count:])
        return design


@dataclass(frozen=True)
class Choice:
    design: Design
    groups: Indices  # for each term, which prior variance it shares: 0 for the intercept
    straight: Mask  # for each group, whether it holds straight terms


def ridge_residuals(design: Floats, targets: Floats, penalty: float) -> tuple[Floats, Floats]:
    """Gives the residuals of a ridge regression, and its slopes as [targets, terms]."""
    gram = weighted_gram(design, np.ones(design.shape[1])) + penalty * np.eye(len(design))
    slopes = np.linalg.solve(gram, times(targets, design.T).T).T
    return targets - times(slopes, design), slopes


def ranking_penalty(rows: int) -> float:
    return 1 + 0.01 * rows


def _rank_terms(table: TermTable, column: int, rows: Indices, owners: dict[int, int]) -> tuple[list[int], list[int]]:
    """Ranks the straight terms, which `owners` lists with their columns, and the columns whose curves would help."""
    targets = table.terms[table.straight(column)].take(rows, 1)
    lines = table.terms[list(owners)].take(rows, 1)
    residuals, slopes = ridge_residuals(lines, targets - targets.mean(1, keepdims=True), ranking_penalty(len(rows)))
    in_place = np.zeros((table.terms.shape[1], len(targets)), table.terms.dtype)
    in_place[rows] = residuals.T / len(rows)
    merit = dict(zip(owners, (np.square(slopes).sum(0) * np.square(lines).mean(1)).tolist(), strict=True))
    numbers = [other for other in owners.values() if not table.bases[other].indicators]
    bend = {other: float(np.square(table.of(other)[1:] @ in_place).sum()) for other in numbers}
    for other in numbers:
        merit[table.starts[other]] += bend[other]
    numbers.sort(key=lambda other: -bend[other] - 0.05 * merit[table.starts[other]])
    return sorted(owners, key=lambda term: -merit[term])[:MOST_STRAIGHT_TERMS], numbers


def _factor_ranges(factors: Floats) -> Floats:
    """A product of two columns that rise together is a square, and would turn round like one outside these rows.

    So a factor stops at the edge of the rows, unless it is unrelated to the others. Then it goes on for a while.
    """
    factors = factors.astype(float)
    mean, deviation = factors.mean(1), factors.std(1)
    scores = (factors - mean[:, None]) / deviation[:, None].clip(min=1e-9)
    shared = np.square(scores @ scores.T / scores.shape[1])
    np.fill_diagonal(shared, 0)
    margin = FACTOR_MARGIN * deviation * (1 - shared.max(1))
    return np.array([factors.min(1) - margin, factors.max(1) + margin, mean]).clip(-FACTOR_LIMIT, FACTOR_LIMIT)[
        ..., None
    ]


def _reach(table: TermTable, design: Design, column: int, curved: list[int], observed: Mask) -> Reach:
    rows, pilot = np.flatnonzero(observed[:, column]), np.zeros(len(table.terms))
    target = table.terms[table.starts[column], rows]
    # A column of few values levels off at its ends whatever its logits do.
    if len(np.unique(target)) > MOST_VALUES_AS_LEVELS:
        slopes = ridge_residuals(design(table, rows[:PILOT_ROWS]), target[:PILOT_ROWS], 1.0)[1]
        pilot[design.terms] = slopes[: len(design.terms)]
    known = []
    for other in curved:
        # One wild draw in a gap must not count as a range that the regression knows.
        both = rows[observed[rows, other]]
        known.append(table.of(other).take(both if len(both) >= ROWS_FOR_A_CURVE else rows, 1).astype(float))
    places = np.array([[design.terms.tolist().index(term) for term in table.curves(other)] for other in curved])
    pilots = [pilot[table.starts[other] : table.starts[other + 1]] for other in curved]
    return Reach.fit([table.starts[other] for other in curved], places, known, pilots)


def choose_terms(table: TermTable, column: int, observed: Mask, passive: Collection[int] = ()) -> Choice:
    """Chooses the terms of a column's regression by what they explain where it is observed.

    A `passive` column follows from others by a rule. Beside them it would pin each draw to the one before.
    """
    rows = np.flatnonzero(observed[:, column])
    others = [other for other in range(len(table.bases)) if other != column and other not in passive]
    owners = {term: other for other in others for term in table.straight(other)}
    ranked, curved = _rank_terms(table, column, rows, owners)
    groups = [list(own) for _, own in groupby(sorted(ranked, key=owners.__getitem__), owners.__getitem__)]
    columns, affordable = len(groups), min(MOST_CURVED_COLUMNS, len(rows) // ROWS_FOR_A_CURVE)
    curved = curved[:affordable]
    for other in curved:
        untransformed, square, *bumps = table.curves(other)
        groups += [[untransformed], [square], bumps]
    strongest, chosen = ranked[:affordable], [0, *chain.from_iterable(groups)]
    pairs = [(a, b) for a, b in combinations(range(len(strongest)), 2) if owners[strongest[a]] != owners[strongest[b]]]
    places = np.array([chosen.index(term) for term in strongest], int)
    design = Design(np.array(chosen), places, np.array(pairs, int).reshape(-1, 2).T)
    if pairs:
        design.factor_ranges = _factor_ranges(table.terms[strongest].take(rows, 1))
    if curved:
        design = replace(design, reach=_reach(table, design, column, curved, observed))
    sizes = [1, *map(len, groups)] + [1] * len(pairs)
    group_numbers = np.arange(len(sizes))
    return Choice(design, group_numbers.repeat(sizes), group_numbers <= columns)
