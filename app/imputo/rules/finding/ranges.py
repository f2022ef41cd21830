"""Finds the categories that fix another column's value, or keep it to one side of a sharp edge.

Each finding needs many rows that would have broken it, had the category been like the others.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from imputo.array_types import Floats, Mask
from imputo.rules.finding.conditions import MOST_LEVELS, condition_columns, indicators, tells_the_source
from imputo.rules.finding.edges import WINDOW, upper_edge
from imputo.rules.finding.findings import Condition, Lookup, Range, Record
from imputo.rules.finding.implied import Implied
from imputo.rules.finding.sample import Sample, independent_share

SCREENED_ROWS = 3000
FEWEST_ROWS = 30
FEWEST_EXPECTED_BREAKS = 30
# These are shares of the expected breaks. Between two categories, a strong association looks like a rule with dirty
# rows, and so does a number that is nearly always zero anyway.
DIRTY_SHARE, DIRTY_SHARE_OF_CATEGORIES, DIRTY_SHARE_OF_SPARSE = 0.03, 0.008, 0.003
MANY_VALUES = 10
TESTS_FOR_A_COLUMN = 1  # Only the likeliest of the doubtful pairs are looked at closely.

Fact = tuple[int, float]  # A column has a value.


def _cells(sample: Sample, fact: Fact, target: int) -> tuple[Floats, Mask]:
    """Gives the target's values in the rows that have both columns, and marks those where the fact holds."""
    rows = sample.seen[fact[0]] & sample.seen[target]
    return sample.values[target, rows], sample.values[fact[0], rows] == fact[1]


def _record(sample: Sample, target: int, values: Floats, inside: Mask, obeying: Mask) -> Record | None:
    tested, broken = np.count_nonzero(inside), np.count_nonzero(inside & ~obeying)
    if tested < FEWEST_ROWS or len(values) - tested < FEWEST_ROWS / 2:
        return None
    elsewhere = np.mean(~obeying[~inside])
    expected = min(tested * elsewhere, 4 * np.count_nonzero(~obeying))
    if sample.variables[target].levels or sample.distinct[target] < MANY_VALUES:
        dirty_share = DIRTY_SHARE_OF_CATEGORIES
    else:
        dirty_share = DIRTY_SHARE if elsewhere > 0.3 else DIRTY_SHARE_OF_SPARSE
    if broken > dirty_share * expected:
        return None
    fresh_share = max(independent_share(values[~inside]), independent_share(values))
    if expected * min(fresh_share, 2 * independent_share(obeying[~inside])) < FEWEST_EXPECTED_BREAKS:
        return None
    return Record(int(tested), int(tested - broken))


def _fixed(sample: Sample, fact: Fact, target: int, value: float) -> Range | None:
    values, inside = _cells(sample, fact, target)
    record = _record(sample, target, values, inside, values == value)
    return Range(Condition(fact[0], (fact[1],)), target, record, value, value) if record else None


def _off_the_floor(sample: Sample, fixed: Range) -> Iterator[Range]:
    """Where the unemployed have no pay, the employed may always have some."""
    column, target, floor = fixed.condition.column, fixed.target, fixed.low
    if sample.variables[target].levels or sample.distinct[target] < 3 or floor != sample.tallies[target].values[0]:
        return
    for level in sample.tallies[column].values.tolist():
        values, inside = _cells(sample, (column, level), target)
        record = _record(sample, target, values, inside, values > floor)
        # The floor may be merely rare there. It is ruled out if it is as rare as dirt is in the first rule.
        dirt = (fixed.record.tested - fixed.record.obeyed + 0.5) / fixed.record.tested
        if record and record.tested - record.obeyed <= 3 * dirt * record.tested + 1:
            yield Range(Condition(column, (level,)), target, record, low=floor, strict=True)


def _bounded(sample: Sample, fact: Fact, target: int) -> Range | None:
    values, inside = _cells(sample, fact, target)
    if np.count_nonzero(inside) < FEWEST_ROWS or values.min() == values.max():
        return None
    if independent_share(values[inside] > np.median(values[inside])) < 0.2:
        return None  # Whatever has a trend keeps to a range during a spell.
    step = sample.variables[target].step
    low, high = 0.0 - upper_edge(-values, inside, step), upper_edge(values, inside, step)
    if low >= high or (np.isinf(low) and np.isinf(high)):
        return None
    record = _record(sample, target, values, inside, (low <= values) & (values <= high))
    return Range(Condition(fact[0], (fact[1],)), target, record, low, high) if record else None


def _common_facts(sample: Sample, column: int) -> list[Fact]:
    values, counts = sample.tallies[column]
    most = MOST_LEVELS if sample.variables[column].levels else 3
    return [(column, float(values[own])) for own in np.argsort(-counts)[:most] if counts[own] >= FEWEST_ROWS]


class _Implications:
    """Which facts follow from which, by the rules so far."""

    def __init__(self, sample: Sample, lookups: list[Lookup]) -> None:
        self._sample, self._following = sample, dict[Fact, list[Fact]]()
        for lookup in lookups:
            if len(lookup.keys) == 1 and len(lookup.values) <= MOST_LEVELS:
                for key, value in zip(lookup.entries[:, 0].tolist(), lookup.values.tolist(), strict=True):
                    self.add((lookup.keys[0], key), (lookup.target, value))

    def _others(self, fact: Fact) -> list[Fact]:
        values = self._sample.tallies[fact[0]].values
        return [(fact[0], value) for value in values.tolist() if value != fact[1]] if len(values) <= MOST_LEVELS else []

    def add(self, fact: Fact, result: Fact) -> None:
        self._following.setdefault(fact, []).append(result)
        if len(opposite := self._others(fact)) == 1:
            for other in self._others(result):
                self._following.setdefault(other, []).append(opposite[0])

    def fixed_by(self, fact: Fact) -> set[int]:
        known, waiting = {fact}, [fact]
        while waiting:
            new = set(self._following.get(waiting.pop(), ())) - known
            known |= new
            waiting += new
        return {column for column, _ in known}


def _find_fixed(
    sample: Sample, facts: list[Fact], cells: Floats, known: Implied, implications: _Implications
) -> Iterator[Range]:
    results = [fact for own in range(len(cells)) if own not in known.aliases for fact in _common_facts(sample, own)]
    holding, having = indicators(cells, facts), indicators(cells, results)
    targets = [column for column, _ in results]
    obeyed = holding @ having.T
    tested = (holding @ (~np.isnan(cells)).T.astype(np.float32))[:, targets]
    by_chance = tested * (1 - having.sum(1) / np.count_nonzero(~np.isnan(cells), axis=1).clip(1)[targets])
    likely = (tested - obeyed <= 0.15 * by_chance) & (by_chance >= 4)
    # Common conditions and rare results go first, so that of a chain only the links are kept.
    rows, places = np.nonzero(likely)
    order = np.lexsort((-by_chance[likely], -holding.sum(1)[rows]))
    tests = TESTS_FOR_A_COLUMN * len(cells) + MOST_LEVELS
    for row, place in zip(rows[order].tolist(), places[order].tolist(), strict=True):
        fact, result = facts[row], results[place]
        if known.tied[fact[0], result[0]] or (tests <= 0 and obeyed[row, place] < tested[row, place]):
            continue
        if result[0] not in implications.fixed_by(fact):
            if fixed := _fixed(sample, fact, *result):
                implications.add(fact, result)
                yield fixed
            else:
                tests -= 1


def _find_bounded(sample: Sample, facts: list[Fact], cells: Floats, known: Implied) -> Iterator[Range]:
    """Only a category that is all but absent from one end of a number is looked at closely."""
    sources = {column for column in range(len(cells)) if tells_the_source(sample, column)}
    facts = [fact for fact in facts if fact[0] not in sources]  # Each site has a range of its own, by no rule.
    targets = [
        column
        for column, variable in enumerate(sample.variables)
        if variable.is_numeric and not variable.circle and sample.distinct[column] >= MANY_VALUES
        if column not in known.aliases and column not in sources
    ]
    numbers, holding = cells[targets], indicators(cells, facts)
    ascending, counts, each = np.sort(numbers, 1), np.count_nonzero(~np.isnan(numbers), 1), np.arange(len(targets))
    tail = np.minimum(np.maximum(counts // 20, WINDOW), counts // 2)
    ends = numbers <= ascending[each, tail][:, None], numbers >= ascending[each, counts - 1 - tail][:, None]
    shares = holding @ (~np.isnan(numbers)).T.astype(np.float32) / counts.clip(1)
    lacking = np.zeros_like(shares)
    for end in ends:
        expected = shares * end.sum(1)
        lacking = np.maximum(lacking, np.where(holding @ end.T.astype(np.float32) <= 0.2 * expected, expected, 0))
    pairs = np.argwhere(lacking >= 2)[np.argsort(-lacking[lacking >= 2], kind="stable")].tolist()
    pairs = [(facts[row], targets[place]) for row, place in pairs if not known.tied[facts[row][0], targets[place]]]
    for fact, target in pairs[: TESTS_FOR_A_COLUMN * len(cells) + MOST_LEVELS]:
        if bounded := _bounded(sample, fact, target):
            yield bounded


def _merged(ranges: list[Range]) -> list[Range]:
    """Makes one rule of those that differ only in the condition's value."""
    merged: dict[tuple[int, int, float, float, bool], Range] = {}
    for own in ranges:
        key = own.condition.column, own.target, own.low, own.high, own.strict
        if earlier := merged.get(key):
            values = tuple(sorted(earlier.condition.values + own.condition.values))
            record = Record(earlier.record.tested + own.record.tested, earlier.record.obeyed + own.record.obeyed)
            merged[key] = replace(own, condition=Condition(key[0], values), record=record)
        else:
            merged[key] = own
    return sorted(merged.values(), key=lambda own: -own.record.obeyed)


def _is_a_unit(sample: Sample, column: int) -> bool:
    """A shipping zone may fix a fee, while a site or a year whose rows lie together is one case and proves nothing."""
    if sample.variables[column].role in ("group", "time"):
        return True
    return tells_the_source(sample, column) and independent_share(sample.values[column, sample.seen[column]]) < 0.7


def find_ranges(sample: Sample, known: Implied, lookups: list[Lookup]) -> list[Range]:
    units = [column for column in range(len(sample.columns)) if _is_a_unit(sample, column)]
    traits = known.closure(own for own in units if sample.distinct[own] <= MOST_LEVELS)
    left_out = known.aliases.union(units, traits)
    columns = [column for column in condition_columns(sample) if column not in left_out]
    if not (facts := [fact for column in columns for fact in _common_facts(sample, column)]):
        return []
    cells = sample.values[:, sample.shuffled[:SCREENED_ROWS]]
    ranges = list(_find_fixed(sample, facts, cells, known, _Implications(sample, lookups)))
    for fixed in {(own.condition.column, own.target, own.low): own for own in ranges}.values():
        ranges += _off_the_floor(sample, fixed)
    settled = {(own.condition, own.target) for own in ranges}
    ranges += [own for own in _find_bounded(sample, facts, cells, known) if (own.condition, own.target) not in settled]
    return _merged(ranges)
