"""What goes with a column's gaps: the kinds of row in which they are more or less common than chance allows.

Gaps are completely at random (Rubin 1976) if they depend on no value. They may still depend on each other, or on the
place of the row, so those two findings are kept apart from the first. A condition on a column's values is tested among
the rows that have that column, since otherwise its gaps would pass for its values.

Each finding passes Fisher's exact test, with Bonferroni's correction for every pair of a column and a condition.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy import special, stats

from imputo.array_types import Floats, Indices, Mask
from imputo.parsing.category_column import CategoryColumn
from imputo.parsing.date_column import DateColumn
from imputo.schema.detection.types import TypedColumn

FIFTHS = ("first", "second", "third", "fourth", "last")
MOST_CATEGORIES = 12
MOST_FINDINGS = {"values": 3, "gaps": 3, "place": 1}  # for one column
FEWEST_GAPS = 10
FEWEST_DIGITS, EXACT_DIGITS = 4, 17
FALSE_ALARMS = 0.01  # the chance that a whole report has any finding, if every cell is missing by chance alone

Subject = Literal["values", "gaps", "place"]


@dataclass(frozen=True)
class Condition:
    subject: Subject
    column: str | None  # None for the row's place
    words: str
    rows: Mask


@dataclass(frozen=True)
class Finding:
    condition: Condition
    share_missing: float
    share_missing_elsewhere: float  # among the other rows that can tell


def _written_cut(cut: float, known: Floats) -> str:
    """Gives a short number that parts the values exactly as the cut does."""
    following = known[known > cut].min(initial=np.inf)
    rounded = (float(f"{cut:.{digits}g}") for digits in range(FEWEST_DIGITS, EXACT_DIGITS + 1))
    short = cut if cut.is_integer() else next(number for number in rounded if cut <= number < following)
    return repr(short + 0.0).removesuffix(".0")


def _value_conditions(typed: TypedColumn) -> Iterator[tuple[str, Mask]]:
    column, values = typed.column, typed.values
    known = values[~np.isnan(values)]
    if isinstance(column, CategoryColumn):
        yield from ((f"is {name}", values == code) for code, name in enumerate(column.spellings[:MOST_CATEGORIES]))
    elif column.type != "text" and len(known):
        cuts = np.unique(np.quantile(known, np.arange(1, len(FIFTHS)) / len(FIFTHS), method="lower"))
        is_date = isinstance(column, DateColumn)
        names = column.cells(cuts) if is_date else [_written_cut(cut, known) for cut in cuts.tolist()]
        for cut, name in zip(cuts, names, strict=True):
            yield f"is at most {name}", values <= cut
            yield f"is over {name}", values > cut
        if len(cuts) > 1:
            yield f"is over {names[0]} and at most {names[-1]}", (values > cuts[0]) & (values <= cuts[-1])


def _conditions(columns: list[TypedColumn]) -> Iterator[tuple[list[Condition], Mask]]:
    """Gives sets of conditions that say much the same, each with the rows that can tell."""
    count = len(columns[0].values)
    every_row = np.ones(count, bool)
    for typed in columns:
        name, gaps = typed.column.name, np.isnan(typed.values)
        yield [Condition("values", name, words, rows) for words, rows in _value_conditions(typed)], ~gaps
        yield [Condition("gaps", name, "is missing", gaps)], every_row
    place, bounds = np.arange(count) / count, pairwise(np.linspace(0, 1, len(FIFTHS) + 1))
    fifths = [
        Condition("place", None, f"the row is in the table's {name} fifth", (start <= place) & (place < end))
        for name, (start, end) in zip(FIFTHS, bounds, strict=True)
    ]
    yield fifths, every_row


def _two_by_two(gaps: np.ndarray, conditions: list[Condition], can_tell: Mask) -> Indices:
    """[columns, conditions, 2, 2]: the rows inside and outside each condition, by gap and value."""
    members = np.array([can_tell, *(condition.rows for condition in conditions)], dtype=np.float32)
    missing = (gaps @ members.T).astype(int)
    counts = np.stack([missing, members.sum(1).astype(int) - missing], -1)
    return np.stack([counts[:, 1:], counts[:, :1] - counts[:, 1:]], -2)


def _g_statistic(tables: Indices) -> Floats:
    """The likelihood-ratio statistic of independence, which ranks the tables before the exact test."""
    margins = special.entr(tables.sum(-1)).sum(-1) + special.entr(tables.sum(-2)).sum(-1)
    return 2 * (margins - special.entr(tables).sum((-2, -1)) - special.entr(tables.sum((-2, -1))))


class _Strongest:
    """For each column with gaps, its few strongest conditions on one subject so far."""

    def __init__(self, columns: int, most: int) -> None:
        self._strengths = np.full((columns, most), -np.inf)
        self._tables = np.zeros((columns, most, 2, 2), np.intp)
        self._conditions = np.empty((columns, most), object)

    def offer(self, conditions: list[Condition], tables: Indices, strengths: Floats) -> None:
        """Of conditions that say much the same, each column takes one at most."""
        columns = np.flatnonzero(strengths.max(1) > self._strengths.min(1))
        best, weakest = strengths[columns].argmax(1), self._strengths[columns].argmin(1)
        self._strengths[columns, weakest] = strengths[columns, best]
        self._tables[columns, weakest] = tables[columns, best]
        self._conditions[columns, weakest] = np.array(conditions, object)[best]

    def beyond_chance(self, column: int, tests: int) -> Iterator[Finding]:
        for place in np.argsort(-self._strengths[column]):
            condition, table = self._conditions[column, place], self._tables[column, place]
            if condition is None or stats.fisher_exact(table).pvalue * tests > FALSE_ALARMS:
                return
            yield Finding(condition, *(table[:, 0] / table.sum(1)).tolist())


def find_gap_patterns(columns: list[TypedColumn]) -> dict[str, list[Finding]]:
    """Gives the strongest findings of each column that has enough gaps and values to be tested."""
    count = len(columns[0].values)
    gapped = [typed for typed in columns if FEWEST_GAPS <= typed.missing_count <= count - FEWEST_GAPS]
    if not gapped:
        return {}
    names = [typed.column.name for typed in gapped]
    gaps = np.array([np.isnan(typed.values) for typed in gapped], dtype=np.float32)
    strongest, tests = {subject: _Strongest(len(names), most) for subject, most in MOST_FINDINGS.items()}, 0
    for conditions, can_tell in _conditions(columns):
        conditions = [condition for condition in conditions if 0 < condition.rows.sum() < can_tell.sum()]
        if not conditions:
            continue
        subject, owner = conditions[0].subject, conditions[0].column
        tables = _two_by_two(gaps, conditions, can_tell)
        more_inside = tables[..., 0, 0] * tables[..., 1, 1] > tables[..., 0, 1] * tables[..., 1, 0]
        # Of a condition and its opposite, the one with more gaps reads better.
        strengths = _g_statistic(tables) + 1e-6 * more_inside
        if subject == "gaps":
            strengths[~more_inside] = -np.inf
        if owner in names:
            strengths[names.index(owner)] = -np.inf
        strongest[subject].offer(conditions, tables, strengths)
        tests += strengths.size
    return {
        name: [finding for kept in strongest.values() for finding in kept.beyond_chance(index, tests)]
        for index, name in enumerate(names)
    }
