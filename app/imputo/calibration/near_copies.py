"""Finds rows that nearly repeat, such as a patient's visits, by record linkage (Fellegi and Sunter 1969).

Two cells agree as closely as the share of their column that lies between them is small. Its halvings are their level
of agreement. A pair of rows scores the sum of log(m / u) over its columns, where m is the chance of the level among
copies and u among all pairs. A column's m is first learned from the pairs that the other columns chose, so that
no column vouches for itself.

Related columns also make neighbours agree. But without copies, the agreement of a row's k-th neighbour falls in a
straight line with log k (Hill 1975). A table has copies where the nearest neighbours stand clear above that line.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from imputo.array_types import Floats, Indices, Mask
from imputo.numerics.matrix import Matrix

FEWEST_ROWS = 40
FEWEST_UNITS = 15  # A larger group than such a part of the table is a kind of row, which will recur in use.
PROBES, COMPARED_ROWS, COMPARED_COLUMNS = 128, 2000, 32
PROBES_AT_ONCE = 16
MOST_SHARED_COLUMNS = 12
LEVELS = 18  # The level 0 stands for a gap in either cell.
EXPONENT_OF_ONE, MANTISSA_BITS = 127, 23  # in float32
PRIOR_PAIRS = 8
LEAST_INFORMATION = 0.35  # in nats, for a column to count as shared
LEAST_CLEARANCE = 0.6  # the log of how many times nearer the copies are than the line has them
LEAST_COPIED_SHARE = 0.1
PASSES, PAIRS_IN_A_PASS = 12, 80_000


class NearCopies(NamedTuple):
    group: Indices  # of each row
    partner: Indices  # each row's closest copy, or -1
    shared: Indices  # the columns in which copies agree


def largest_group(rows: int) -> int:
    return max(10, rows // FEWEST_UNITS)


class _Ranks(NamedTuple):
    """[columns, rows]: the shares of its column that lie below a cell, and up to it. A gap spans more than all."""

    low: Floats
    high: Floats
    is_category: Mask

    @classmethod
    def of(cls, values: Floats, is_category: Mask) -> Self:
        low, high = np.full(values.T.shape, -1, np.float32), np.full(values.T.shape, 2, np.float32)
        for column, cells in enumerate(values.T):
            known = ~np.isnan(cells)
            _, value, counts = np.unique(cells[known], return_inverse=True, return_counts=True)
            shares = counts / (known.sum() + 1)
            high[column, known], low[column, known] = shares.cumsum()[value], (shares.cumsum() - shares)[value]
        return cls(low, high, is_category)

    def agreement(self, column: int, left: Indices, right: Indices) -> Indices:
        low, high = self.low[column], self.high[column]
        between = np.maximum(high[left], high[right]) - np.minimum(low[left], low[right])
        halvings = EXPONENT_OF_ONE - (between.view(np.int32) >> MANTISSA_BITS)
        levels = halvings.clip(0, LEVELS - 1).astype(np.uint8)
        if self.is_category[column]:
            return np.where(low[left] == low[right], levels, levels.clip(max=1))
        return levels


def _frequencies(levels: Indices) -> Floats:
    """Of the levels among pairs of known cells."""
    counts = np.bincount(levels.ravel(), minlength=LEVELS) + 0.01
    counts[0] = 0
    return counts / counts.sum()


def _weights(among_copies: Indices, usual: Floats) -> Floats:
    """Gives log(m / u) for each level. With few pairs, m stays near u."""
    pairs = np.count_nonzero(among_copies)
    matched = (pairs * _frequencies(among_copies) + PRIOR_PAIRS * usual) / (pairs + PRIOR_PAIRS)
    return np.append(0, np.log(matched[1:] / usual[1:])).astype(np.float32)


def _scores(levels: Indices, weights: list[Floats], probes: Indices) -> Floats:
    """[probes, rows]. A row is no copy of itself."""
    scores = np.zeros(levels.shape[1:], np.float32)
    for own, weight in zip(levels, weights, strict=True):
        scores += weight.take(own)
    scores[np.arange(len(probes)), probes] = -np.inf
    return scores


def _surprises(usual: Floats) -> Floats:
    """Weights that assume nothing of the copies: the halvings beyond those of a usual pair, in nats."""
    halvings = np.arange(LEVELS) - usual @ np.arange(LEVELS)
    return np.append(0, np.log(2) * halvings[1:]).astype(np.float32)


def _best_without_each(levels: Indices, weights: list[Floats], probes: Indices) -> Indices:
    """[columns, probes]: the row that scores highest by all other columns."""
    parts = np.empty(levels.shape, np.float32)
    for own, weight, part in zip(levels, weights, parts, strict=True):
        weight.take(own, out=part, mode="clip")  # The default mode works on a copy.
    scores = parts.sum(0)
    scores[np.arange(len(probes)), probes] = -np.inf
    return np.subtract(scores, parts, out=parts).argmax(2)


def _learn_weights(levels: Indices, usual: list[Floats], probes: Indices) -> tuple[list[Floats], Floats]:
    """Also gives each column's information: the mean weight of its level among the pairs that the others chose."""
    weights, information, each = list(map(_surprises, usual)), np.zeros(len(levels)), np.arange(len(probes))
    for done in range(3):
        best = [
            _best_without_each(levels[:, at], weights, probes[at])
            for at in np.split(each, range(PROBES_AT_ONCE, len(each), PROBES_AT_ONCE))
        ]
        for column, (own, rows) in enumerate(zip(levels, np.concatenate(best, 1), strict=True)):
            chosen = own[each, rows]
            learned = _weights(chosen, usual[column])
            information[column] = learned[chosen].sum() / (np.count_nonzero(chosen) + PRIOR_PAIRS)
            # Early rounds keep some of the surprise, or a few shared columns among many would never stand out.
            weights[column] = learned + (0.1 * _surprises(usual[column]) if done < 2 else 0)
    return weights, information


def _clearance(surprises: Floats) -> tuple[float, int]:
    """Gives how far the nearest neighbours stand above the line through the further ones, and how many they are."""
    rows, found = surprises.shape[1], []
    curve, logs = -np.sort(-surprises).mean(0), np.log(np.arange(rows) + 0.5)
    for near in {10, max(10, rows // 50), largest_group(rows)}:
        far = min(5 * near, rows // 2)
        slope = max(1.0, (curve[near] - curve[far]) / (logs[far] - logs[near]))
        above = (curve[:near] - curve[near]) / slope - (logs[near] - logs[:near])
        found.append((float(above.max()), int(above.argmax()) + 1))
    return max(found)


class _Linkage(NamedTuple):
    shared: Indices
    weights: list[Floats]
    threshold: float
    spreads: Floats  # how far apart the ranks of copies usually are


def _learn_linkage(data: Matrix, random: np.random.Generator) -> _Linkage | None:
    """It compares some probes with a sample of the rows, so a long or wide table costs no more."""
    columns = np.sort(random.permutation(data.values.shape[1])[:COMPARED_COLUMNS])
    values = data.values[np.ix_(random.permutation(len(data.values))[:COMPARED_ROWS], columns)]
    ranks, rows = _Ranks.of(values, data.schema.has_levels[columns]), np.arange(len(values))
    probes = rows[:PROBES]
    levels = np.array([ranks.agreement(column, probes[:, None], rows) for column in range(len(columns))])
    usual = list(map(_frequencies, levels))
    weights, information = _learn_weights(levels, usual, probes)
    shared = np.argsort(-information)[:MOST_SHARED_COLUMNS]
    shared = shared[information[shared] >= max(LEAST_INFORMATION, information.max() / 5)]
    if len(shared) < 2:
        return None
    levels, usual, weights = levels[shared], [usual[at] for at in shared], [weights[at] for at in shared]
    clearance, copies = _clearance(_scores(levels, list(map(_surprises, usual)), probes))
    if clearance < LEAST_CLEARANCE:
        return None

    def linked_by(weights: list[Floats]) -> tuple[Mask, float]:
        # Even odds are the least. Related columns overstate them, so the number of links is bounded too.
        scores = _scores(levels, weights, probes)
        threshold = max(np.log(len(rows) / copies), np.quantile(scores, 1 - 3 * copies / len(rows), method="lower"))
        return scores > threshold, float(threshold)

    for _ in range(2):
        linked = linked_by(weights)[0]
        weights = [_weights(own[linked], _frequencies(own[~linked])) for own in levels]
    linked, threshold = linked_by(weights)
    left, right = linked.nonzero()
    apart = abs(ranks.low[shared][:, left] - ranks.low[shared][:, right])
    spreads = [
        np.median(own[known]) if known.any() else 0 for own, known in zip(apart, levels[:, linked] > 0, strict=True)
    ]
    return _Linkage(columns[shared], weights, threshold, np.array(spreads))


def _links(data: Matrix, linkage: _Linkage, random: np.random.Generator) -> tuple[Indices, Floats]:
    """Gives pairs of rows as [2, links], and their scores' margins.

    Each pass sorts the rows by coarse ranks of other columns, and scores those that come to lie close (Hernandez and
    Stolfo 1995).
    """
    ranks = _Ranks.of(data.values[:, linkage.shared], data.schema.has_levels[linkage.shared])
    width, rows = ranks.low.shape
    pairs, margins = [], []
    for done in range(PASSES):
        key = np.zeros(rows)
        for column in list(dict.fromkeys([done % width, *random.permutation(width)]))[:4]:
            step = max(6 * linkage.spreads[column], 1 / 2000)
            key = key * (2 / step + 2) + np.floor(ranks.low[column] / step + random.random())
        order = np.argsort(key, kind="stable")
        for offset in range(1, 1 + int(np.clip(PAIRS_IN_A_PASS // rows, 2, 16))):
            left, right = order[:-offset], order[offset:]
            margin = np.full(len(left), -linkage.threshold, np.float32)
            for column, weights in enumerate(linkage.weights):
                margin += weights.take(ranks.agreement(column, left, right))
            pairs.append(np.array([left[margin > 0], right[margin > 0]], np.int32))
            margins.append(margin[margin > 0])
    return np.concatenate(pairs, 1), np.concatenate(margins)


def find_near_copies(data: Matrix) -> NearCopies | None:
    """It has random numbers of its own, so that looking changes nothing for a table without copies."""
    (rows, columns), random = data.values.shape, np.random.default_rng(0)
    if rows < FEWEST_ROWS or columns < 2 or not (linkage := _learn_linkage(data, random)):
        return None
    pairs, margins = _links(data, linkage, random)
    # Where links chain into too large a group, its weakest go until it falls apart.
    least = 1.0
    while True:
        group = connected_components(coo_array((np.ones(len(margins)), tuple(pairs)), (rows, rows)), directed=False)[1]
        too_large = (np.bincount(group) > largest_group(rows))[group[pairs[0]]]
        if not too_large.any():
            break
        kept = ~too_large | (margins > least)
        pairs, margins, least = pairs[:, kept], margins[kept], 1 + 1.1 * least
    weakest_first, partner = pairs[:, margins.argsort()].T, np.full(rows, -1)
    partner[weakest_first.ravel()] = weakest_first[:, ::-1].ravel()
    return NearCopies(group, partner, linkage.shared) if np.mean(partner >= 0) >= LEAST_COPIED_SHARE else None
