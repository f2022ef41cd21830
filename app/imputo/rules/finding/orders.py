"""Finds the columns of which one is never above another.

That no row breaks a <= b is not enough. Shuffled rows must break it often, or the columns merely have different
ranges. And b - a must press against zero, or they are merely correlated, with an offset. The counts n1, n2 and n3 of
differences in three windows of equal width above zero foretell n1^3 n3 / n2^3 in the window below it, which is exact
for a normal density. An order is an edge where many are foretold and next to none are found. Two dates, and names
such as min and max, need not press: their difference is a length. A column named as a total need only be approached.
"""

import math

import numpy as np
from scipy.special import pdtr

from imputo.array_types import Floats, Mask
from imputo.rules.finding.findings import Order, Record
from imputo.rules.finding.implied import Implied
from imputo.rules.finding.sample import Sample, independent_share
from imputo.schema.detection.identifiers import words_of

SCREENED_ROWS = 300
TESTS_FOR_A_COLUMN = 6
DIRTY_SHARE = 0.03
FEWEST_EXPECTED_BREAKS = 12
CHANCE = 1e-4
_ENDS = [
    ({"min", "minimum", "lowest"}, {"max", "maximum", "highest"}),
    ({"low", "lo", "lower"}, {"high", "hi", "upper"}),
    ({"start", "begin", "first", "from", "entry"}, {"end", "stop", "finish", "last", "to", "exit"}),
]
_WHOLES = {"total", "tot", "whole", "all", "overall", "capacity", "trials", "attempts"}


def _are_ends(lower: str, upper: str) -> bool:
    first, second = set(words_of(lower).split()), set(words_of(upper).split())
    own, other = first - second, second - first
    return len(own) == len(other) == 1 and any(own <= starts and other <= ends for starts, ends in _ENDS)


def _are_part_and_whole(lower: str, upper: str) -> bool:
    return not _WHOLES.isdisjoint(words_of(upper).split()) and _WHOLES.isdisjoint(words_of(lower).split())


def _presses_against_zero(differences: Floats, step: float, fresh_share: float) -> bool:
    """The differences are in ascending order. Those below zero break the order."""
    inside = differences[differences >= 0]
    for share in (0.03, 0.1, 0.25):
        width = inside[min(max(int(share * len(inside)), 15), len(inside) - 1)]
        if step:
            width = max(1, round(width / step)) * step
        elif not width:
            width = inside[inside > 0].min()
        edges = width * np.arange(-1, 4) - step / 2
        found, near, middle, far = np.diff(differences.searchsorted(edges)) * fresh_share + [0, 0.5, 0.5, 0.5]
        foretold = near * min(1, near / middle) * min(1, near * far / middle**2) if near < middle else near
        foretold *= math.exp(-math.sqrt(9 / near + 9 / max(near, middle)))  # less a standard error
        if found <= foretold / 10 and pdtr(round(found), foretold) < CHANCE:
            return True
    return False


def _has_an_edge(low: Floats, high: Floats, step: float, fresh_share: float) -> bool:
    differences = high - low
    if np.count_nonzero(differences > 0) * fresh_share < FEWEST_EXPECTED_BREAKS:
        return False
    # A series that stays near the edge for many rows on end has come to it once.
    fresh_share = min(fresh_share, 2 * independent_share(differences <= np.quantile(differences, 0.1)))
    if not _presses_against_zero(np.sort(differences), step, fresh_share):
        return False
    if low.min() < 0:
        return True
    # Where both grow with a row's size, the small rows have small differences whatever the ratio.
    positive = (low > 0) & (high > 0)
    ratios = np.sort(np.log(high[positive] / low[positive]))
    return bool((ratios > 0).any()) and _presses_against_zero(ratios, 0.0, fresh_share)


def _breaks_stay_close(low: Floats, high: Floats, random: np.random.Generator) -> bool:
    """A wrong or a swapped cell lands far past the edge, and the rows that break a mere habit do not."""
    excess, if_shuffled = low - high, low - random.permutation(high)
    if not (if_shuffled > 0).any():
        return True
    by_chance, if_swapped = np.median(if_shuffled[if_shuffled > 0]), np.median(-excess[excess < 0])
    return bool(np.median(excess[excess > 0]) < max(0.2 * by_chance, 0.4 * min(by_chance, if_swapped)))


def _order(sample: Sample, lower: int, upper: int) -> Order | None:
    rows = sample.seen[lower] & sample.seen[upper]
    low, high = sample.amounts[lower, rows], sample.amounts[upper, rows]
    high = np.where(abs(high - low) <= 1e-12 * abs(high), low, high)
    broken = int(np.count_nonzero(low > high))
    if np.count_nonzero(low < high) < FEWEST_EXPECTED_BREAKS + 10 * broken:
        return None
    # Many rows obey only because they lie outside the other column's range, or on a floor that the two share.
    telling = (low > high.min()) & (high < low.max())
    if_shuffled = np.sort(high).searchsorted(low).sum() / len(low)
    if broken > DIRTY_SHARE * telling.sum() + 1 or broken > if_shuffled / 8:
        return None
    fresh_share = max(independent_share(low), independent_share(high))
    if if_shuffled * fresh_share < FEWEST_EXPECTED_BREAKS:
        return None
    if broken >= 3 and not sample.is_date(lower) and _breaks_stay_close(low, high, sample.random):
        return None
    names, steps = (sample.columns[lower].name, sample.columns[upper].name), sample.steps[[lower, upper]]
    reaches_the_whole = _are_part_and_whole(*names) and np.mean((low <= high) & (low > 0.5 * high)) > 0.02
    is_named = sample.is_date(lower) or _are_ends(*names) or reaches_the_whole
    if not is_named and not _has_an_edge(low[telling], high[telling], steps.min(), fresh_share):
        return None
    # Only whole steps show that a tie is ruled out, and not merely rare.
    next_to_ties = np.count_nonzero((low < high) & (high - low < 1.5 * steps.max()))
    strict = bool(next_to_ties >= 2 * FEWEST_EXPECTED_BREAKS and not (low == high).any())
    return Order(lower, upper, strict, Record(len(low), len(low) - broken))


def _candidates(sample: Sample, columns: list[int]) -> list[tuple[int, int]]:
    """Gives the pairs that a few rows obey, with those first whose ranges overlap most."""
    cells = sample.amounts_at(columns, sample.shuffled[:SCREENED_ROWS])
    seen, others = (~np.isnan(cells)).astype(np.float32), np.roll(cells, 1, axis=1)
    pairs = seen @ seen.T
    broken = np.array([np.count_nonzero(own > cells, axis=1) for own in cells])
    if_shuffled = np.array([np.count_nonzero(own > others, axis=1) for own in cells])
    is_date = np.array([sample.is_date(column) for column in columns])
    likely = (broken <= 2 * DIRTY_SHARE * pairs + 1) & (if_shuffled >= 3 * broken + 2) & (is_date == is_date[:, None])
    np.fill_diagonal(likely, False)
    places = np.argwhere(likely)[np.argsort(-(if_shuffled / (pairs + 1))[likely], kind="stable")]
    return [(columns[lower], columns[upper]) for lower, upper in places.tolist()]


def _link(below: Mask, lower: int, upper: int) -> None:
    below[np.ix_(below[:, lower], below[upper])] = True


def _without_shortcuts(orders: list[Order], below: Mask) -> list[Order]:
    return [order for order in orders if np.count_nonzero(below[order.lower] & below[:, order.upper]) <= 2]


def find_orders(sample: Sample, known: Implied) -> list[Order]:
    columns = [column for column in sample.quantities if sample.distinct[column] > 2 and column not in known.aliases]
    if len(columns) < 2:
        return []
    below, orders, tests = np.eye(len(sample.columns), dtype=bool), [], TESTS_FOR_A_COLUMN * len(columns)
    for lower, upper in known.parts:
        _link(below, lower, upper)
    for lower, upper in _candidates(sample, columns):
        if known.tied[lower, upper] or below[lower, upper] or below[upper, lower]:
            continue
        if order := _order(sample, lower, upper):
            orders.append(order)
            _link(below, lower, upper)
        elif not (tests := tests - 1):
            break
    return _without_shortcuts(orders, below)
