"""The one contract of methods. A method is a list of members, and a member estimates the gaps of a batch of rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from imputo.array_types import Floats, Indices, Mask
from imputo.numerics.backend import CPU
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix


class Completed(NamedTuple):
    """Some rows as the mixtures see them."""

    features: Floats  # transformed, with the first mixture's expected value in the gaps
    cells: Floats  # each category's code and each number's standard score, with NaN in the gaps


class Batch:
    """Some rows, and the cells to fill in them as one list, so that a step handles all numeric columns at once.

    The list goes column by column, the numbers before the categories, and in row order within a column.
    """

    completed: Completed  # The mixtures come first in every method, and leave this for the other members.

    def __init__(self, data: Matrix, wanted: Mask | None = None, device: torch.device = CPU) -> None:
        """The cells to fill are all that are NaN, or the `wanted` ones among them."""
        self.values, self.schema, self.levels, self.device = data.values, data.schema, data.schema.levels, device
        unknown, order = np.isnan(data.values), data.schema.numbers_first
        place, self.rows = (unknown if wanted is None else wanted).T.take(order, 0).nonzero()
        self.columns: Indices = order.take(place)
        self.spans: dict[int, slice] = {}  # where each column's cells lie in the list, if it has any
        start = self.number_count = 0
        for column, count in zip(order.tolist(), np.bincount(place).tolist(), strict=False):
            if count:
                self.spans[column] = slice(start, start + count)
                start += count
                self.number_count += 0 if self.levels[column] else count
        self.numbers = slice(self.number_count)
        # This is the share of the other cells in each one's row that are unknown too.
        gap_count, others = int(np.count_nonzero(unknown)), max(1, len(order) - 1)
        if len(unknown) == 1:  # NumPy takes long to start a sum.
            self.gap_share: Floats = np.array([(gap_count - 1) / others] * len(self.rows))
        else:
            self.gap_share = (unknown.sum(1)[self.rows] - 1) / others

    def rows_of(self, column: int) -> Indices:
        return self.rows[self.spans[column]]

    def tensor(self) -> Tensor:
        return torch.as_tensor(self.values, device=self.device)


@dataclass
class Estimates:
    """What a member says of a batch's cells. It may offer any number of estimates for each, and NaN for none."""

    numbers: Floats  # [numeric cells, estimates]
    categories: dict[int, Floats]  # for each column [cells, estimates, levels]
    signals: Floats  # [cells, signals]: anything that tells easy cells from hard ones
    raw: dict[int, np.ndarray] = field(default_factory=dict)  # a paper's own uncalibrated output

    @classmethod
    def by_column(cls, batch: Batch, found: Mapping[int, Floats], signals: Mapping[int, Floats] | None = None) -> Self:
        """Gathers one estimate. `found` is [cells, 1] for a number and [cells, levels] for a category."""
        numbers, categories = np.empty((batch.number_count, 1)), {}
        for column, span in batch.spans.items():
            if levels := batch.levels[column]:
                categories[column] = np.empty((span.stop - span.start, 1, levels))
                categories[column][:, 0] = found.get(column, np.nan)
            else:
                numbers[span] = found.get(column, np.nan)
        if signals:
            return cls(numbers, categories, np.concatenate([signals[column] for column in batch.spans]))
        return cls(numbers, categories, np.empty((len(batch.rows), 0)))


class Member(Protocol):
    def predict(self, batch: Batch) -> Estimates:
        """A row's estimates do not depend on the other rows."""


class MemberPlan(NamedTuple):
    """How to fit a member. It is decided once from the whole table, so that every fold has the same members."""

    name: str
    fit: Callable[[Matrix, FitContext], Member]
