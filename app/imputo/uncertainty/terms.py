"""The terms of the sampler's regressions: straight lines, squares, bumps and products of two columns."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import torch
from torch import Tensor

from imputo.numerics.matrix import Matrix, centre_and_spread, one_hot
from imputo.numerics.power import Power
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
    power: Power
    low: float
    high: float
    knots: Tensor
    width: float
    projection: Tensor  # makes each term orthogonal to the simpler ones, so that it is needed only on its own merit

    @classmethod
    def fit(cls, values: Tensor, levels: int) -> Self:
        empty = values.new_zeros(0)
        if levels:
            basis = cls(min(levels, MOST_INDICATORS), Power(), 0, 0, empty, 1, empty)
            hot = basis._plain(values)
            identity = values.new_ones(basis.indicators - 1).diag()
            basis.projection = 2 * torch.cat([-hot[:, 1:].mean(0, keepdim=True), identity])
            return basis
        power, spread = Power.fit(values), float(centre_and_spread(values)[1])
        bent = power.forward(values)
        knots = bent.quantile(torch.linspace(0.05, 0.95, BUMPS, dtype=bent.dtype, device=bent.device))
        low, high = float(values.min()) - MARGIN * spread, float(values.max()) + MARGIN * spread
        basis = cls(0, power, low, high, knots, float(centre_and_spread(bent)[1]), empty)
        plain = basis._plain(values)
        gram = plain.T @ plain / len(plain)
        # The ridge damps a term that adds next to nothing, which scaling would otherwise blow up into noise.
        gram.diagonal()[2:] += 1e-3
        gram.diagonal()[1] += 1e-9
        basis.projection = torch.linalg.inv(torch.linalg.cholesky(gram)).T[:, 1:]
        return basis

    def _plain(self, values: Tensor) -> Tensor:
        one = torch.ones_like(values)[:, None]
        if self.indicators:
            return torch.cat([one, one_hot(values, self.indicators)[:, 1:]], 1)
        values = values.clamp(self.low, self.high)
        bent = self.power.forward(values)[:, None]
        line = (bent - self.knots[BUMPS // 2]) / self.width
        untransformed = (values[:, None] - self.low) / (self.high - self.low) * (5 if self.power.power != 1 else 0)
        bumps = (-((bent - self.knots) / self.width).square().clamp(max=30)).exp()
        return torch.cat([one, line, untransformed, line.square(), bumps], 1)

    def __call__(self, values: Tensor) -> Tensor:
        return self._plain(values) @ self.projection

    @property
    def size(self) -> int:
        return self.projection.shape[1]

    @property
    def straight(self) -> int:
        return self.size if self.indicators else 1


class TermTable:
    """All columns' terms for some completed rows, kept current as gaps are drawn again."""

    def __init__(self, bases: list[Basis], completed: Tensor) -> None:
        self.bases = bases
        self.starts = [sum(basis.size for basis in bases[:column]) for column in range(len(bases))]
        self.terms = torch.cat([basis(completed[:, column]) for column, basis in enumerate(bases)], 1)

    def update(self, rows: Tensor, column: int, values: Tensor) -> None:
        self.terms[rows, self.starts[column] : self.starts[column] + self.bases[column].size] = self.bases[column](
            values
        )

    def span(self, column: int, start: int, end: int) -> list[int]:
        return list(range(self.starts[column] + start, self.starts[column] + end))


@stored("design")
class Design:
    """The terms that one column's regression reads. An intercept comes first."""

    terms: Tensor
    factors: Tensor  # [2, products]

    def __call__(self, table: TermTable, rows: Tensor) -> Tensor:
        at = rows[:, None]
        left, right = (table.terms[at, factor].clamp(-4, 4) for factor in self.factors)
        return torch.cat([table.terms.new_ones(len(rows), 1), table.terms[at, self.terms], left * right], 1)


@dataclass(frozen=True)
class Choice:
    design: Design
    groups: Tensor  # for each term, which prior variance it shares: 0 for the intercept
    straight: Tensor  # for each group, whether it holds straight terms


def ridge_fit(design: Tensor, targets: Tensor, penalty: float) -> Tensor:
    gram = design.T @ design
    gram.diagonal().add_(penalty)
    return torch.linalg.solve(gram, design.T @ targets)


def choose_terms(table: TermTable, data: Matrix, column: int, rows: Tensor) -> Choice:
    """Straight terms for all other columns, and curves and products for those that explain most."""
    values, count = data.values[rows, column], data.levels[column]
    targets = one_hot(values, min(count, MOST_INDICATORS)) if count else table.bases[column](values)[:, :1]
    targets, terms = targets - targets.mean(0), table.terms[rows]
    others = [other for other in range(len(data.levels)) if other != column]
    owners = {term: other for other in others for term in table.span(other, 0, table.bases[other].straight)}
    straight = list(owners)
    slopes = ridge_fit(terms[:, straight], targets, 1 + 0.01 * len(rows))
    left_over = (terms.T @ (targets - terms[:, straight] @ slopes) / len(rows)).square().sum(1)
    merit = dict(zip(straight, (slopes.square().sum(1) * terms[:, straight].square().mean(0)).tolist(), strict=True))
    curves = {other: table.span(other, 1, table.bases[other].size) for other in others if not data.levels[other]}
    bend = {other: float(left_over[span].sum()) for other, span in curves.items()}
    for other in curves:
        merit[table.starts[other]] += bend[other]
    ranked = sorted(straight, key=lambda term: -merit[term])[:MOST_STRAIGHT_TERMS]
    groups = [[term for term in ranked if owners[term] == other] for other in others]
    groups = [group for group in groups if group]
    straight_groups = len(groups)
    curved = min(MOST_CURVED_COLUMNS, len(rows) // ROWS_FOR_A_CURVE)
    for other in sorted(curves, key=lambda other: -bend[other] - 0.05 * merit[table.starts[other]])[:curved]:
        groups += [curves[other][:1], curves[other][1:2], curves[other][2:]]
    pairs = [pair for pair in combinations(ranked[:curved], 2) if owners[pair[0]] != owners[pair[1]]]
    sizes = [1, *map(len, groups), *(1 for _ in pairs)]
    chosen = rows.new_tensor([term for group in groups for term in group])
    numbers = torch.arange(len(sizes), device=rows.device)
    design = Design(chosen, rows.new_tensor(pairs).view(-1, 2).T)
    return Choice(design, numbers.repeat_interleave(rows.new_tensor(sizes)), numbers <= straight_groups)
