"""Finds the columns that one or two keys determine: approximate functional dependencies (Kivinen and Mannila 1995).

The first row of each key obeys by definition, so only the further ones count. They must agree far more often than
they would with any one key less.
"""

import math
from collections.abc import Sequence
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from imputo.array_types import Floats, Indices
from imputo.rules.finding.findings import Lookup, Record
from imputo.rules.finding.implied import Implied
from imputo.rules.finding.sample import Sample

SCREENED_PAIRS, FIRST_PAIRS = 400, 60
FEWEST_TESTED_SHARE = 0.25  # of the rows. A key with nearly a level for each row determines nothing.
FEWEST_EXPECTED_BREAKS = 20
# With few entries, a strong association looks like a rule with dirty rows.
MANY_ENTRIES, DIRTY_SHARE_OF_MANY, DIRTY_SHARE_OF_FEW = 10, 0.06, 0.02
FAILED_TESTS_FOR_A_KEY = 4  # After these, only the targets that its screen all but proved are tested.
FEWEST_KEY_PAIRS, KEY_PAIRS_FOR_A_COLUMN = 45, 2


def _could_be_a_key(sample: Sample, column: int) -> bool:
    """A measurement such as a town's population tells the towns apart only by accident, and takes few of its values."""
    variable, values = sample.variables[column], sample.tallies[column].values
    if len(values) < 2 or variable.kind == "number":
        return False
    return variable.kind != "integer" or bool(np.median(np.diff(values)) <= 1 or variable.support)


def _joined(cells: Floats) -> Indices:
    """Numbers the distinct rows of [rows, keys] in ascending order."""
    codes = np.unique(cells[:, 0], return_inverse=True)[1]
    for other in cells.T[1:]:
        levels, inner = np.unique(other, return_inverse=True)
        codes = np.unique(codes * len(levels) + inner, return_inverse=True)[1]
    return codes


class _Modes(NamedTuple):
    """For each key: a row with its commonest value, the rows that have that value, and all its rows."""

    rows: Indices
    agreeing: Indices
    sizes: Indices

    @property
    def broken(self) -> int:
        return int((self.sizes - self.agreeing).sum())


def _modes(keys: Indices, values: Indices) -> _Modes:
    _, rows, counts = np.unique(keys * (values.max() + 1) + values, return_index=True, return_counts=True)
    order = np.lexsort((-counts, keys[rows]))
    firsts = order[np.flatnonzero(np.diff(keys[rows[order]], prepend=-1))]
    return _Modes(rows[firsts], counts[firsts], np.bincount(keys))


def _lookup(sample: Sample, keys: tuple[int, ...], target: int, cells: Floats) -> Lookup | None:
    """`cells` is [rows, the keys and the target]."""
    cells = cells[~np.isnan(cells).any(1)]
    if len(cells) < FEWEST_EXPECTED_BREAKS:
        return None
    codes, values = _joined(cells[:, :-1]), _joined(cells[:, -1:])
    modes = _modes(codes, values)
    tested = len(cells) - len(modes.rows)
    has_many = len(modes.rows) >= MANY_ENTRIES
    dirty_share = DIRTY_SHARE_OF_MANY if has_many else DIRTY_SHARE_OF_FEW
    if tested < FEWEST_TESTED_SHARE * len(cells) or modes.broken > dirty_share * tested:
        return None
    repeated = modes.sizes[codes] > 1
    fewer_keys = [np.zeros((len(cells), 1))] if len(keys) == 1 else [cells[:, :1], cells[:, 1:2]]
    expected = min(_modes(_joined(fewer[repeated]), values[repeated]).broken for fewer in fewer_keys)
    expected = expected * tested // int(repeated.sum())
    if expected < FEWEST_EXPECTED_BREAKS or modes.broken > expected / 10:
        return None
    # Dirt falls anywhere. Breaks that gather in a few entries show that those have no one value.
    breaks = modes.sizes - modes.agreeing
    mixed = (breaks >= 3) & (breaks > 0.15 * modes.sizes)
    are_labels = has_many and not any(sample.variables[key].is_numeric for key in keys)
    if mixed.any() and not (are_labels and mixed.mean() < 0.05):
        return None
    kept = (modes.agreeing > breaks) & ~mixed
    entries = cells[modes.rows[kept]]
    record = Record(tested, tested - modes.broken)
    return Lookup(keys, target, entries[:, :-1], entries[:, -1], modes.agreeing[kept], record)


def _count_levels(sample: Sample, keys: Sequence[int]) -> int:
    return math.prod(sample.variables[key].levels or sample.distinct[key] for key in keys)


def _tested(sample: Sample, keys: tuple[int, ...], target: int) -> Lookup | None:
    """The entries come from all rows. Where those are many, the sample first spares them a hopeless test."""
    columns, count = [*keys, target], sample.values.shape[1]
    can_spare = count < len(sample.data.values) and 10 * _count_levels(sample, keys) < count
    if can_spare and not _lookup(sample, keys, target, sample.values[columns].T):
        return None
    return _lookup(sample, keys, target, sample.data.values[:, columns])


def _share_differing(differences: Floats) -> Floats:
    compared = np.count_nonzero(~np.isnan(differences), axis=0)
    return np.count_nonzero(abs(differences) > 0, axis=0) / np.where(compared >= 10, compared, np.nan)


def _disagreements(sample: Sample, shuffled: Indices, keys: Sequence[int]) -> Floats:
    """For each column, the share of some pairs of rows with equal keys that differ in it. NaN if there are too few."""
    values, levels = sample.data.values, _count_levels(sample, keys)
    rows = shuffled[: int(2 * SCREENED_PAIRS + 2 * math.sqrt(2 * SCREENED_PAIRS * levels))]
    cells = values[rows[:, None], list(keys)]
    order = np.lexsort(cells.T)
    equal = np.flatnonzero((cells[order[1:]] == cells[order[:-1]]).all(1))
    equal = equal[:: max(1, len(equal) // SCREENED_PAIRS)]
    firsts, seconds = rows[order[equal]], rows[order[equal + 1]]
    few = slice(None, None, max(1, len(equal) // FIRST_PAIRS))
    shares = _share_differing(values[firsts[few]] - values[seconds[few]])
    close = np.flatnonzero(~(shares > 0.35))
    shares[close] = _share_differing(values[np.ix_(firsts, close)] - values[np.ix_(seconds, close)])
    return shares


def find_lookups(sample: Sample, known: Implied) -> list[Lookup]:
    """Coarse keys and fine targets go first, so that of a chain only the links are kept."""
    shuffled, lookups = sample.random.permutation(len(sample.data.values)), []

    def search(keys: tuple[int, ...], with_fewer_keys: Floats) -> Floats:
        shares = _disagreements(sample, shuffled, keys)
        dirty_share = DIRTY_SHARE_OF_MANY if _count_levels(sample, keys) >= MANY_ENTRIES else DIRTY_SHARE_OF_FEW
        likely = np.flatnonzero((shares <= 3 * dirty_share) & (shares < 0.3 * with_fewer_keys)).tolist()
        implied, failed = known.closure(keys), 0
        for target in sorted(likely, key=lambda column: -sample.distinct[column]):
            if target in implied or (failed >= FAILED_TESTS_FOR_A_KEY and shares[target] > dirty_share / 2):
                continue
            if lookup := _tested(sample, keys, target):
                lookups.append(lookup)
                known.add_lookup(lookup)
                implied = known.closure(keys)
            else:
                failed += 1
        return shares

    keys = [column for column in range(len(sample.columns)) if _could_be_a_key(sample, column)]
    keys.sort(key=lambda key: (sample.distinct[key], sample.variables[key].is_numeric))
    by_chance = np.array([1 - ((counts / max(1, counts.sum())) ** 2).sum() for _, counts in sample.tallies])
    alone = {key: search((key,), by_chance) for key in keys}
    # Not all pairs can be tried in a wide table. Categories go first, and each key is paired with those before it.
    keys = [key for key in keys if key not in known.aliases]
    keys.sort(key=lambda key: (sample.variables[key].kind == "boolean", sample.variables[key].kind == "integer", key))
    tried = max(FEWEST_KEY_PAIRS, KEY_PAIRS_FOR_A_COLUMN * len(sample.columns))
    for first, second in islice(combinations(keys[: math.isqrt(2 * tried) + 1], 2), tried):
        if second not in known.closure([first]) and first not in known.closure([second]):
            search((min(first, second), max(first, second)), np.fmin(alone[first], alone[second]))
    return lookups
