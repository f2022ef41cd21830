"""Rows in an order in which every group is one stretch, and a series runs along its time.

Arrays have the rows along their last axis, so a sum over each group is one call for any number of terms and draws.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.numerics.layout import Keys, Layout, codes_of

UNRELATED = 1e30  # the lag to a row of another series, or to one without a time


class Groups:
    """The stretches of one level."""

    def __init__(self, codes: Indices) -> None:
        self.starts = np.flatnonzero(np.diff(codes, prepend=-1))
        self.sizes = np.diff(self.starts, append=len(codes))

    def __len__(self) -> int:
        return len(self.starts)

    def sums(self, values: Floats | Mask) -> Floats:
        return np.add.reduceat(values, self.starts, axis=-1, dtype=float)

    def spread(self, values: Floats) -> Floats:
        """Gives each row its group's value."""
        return values.repeat(self.sizes, axis=-1)

    def means(self, values: Floats) -> Floats:
        """Gives each row its group's mean."""
        return self.spread(self.sums(values) / self.sizes)

    def places(self) -> Indices:
        """Numbers the rows of each group from zero."""
        return np.arange(self.sizes.sum()) - self.starts.repeat(self.sizes)


def _nested_codes(keys: Keys) -> Indices:
    """Each group lies in one outer group, even where its rows disagree about that or some of them do not say."""
    codes, inner = np.zeros(keys.shape[::-1], np.intp), np.arange(len(keys))
    for level in reversed(range(keys.shape[1])):
        outer = np.zeros(inner.max() + 1, np.uint64)
        np.maximum.at(outer, inner, keys[:, level])
        codes[level] = inner = codes_of(outer)[inner]
    return codes


@dataclass(frozen=True)
class Nesting:
    codes: Indices  # [depth, rows], the outermost group first
    times: Floats | None  # with NaN for a gap

    @classmethod
    def of(cls, layout: Layout, tie_breaks: Keys | Indices) -> tuple[Self, Indices]:
        """Also gives the order of the layout's rows."""
        codes, times = _nested_codes(layout.keys), layout.times
        order = np.lexsort([tie_breaks, *([] if times is None else [times]), *codes[::-1]])
        return cls(codes[:, order], None if times is None else times[order]), order

    def __len__(self) -> int:
        return self.codes.shape[1]

    def take(self, rows: Indices) -> "Nesting":
        """The rows must stay in their order."""
        return Nesting(self.codes[:, rows], None if self.times is None else self.times[rows])

    def of_groups(self, level: int) -> "Nesting":
        """Has one row for each group of that level."""
        return Nesting(self.codes[:level, self.levels[level].starts], None)

    @cached_property
    def levels(self) -> list[Groups]:
        return [Groups(codes) for codes in self.codes]

    @cached_property
    def series(self) -> Groups:
        """The innermost groups. With no group, all rows are one series."""
        return self.levels[-1] if self.levels else Groups(np.zeros(len(self), np.intp))

    @cached_property
    def lags(self) -> Floats:
        """The time since the row before."""
        lags = np.full(len(self), np.nan) if self.times is None else np.diff(self.times, prepend=np.nan)
        lags[self.series.starts] = np.nan
        return np.fmin(lags, UNRELATED)

    @cached_property
    def lag_pairs(self) -> tuple[Floats, Floats, Indices]:
        """The distinct pairs of a row's lag and that of the row before, and which each row has. Even times have few."""
        pairs, which = np.unique(self.lags + 1j * np.append(UNRELATED, self.lags[:-1]), return_inverse=True)
        return pairs.real, pairs.imag, which
