"""Categories with too many levels for the methods, such as postal and product codes.

A key informs another column through an encoding: that column's mean in the key's other rows, shrunk as in a one-way
random effects model (Micci-Barreca 2001), or its commonest category there. Training rows get theirs from other folds.

A gap in the key has p(level | row) proportional to count^power * L(lookups) * L(encoded columns)^temper, which is naive
Bayes. A level that training never saw keeps the chance of Good (1953), and held-out rows choose the rest.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.numerics.matrix import frequencies
from imputo.numerics.power_transform import PowerTransform
from imputo.schema.ordinals import ranks_of
from imputo.schema.variables import Variable
from imputo.stored import stored

FOLDS = 10
SURELY = 4.5  # standard errors, since a table has many pairs of columns
LEAST_EXPLAINED, LEAST_UNEXPLAINED = 0.03, 0.002  # shares of a column's variance
FEWEST_REPEATS = 20
LARGEST_SCORE = 4.0
POWERS, TEMPERS = (0.0, 0.5, 1.0), (0.0, 0.25, 0.5, 1.0)


def _by_level(table: Floats, codes: Floats) -> Floats:
    """NaN where the key is unknown or unseen."""
    return np.where(codes >= 0, table[np.fmax(codes, 0).astype(np.intp)], np.nan)


@stored("mean-encoding")
class MeanEncoding:
    key: int
    target: int
    transform: PowerTransform
    ranks: Floats | None  # of an ordinal's codes
    explained: float  # the share of the variance that lies between the levels
    sums: Floats  # of each level's standard scores
    counts: Floats

    @classmethod
    def fit(cls, key: int, target: int, variables: list[Variable], table: Floats) -> Self | None:
        rows = table[:, [key, target]][_rows_with(table, key, target)]
        codes, ranks = rows[:, 0].astype(np.intp), ranks_of(variables[target])
        counts = np.bincount(codes, minlength=variables[key].levels)
        levels = np.count_nonzero(counts)
        if min(levels, len(codes) - levels) < FEWEST_REPEATS:
            return None
        values = rows[:, 1] if ranks is None else ranks[rows[:, 1].astype(np.intp)]
        found = cls(key, target, PowerTransform.fit(values), ranks, 0.0, counts * 0.0, counts * 1.0)
        scores = found._scores(rows[:, 1])
        found.sums = np.bincount(codes, scores, len(counts)).astype(float)
        between = np.square(found.sums) @ (1 / counts.clip(min=1)) - scores.sum() ** 2 / len(codes)
        within = (len(codes) * scores.var() - between) / (len(codes) - levels)
        ratio = between / (levels - 1) / max(within, 1e-12)
        size = (len(codes) - counts @ counts / len(codes)) / (levels - 1)
        found.explained = float(np.clip((ratio - 1) / (ratio - 1 + size), 0, 1 - LEAST_UNEXPLAINED))
        error = np.sqrt(2 / (levels - 1) + 2 / (len(codes) - levels))
        return found if np.log(max(ratio, 1)) > SURELY * error and found.explained > LEAST_EXPLAINED else None

    def _scores(self, values: Floats) -> Floats:
        values = values if self.ranks is None else _by_level(self.ranks, values)
        return self.transform.forward(values).clip(-LARGEST_SCORE, LARGEST_SCORE)

    def refit(self, table: Floats) -> "MeanEncoding":
        rows = _rows_with(table, self.key, self.target)
        codes, scores = table[rows, self.key].astype(np.intp), self._scores(table[rows, self.target])
        sums, counts = (np.bincount(codes, weights, len(self.sums)).astype(float) for weights in (scores, None))
        return replace(self, sums=sums, counts=counts)

    def _means(self, codes: Indices | slice) -> Floats:
        return self.sums[codes] / (self.counts[codes] + (1 - self.explained) / self.explained)

    def encode(self, keys: Floats) -> Floats:
        codes = np.fmax(keys, 0).astype(np.intp)
        return np.where((keys >= 0) & (self.counts[codes] > 0), self._means(codes), np.nan)

    def log_ratios(self, values: Floats) -> Floats:
        """[rows, levels]: how much likelier each level makes the target's value than any level does."""
        scores, noise = self._scores(values)[:, None], 1 - self.explained
        variances = noise + self.explained * noise / (noise + self.counts * self.explained)
        return np.nan_to_num(scores**2 - (scores - self._means(slice(None))) ** 2 / variances - np.log(variances)) / 2


@stored("mode-encoding")
class ModeEncoding:
    key: int
    target: int
    shares: Floats  # of the target's categories
    explained: float  # the chance that a row has its level's category for that reason, and not by chance
    modes: Floats  # NaN for a level that never came with the target

    @classmethod
    def fit(cls, key: int, target: int, variables: list[Variable], table: Floats) -> Self | None:
        rows = table[:, [key, target]][_rows_with(table, key, target)]
        neighbours = rows[rows[:, 0].argsort(kind="stable")]
        agree = (neighbours[1:, 1] == neighbours[:-1, 1])[neighbours[1:, 0] == neighbours[:-1, 0]]
        if len(agree) < FEWEST_REPEATS:
            return None
        shares = frequencies(rows[:, 1], variables[target].levels)
        by_chance = shares @ shares
        excess, error = agree.mean() - by_chance, np.sqrt(by_chance * (1 - by_chance) / len(agree))
        if excess < max(SURELY * error, LEAST_EXPLAINED * (1 - by_chance)):
            return None
        explained = min(float(excess / (1 - by_chance)), 1 - LEAST_UNEXPLAINED)
        found = cls(key, target, shares, explained, np.zeros(variables[key].levels))
        found.modes = found.refit(table).modes
        return found

    def refit(self, table: Floats) -> "ModeEncoding":
        rows = _rows_with(table, self.key, self.target)
        pairs, counts = np.unique(
            table[rows, self.key] * len(self.shares) + table[rows, self.target], return_counts=True
        )
        # The last write wins, which is that of the commonest pair, and among equals of the commonest category.
        codes, categories = np.divmod(pairs[np.lexsort((-pairs, counts))].astype(np.intp), len(self.shares))
        modes = np.full(len(self.modes), np.nan)
        modes[codes] = categories
        return replace(self, modes=modes)

    def encode(self, keys: Floats) -> Floats:
        return _by_level(self.modes, keys)

    def log_ratios(self, values: Floats) -> Floats:
        gain = self.explained / _by_level(self.shares, values)[:, None] * (values[:, None] == self.modes)
        return np.nan_to_num(np.log(1 - self.explained + gain)) * ~np.isnan(self.modes)


KeyEncoding = MeanEncoding | ModeEncoding


def _rows_with(table: Floats, key: int, target: int) -> Mask:
    return ~np.isnan(table[:, key] + table[:, target])


def fit_encoding(key: int, target: int, variables: list[Variable], table: Floats) -> KeyEncoding | None:
    """Gives none where chance explains what the key says of the target."""
    is_unordered = variables[target].levels > 2 and not variables[target].order
    return (ModeEncoding if is_unordered else MeanEncoding).fit(key, target, variables, table)


def cross_fitted(encoding: KeyEncoding, table: Floats, random: np.random.Generator) -> Floats:
    """Each row's encoding from the other folds, since its own target would give the answer away."""
    table, folds = table[:, [encoding.key, encoding.target]], random.integers(FOLDS, size=len(table))
    narrow, encoded = replace(encoding, key=0, target=1), np.empty(len(table))
    for fold in range(FOLDS):
        encoded[folds == fold] = narrow.refit(table[folds != fold]).encode(table[folds == fold, 0])
    return encoded


@stored("key")
class Key:
    column: int
    counts: Floats
    power: float = 1.0
    temper: float = 0.0
    trust: float = 1.0  # Held-out fills were right so much of the time that their chances promised.

    def prior(self) -> tuple[Floats, float]:
        """The chance of each level, and that of a new one."""
        novelty = (np.count_nonzero(self.counts == 1) + 0.5) / (self.counts.sum() + 1)
        weights = np.where(self.counts > 0, self.counts**self.power, 0)
        return (1 - novelty) * weights / weights.sum(), float(novelty)

    def chances(self, ratios: Floats, log_ratios: Floats | float) -> Floats:
        """[rows, levels], from the likelihood ratios of the rules and of the encoded columns."""
        prior, novelty = self.prior()
        weights = prior * ratios * np.exp(np.clip(self.temper * log_ratios, -200, 200))
        return self.trust * weights / (weights.sum(1, keepdims=True) + novelty)

    def tune(self, ratios: Floats, log_ratios: Floats | float, truth: Indices) -> Floats:
        """Chooses the settings under which some held-out rows are likeliest, and gives those rows' chances."""
        rows = np.flatnonzero(self.counts[truth] > 0)

        def likelihood(settings: tuple[float, float]) -> float:
            self.power, self.temper = settings
            return float(np.log(self.chances(ratios, log_ratios)[rows, truth[rows]] + 1e-12).sum())

        if np.ndim(log_ratios):
            self.temper = max(TEMPERS, key=lambda temper: likelihood((1.0, temper)))
        self.power = max(POWERS[::-1], key=lambda power: likelihood((power, self.temper)))
        chances = self.chances(ratios, log_ratios)
        self.trust = min(1.0, float((np.sum(chances.argmax(1) == truth) + 2) / (chances.max(1).sum() + 2)))
        return self.trust * chances
