"""Finds the sums and the products among a table's numbers, such that none follows from the others."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from imputo.array_types import Floats
from imputo.rules.finding.dependencies import Dependencies, Dependency
from imputo.rules.finding.findings import Product, Sum
from imputo.rules.finding.formulas import as_product, as_sum
from imputo.rules.finding.implied import terms_of
from imputo.rules.finding.sample import Sample

FEWEST_SEARCHED_ROWS, ROWS_FOR_A_COLUMN, MOST_SEARCHED_ROWS = 1000, 30, 3000
MOST_ROUNDS = 4

Formula = TypeVar("Formula", bound=Sum | Product)


class _Span:
    """The linear combinations of the formulas so far, in echelon form. Each formula accounts for one column."""

    def __init__(self, scales: Floats) -> None:
        self._scales = scales
        self.pivots: dict[int, Floats] = {}

    def add(self, formula: Sum | Product) -> bool:
        """Tells whether the formula was new."""
        vector = np.zeros(len(self._scales))
        vector[list(terms_of(formula))], vector[formula.target] = list(terms_of(formula).values()), -1
        vector *= self._scales
        vector /= abs(vector).max()
        for pivot, earlier in self.pivots.items():
            vector -= vector[pivot] * earlier
        if abs(vector).max() < 0.01:
            return False
        pivot = formula.target if abs(vector[formula.target]) > 0.01 else int(abs(vector).argmax())
        self.pivots[pivot] = vector / vector[pivot]
        return True


def _search(
    dependencies: Dependencies, columns: list[int], span: _Span, confirm: Callable[[Dependency], Formula | None]
) -> list[Formula]:
    """A column shows only its shortest formula. So each round leaves out the columns that are accounted for."""
    formulas: list[Formula] = []
    tried: set[frozenset[int]] = set()

    def confirmed(dependency: Dependency | None) -> Formula | None:
        if dependency is None or not dependency.coefficients.all():
            return None
        return confirm(dependency._replace(columns=[columns[place] for place in dependency.columns]))

    for _ in range(MOST_ROUNDS):
        among = [place for place, column in enumerate(columns) if column not in span.pivots]
        found: list[Formula] = []
        explained: set[int] = set()
        for proposal in dependencies.proposals(among) if len(among) > 1 else ():
            if columns[proposal[0]] in explained or frozenset(proposal) in tried:
                continue
            tried.add(frozenset(proposal))
            rough = dependencies.rough(proposal)
            formula = confirmed(dependencies.exact(rough.columns, among))
            # A long sum score has too few complete rows for a fit, yet enough to confirm a guess.
            sizes = abs(rough.coefficients)
            if formula is None and sizes.max() < 2 * sizes.min() and dependencies.is_too_sparse(rough.columns):
                formula = confirmed(rough)
            if formula:
                found.append(formula)
                explained |= {formula.target, *terms_of(formula)}
        new = list(filter(span.add, sorted(found, key=lambda own: len(terms_of(own)))))
        if not new:
            break
        formulas += new
    return formulas


def _searched_cells(sample: Sample, columns: list[int]) -> Floats:
    count = min(max(FEWEST_SEARCHED_ROWS, ROWS_FOR_A_COLUMN * len(columns)), MOST_SEARCHED_ROWS)
    return np.ascontiguousarray(sample.amounts_at(columns, sample.shuffled[:count]).T)


def find_sums(sample: Sample) -> list[Sum]:
    if len(columns := sample.quantities) < 2:
        return []
    cells, scales = _searched_cells(sample, columns), np.ones(len(sample.columns))
    scales[columns] = np.nanstd(sample.amounts[columns], 1)
    dependencies = Dependencies(cells, np.broadcast_to(sample.steps[columns] / 2, cells.shape))
    return _search(dependencies, columns, _Span(scales), lambda dependency: as_sum(sample, dependency))


def find_products(sample: Sample, sums: list[Sum]) -> list[Product]:
    """A product is a sum of logarithms. Zeros are gaps to the search, and count again when it is confirmed."""
    columns = [column for column in sample.quantities if sample.distinct[column] > 2 or sample.steps[column]]
    if len(columns := [column for column in columns if not sample.is_date(column)]) < 2:
        return []
    sizes = abs(_searched_cells(sample, columns))
    sizes[sizes == 0] = np.nan
    span = _Span(np.ones(len(sample.columns)))
    for own in sums:
        if len(own.coefficients) == 1 and not own.constant:
            span.add(Product(own.target, dict.fromkeys(own.coefficients, 1.0), 1.0, 0.0, 0.0, own.record))
    dependencies = Dependencies(np.log(sizes), sample.steps[columns] / 2 / sizes)
    summed = {frozenset([own.target, *own.coefficients]) for own in sums if len(own.coefficients) > 1}

    def confirm(dependency: Dependency) -> Product | None:
        """Over a narrow range, a sum also passes for a product."""
        return None if frozenset(dependency.columns) in summed else as_product(sample, dependency)

    return _search(dependencies, columns, span, confirm)
