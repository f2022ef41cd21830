"""Where each row stands among the others: its groups and its time."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from imputo.array_types import Floats, Indices

Keys = NDArray[np.uint64]
NO_KEY = 0


def codes_of(keys: Keys) -> Indices:
    """Numbers the keys from zero. A row without a key is a group of its own."""
    codes = np.unique(keys, return_inverse=True)[1]
    if (unknown := keys == NO_KEY).any():
        codes[unknown] = len(keys) + np.arange(np.count_nonzero(unknown))
        return np.unique(codes, return_inverse=True)[1]
    return codes


@dataclass(frozen=True)
class Layout:
    # [rows, depth], the outermost group first. A key is a hash of the group's label, and of the outer groups' labels
    # where those are needed to tell it apart, so it is the same in every request. With no group, the depth is 0.
    keys: Keys
    times: Floats | None = None  # in the steps of the time's column, with NaN for a gap
    cycles: tuple[float, ...] = ()  # the lengths of the calendar's day, week and year in those steps, for a datetime

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def depth(self) -> int:
        return self.keys.shape[1]

    def take(self, rows: Indices) -> Self:
        return replace(self, keys=self.keys[rows], times=None if self.times is None else self.times[rows])

    def groups(self, level: int) -> Indices:
        return codes_of(self.keys[:, level])

    @cached_property
    def series(self) -> Indices:
        """Each row's innermost group. With no group, all rows are one series."""
        return self.groups(-1) if self.depth else np.zeros(len(self), np.intp)

    @cached_property
    def order(self) -> Indices:
        """The rows by series and then by time. Those without a time come last in their series."""
        return self.series.argsort(kind="stable") if self.times is None else np.lexsort((self.times, self.series))
