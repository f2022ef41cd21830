"""What the rules so far already say, so that the later detectors do not say it again."""

from collections.abc import Iterable

import numpy as np

from imputo.rules.finding.findings import Lookup, Product, Sum
from imputo.rules.finding.sample import Sample

FEW_ENTRIES = 30


def terms_of(formula: Sum | Product) -> dict[int, float]:
    return formula.coefficients if isinstance(formula, Sum) else formula.powers


class Implied:
    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._following: dict[int, list[tuple[frozenset[int], int]]] = {}
        self.tied = np.eye(len(sample.columns), dtype=bool)  # marks the pairs of columns that a rule joins
        self.aliases: set[int] = set()  # the columns that only restate one other, as a name does its code
        self.parts: list[tuple[int, int]] = []  # each with a total that it cannot exceed

    def _add(self, sources: Iterable[int], target: int) -> None:
        for source in (needed := frozenset(sources)):
            self._following.setdefault(source, []).append((needed, target))

    def closure(self, columns: Iterable[int]) -> set[int]:
        """Gives these columns, and all that they determine."""
        waiting = list(known := set(columns))
        while waiting:
            for needed, target in self._following.get(waiting.pop(), ()):
                if target not in known and needed <= known:
                    known.add(target)
                    waiting.append(target)
        return known

    def add_formula(self, formula: Sum | Product) -> None:
        terms = terms_of(formula)
        members = [formula.target, *terms]
        self.tied[np.ix_(members, members)] = True
        for member in members:
            self._add(set(members) - {member}, member)
        if len(terms) == 1 and min(terms.values()) > 0:
            self.aliases.add(formula.target)
        is_total = isinstance(formula, Sum) and formula.constant >= 0 and min(terms.values()) >= 1
        if is_total and np.nanmin(self._sample.amounts[list(terms)]) >= 0:
            self.parts += [(part, formula.target) for part in terms]

    def add_lookup(self, lookup: Lookup) -> None:
        keys, target = list(lookup.keys), lookup.target
        if len(keys) == 1 and keys[0] in self.closure([target]) and target not in self.aliases:
            self.aliases.add(keys[0])
        self._add(keys, target)
        following = list(self.closure(keys))
        self.tied[np.ix_(keys, following)] = self.tied[np.ix_(following, keys)] = True
        if len(lookup.values) <= FEW_ENTRIES:  # So few entries say all about how their traits go together.
            self.tied[np.ix_(following, following)] = True
