"""Turns the core's predictions into guesses, given what the rules know of each row and the core does not."""

from typing import NamedTuple

import numpy as np

from imputo.array_types import Floats, Indices
from imputo.rules.cells import Cells, Lattice
from imputo.rules.guesses import Guess, LevelGuess, NumberGuess, allowed, pick
from imputo.rules.keys import Key
from imputo.rules.network import Network
from imputo.rules.quantiles import LEVELS, Quantiles
from imputo.rules.rulebook import Rulebook
from imputo.schema.variables import Variable

NEGLIGIBLE_CHANCE = 0.01  # Limits that cut off less leave the core's fill as it is.
MOST_CANDIDATES = 300
CHANCES_AT_ONCE = 2_000_000
BINS = 8


class Prediction(NamedTuple):
    """The core's, for one column's unknown cells."""

    values: Floats  # [cells, copies]: the fill, and then the draws
    probabilities: Floats
    quantiles: Floats  # [cells, LEVELS] of a number


def quantiles_of(variable: Variable, table: Floats) -> Quantiles:
    step = Lattice.of(variable).step
    return Quantiles(table, step, max(step, variable.tolerance))


def encoded_evidence(book: Rulebook, column: int, table: Floats) -> Floats | float:
    """[rows, levels]: the log likelihood ratio that the encoded columns give each level of a key."""
    return sum((own.log_ratios(table[:, own.target]) for own in book.encodings if own.key == column), 0.0)


class Guesser:
    """Guesses the unknown cells of one network. `table` has the same rows as `known`, with all columns."""

    def __init__(self, book: Rulebook, network: Network, known: Cells, table: Floats, median: bool) -> None:
        self._book, self._network, self._known, self._table, self._median = book, network, known, table, median
        self.guesses: dict[int, Guess] = {}

    def add(self, column: int, rows: Indices, prediction: Prediction | None, luck: Floats) -> None:
        """A key has no prediction. The columns that it determines come before it, since their guesses speak of it."""
        network, variable = self._network, self._network.variables[column]
        decides = any(column in gate.condition.columns for gate in network.gates)
        decides |= any(column == switch.condition for switch in network.switches)
        if prediction is None:
            key = next(key for key in self._book.keys if key.column == column)
            self.guesses[column] = self._key(key, rows, luck)
        elif variable.levels:
            self.guesses[column] = self._level(column, rows, np.arange(variable.levels, dtype=float), prediction, luck)
        elif decides and variable.support:
            support, quantiles = np.array(variable.support), quantiles_of(variable, prediction.quantiles)
            below = [quantiles.below(np.full(len(rows), edge)) for edge in (support[1:] + support[:-1]) / 2]
            chances = np.diff(np.transpose(below), prepend=0, append=1).clip(min=LEVELS[0])
            self.guesses[column] = self._level(column, rows, support, prediction._replace(probabilities=chances), luck)
        else:
            self.guesses[column] = self._number(column, rows, prediction, luck)

    def _number(self, column: int, rows: Indices, prediction: Prediction, luck: Floats) -> NumberGuess:
        variable, (low, high) = self._network.variables[column], (end[rows] for end in self._known.span(column))
        quantiles, values = quantiles_of(variable, prediction.quantiles.copy()), prediction.values
        start, end = quantiles.chances_at(low, high)
        if len(cut := (end - start < 1 - NEGLIGIBLE_CHANCE).nonzero()[0]):
            quantiles.table[cut] = quantiles.take(cut).between(low[cut], high[cut], LEVELS[None])
            values[cut, 0] = allowed(quantiles.take(cut).centres(self._median), variable, (low[cut], high[cut]))
        return NumberGuess(rows, values, luck, variable, quantiles)

    def _guessed_targets(self, column: int, rows: Indices) -> list[tuple[Floats, Indices, Guess, Indices]]:
        """For each lookup from the column: its value by level, the cells whose value is unknown, and their guesses."""
        found = []
        for rule in self._network.lookups:
            if rule.leads_from(column) and (guess := self.guesses.get(rule.target)):
                cells = np.flatnonzero(self._known.is_unknown(rule.target)[rows])
                found.append((rule.by_level, cells, guess, guess.rows.searchsorted(rows[cells])))
        return [own for own in found if len(own[1])]

    def _best(self, column: int, rows: Indices, chances: Floats) -> Indices:
        """A key's fill decides those of its lookups too, so it is the one with the least expected loss in all."""
        gains = chances.copy()
        for by_level, cells, guess, own in self._guessed_targets(column, rows):
            if isinstance(guess, LevelGuess):
                gains[cells] += guess.chances_of(own, by_level)
            elif (variance := np.nanvar(by_level)) > 0:
                gains[cells] -= np.nan_to_num(np.square(by_level - guess.values[own, :1])) / (2 * variance)
        order = self._network.variables[column].order
        if self._median and order:
            return np.array(order)[(chances[:, order].cumsum(1) >= 0.5).argmax(1)]
        # A level that the row rules out must not win by its lookups.
        return np.where(chances >= NEGLIGIBLE_CHANCE * chances.max(1, keepdims=True), gains, -np.inf).argmax(1)

    def _level(self, column: int, rows: Indices, levels: Floats, prediction: Prediction, luck: Floats) -> LevelGuess:
        ratios = self._network.likelihood(self._known.take(rows), column, levels)
        chances = prediction.probabilities * ratios
        chances /= chances.sum(1, keepdims=True)
        # A draw stays with the chance that its likelihood gives it, and is otherwise drawn anew.
        places = levels.searchsorted(prediction.values).clip(max=len(levels) - 1)
        stays = np.take_along_axis(ratios, places, 1) / ratios.max(1, keepdims=True)
        places = np.where(
            luck < stays, places, pick(chances, ((luck - stays) / (1 - stays).clip(min=1e-12)).clip(0, 1))
        )
        places[:, 0] = self._best(column, rows, chances)
        order = (-chances).argsort(1, kind="stable")
        return LevelGuess(rows, levels[places], luck, levels[order], np.take_along_axis(chances, order, 1))

    def _weigh_by_targets(self, key: Key, rows: Indices, ratios: Floats) -> None:
        """What the core expects of a column that the key determines is evidence on the key."""
        for by_level, cells, guess, own in self._guessed_targets(key.column, rows):
            listed = np.flatnonzero(~np.isnan(by_level))
            values, prior = by_level[listed], key.prior()[0][listed]
            if isinstance(guess, NumberGuess):
                edges = np.unique(np.quantile(values, np.arange(1, BINS) / BINS, method="lower"))
                below = [
                    guess.quantiles.take(own).below(np.full(len(own), edge + guess.quantiles.step / 2))
                    for edge in edges
                ]
                kinds = edges.searchsorted(values)
                chances = np.diff(np.transpose(below), prepend=0, append=1)[:, kinds]
            elif isinstance(guess, LevelGuess) and guess.is_complete:
                kinds, chances = np.unique(values, return_inverse=True)[1], guess.chances_of(own, values)
            else:
                continue
            shares = np.bincount(kinds, prior)[kinds].clip(min=1e-12) / prior.sum()
            ratios[np.ix_(cells, listed)] *= (chances / shares).clip(min=NEGLIGIBLE_CHANCE)

    def _key(self, key: Key, rows: Indices, luck: Floats) -> LevelGuess:
        levels, step = np.arange(len(key.counts), dtype=float), max(1, CHANCES_AT_ONCE // len(key.counts))
        parts = []
        for start in range(0, len(rows), step):
            own = rows[start : start + step]
            ratios = self._network.likelihood(self._known.take(own), key.column, levels)
            self._weigh_by_targets(key, own, ratios)
            chances = key.chances(ratios, encoded_evidence(self._book, key.column, self._table[own]))
            places = pick(chances, luck[start : start + step])
            places[:, 0] = self._best(key.column, own, chances)
            # The fill is among the candidates, whatever its own chance.
            ranking = np.where(levels == places[:, :1], -np.inf, -chances)
            top = np.argpartition(ranking, MOST_CANDIDATES - 1, 1)[:, :MOST_CANDIDATES]
            top = np.take_along_axis(top, np.lexsort((top, -np.take_along_axis(chances, top, 1))), 1)
            parts.append((levels[places], levels[top], np.take_along_axis(chances, top, 1)))
        values, likeliest, chances = map(np.concatenate, zip(*parts, strict=True))
        return LevelGuess(rows, values, luck, likeliest, chances, is_complete=False)
