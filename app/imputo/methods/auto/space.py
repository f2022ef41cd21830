"""The slots that the mixtures see: one for a standardised number, and indicators for a category."""

from typing import Self

import numpy as np

from imputo.numerics.arrays import Array, library
from imputo.numerics.matrix import frequencies
from imputo.numerics.power import Power
from imputo.stored import stored

TRANSFORMED, UNTRANSFORMED = 0, 1
SLOT_BUDGET = 52  # the cost of a fit grows with the cube of the width
INDICATOR_FLOOR = 0.02


def slot_widths(levels: list[int], most: int = 12) -> list[int]:
    """The most frequent category needs no indicator, and those past a column's width share its last."""
    widths = [min(count, most) - 1 if count else 1 for count in levels]
    return widths if most == 2 or sum(widths) <= max(SLOT_BUDGET, len(levels) + 12) else slot_widths(levels, most - 1)


def spread_over_rare(slots: Array, overall: Array) -> Array:
    """Probabilities for all categories: those that share the last slot split it by their frequency."""
    rare = overall[slots.shape[-1] - 1 :]
    return library(slots).concatenate([slots[..., :-1], slots[..., -1:] * (rare / rare.sum())], -1)


def _least_variance(observed: np.ndarray) -> float:
    """Without it a component would collapse onto tied values."""
    ties = np.unique(observed, return_counts=True)[1]
    return 1e-4 + 0.2 * float(np.square(ties / max(1, len(observed))).sum()) ** 2 + 0.1 / max(1, len(ties)) ** 2


@stored("space")
class Space:
    """Two encodings of each row, with and without Box-Cox transforms. The last slot is spare, and always NaN."""

    levels: list[int]
    starts: list[int]  # each column's first slot, and then the spare one
    first_slots: Array
    owners: Array
    powers: Power  # [encodings, slots, 1]
    is_indicator: Array  # [slots, 1]
    codes: Array  # [2, slots, 1]: the range of codes that light an indicator
    bounds: Array  # [2, slots, 1]: of a slot's expected value
    frequencies: list[Array | None]

    @classmethod
    def fit(cls, values: np.ndarray, levels: list[int], widths: list[int], transform: bool) -> tuple[Self, np.ndarray]:
        """Also gives the least variance of each slot but the spare one."""
        powers, codes, floor, shares = [], [], [], []
        for cells, count, width in zip(values.T, levels, widths, strict=True):
            observed = cells[~np.isnan(cells)]
            straight = Power.straight(observed)
            powers += [[(Power.fit(observed) if transform and not count else straight).table, straight.table]] * width
            codes += [(code, code) for code in range(1, width)] + [(width, count)]
            floor += [INDICATOR_FLOOR if count else _least_variance(observed)] * width
            shares.append(frequencies(observed, count) if count else None)
        table = np.array([*powers, np.full_like(powers[0], np.nan)]).T[..., None].copy()
        owners = np.append(np.repeat(np.arange(len(levels)), widths), 0)
        is_indicator = np.append(np.repeat(np.array(levels) > 0, widths), False)[:, None]
        starts = np.cumsum([0, *widths])
        ranges = np.array([*codes, (0, 0)], dtype=float).T[..., None]
        bounds = np.where(is_indicator, np.array([[[1e-4]], [[1.0]]]), np.array([[[-1e30]], [[1e30]]]))
        space = cls(levels, starts.tolist(), starts[:-1], owners, Power(table), is_indicator, ranges, bounds, shares)
        return space, np.array(floor)

    def slots(self, column: int) -> slice:
        return slice(self.starts[column], self.starts[column + 1])

    def encode(self, values: Array) -> Array:
        """[encodings, slots, rows]"""
        cells = values.T[self.owners]
        # The clip keeps an absurd input from overflowing float32.
        numbers = self.powers.forward(cells).clip(-1e4, 1e4)
        if not any(self.levels):
            return numbers
        # Adding `cells * 0` carries a gap's NaN over to its indicators.
        return library(cells).where(self.is_indicator, (cells.clip(*self.codes) == cells) + cells * 0, numbers)
