"""Completes rows so that their rules hold, one gap at a time (de Waal, Pannekoek and Scholtus 2011, chapter 9).

A gap takes its guess, within the limits that the rules leave it, and they then settle whatever follows from it. Where
that breaks a rule, the guess's other candidates are tried.
"""

from collections.abc import Collection, Mapping

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.rules.cells import Cells
from imputo.rules.guesses import Guess
from imputo.rules.network import Network

FIRST_CANDIDATES = 16
CELLS_AT_ONCE = 500_000
ABSURD = 10**6  # It outweighs all broken rules.


def _tried(network: Network, cells: Cells, column: int, values: Floats) -> set[int]:
    cells.settle(column, values, np.ones(len(cells), bool))
    return network.propagate(cells)


def _faults(network: Network, cells: Cells, was_far_out: Mask, among: set[int] | None = None) -> Indices:
    """A divisor near zero makes nearly any equation hold, by an absurd value. A broken rule is the lesser fault."""
    return network.breaches(cells, among) + ABSURD * (network.are_far_out(cells) & ~was_far_out)


def _retry(
    network: Network, before: Cells, after: Cells, was_far_out: Mask, rows: Indices, column: int, candidates: Floats
) -> None:
    """Puts in `after` the first candidate with the fewest faults, where those are fewer than it has now."""
    count, step = candidates.shape[1], max(1, CELLS_AT_ONCE // (candidates.shape[1] * len(network.columns)))
    for start in range(0, len(rows), step):
        own = rows[start : start + step]
        tried = before.take(own.repeat(count))
        _tried(network, tried, column, candidates[start : start + step].ravel())
        faults = _faults(network, tried, was_far_out[own].repeat(count)).reshape(-1, count)
        better = np.flatnonzero(faults.min(1) < _faults(network, after.take(own), was_far_out[own]))
        after.put(own[better], tried.take(better * count + faults.argmin(1)[better]))


def _choose(network: Network, cells: Cells, column: int, guess: Guess, at: Indices, count: int) -> None:
    copies, rows = np.divmod(at, count)
    own, before, after = guess.rows.searchsorted(rows), cells.take(at), cells.take(at)
    values = guess.first(own, copies, before.span(column))
    for rule in network.lookups if network.variables[column].is_numeric else ():
        if rule.lookup.keys == [column]:
            values = rule.nearest_keys(before, values).clip(*before.span(column))
    concerned, was_far_out = _tried(network, after, column, values), network.are_far_out(before)
    if len(failed := np.flatnonzero(_faults(network, after, was_far_out, concerned))):
        low, high = before.span(column)
        candidates = guess.more(own[failed], copies[failed], (low[failed], high[failed]))
        unavoidable = network.breaches(before.take(failed))
        for some in np.split(candidates, [FIRST_CANDIDATES], 1):
            if some.size and (still := _faults(network, after.take(failed), was_far_out[failed]) > unavoidable).any():
                _retry(network, before, after, was_far_out, failed[still], column, some[still])
    cells.put(at, after)


def _complete(network: Network, cells: Cells, guesses: Mapping[int, Guess], order: list[int], rows: Mask) -> None:
    """`cells` has each copy of the rows in turn, and `rows` marks the ones to complete among all of those."""
    order = [column for column in order if column in guesses]
    count = len(cells) // guesses[order[0]].values.shape[1]
    for only_sure in (True, False):
        for column in order:
            guess, is_due = guesses[column], rows & cells.is_unknown(column)
            if only_sure:
                is_sure = np.zeros(count, bool)
                is_sure[guess.rows] = guess.are_sure()
                is_due = (is_due.reshape(-1, count) & is_sure).ravel()
            if len(at := is_due.nonzero()[0]):
                _choose(network, cells, column, guess, at, count)


def complete(
    network: Network, known: Cells, guesses: Mapping[int, Guess], copies: int, first: Collection[int]
) -> Cells:
    """Gives the rows with their best fills, and then with each draw. `guesses` covers every unknown cell.

    The columns in `first` keep their guesses rather than be computed.
    """
    rows = np.tile(np.arange(len(known)), copies)
    cells = known.take(rows)
    order = sorted(network.order, key=lambda column: column not in first)
    if copies > 1 and network.order_for_draws != network.order:
        for_draws = sorted(network.order_for_draws, key=lambda column: column not in first)
        _complete(network, cells, guesses, for_draws, np.arange(len(rows)) >= len(known))
    _complete(network, cells, guesses, order, np.ones(len(rows), bool))
    keys = {key for rule in network.lookups for key in rule.lookup.keys}
    if keys and (failed := (breaches := network.breaches(cells)) > network.breaches(known)[rows]).any():
        # Few of a key's levels may fit the arithmetic, as where a price must divide a total. Then the key goes last.
        again = known.take(rows)
        _complete(network, again, guesses, sorted(order, key=keys.__contains__), failed)
        better = np.flatnonzero(failed & (network.breaches(again) < breaches))
        cells.put(better, again.take(better))
    return cells
