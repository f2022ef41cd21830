"""The cells to fill in some rows, as one list, so that a step handles all numeric columns at once."""

from dataclasses import dataclass

import numpy as np

from imputo.numerics.arrays import Array, beside, to_host


@dataclass(frozen=True)
class Gaps:
    """Column by column, the numbers before the categories, and in row order within a column."""

    rows: Array
    columns: Array
    number_count: int
    spans: dict[int, slice]  # where each column's cells lie, if it has any
    share: Array  # of the other cells of each one's row that are unknown too

    @classmethod
    def of(cls, values: Array, levels: list[int], wanted: np.ndarray | None = None) -> "Gaps":
        """All NaN cells, or the `wanted` ones among them."""
        unknown = to_host(values != values)
        wanted = unknown if wanted is None else wanted
        order = np.array(levels, dtype=bool).argsort(kind="stable")
        place, rows = wanted.T[order].nonzero()
        spans, start, number_count = {}, 0, 0
        for column, count in zip(order.tolist(), np.bincount(place).tolist(), strict=False):
            if count:
                spans[column] = slice(start, start + count)
                start += count
                number_count += 0 if levels[column] else count
        share = (unknown.sum(1)[rows] - 1) / max(1, len(levels) - 1)
        return cls(beside(rows, values), beside(order[place], values), number_count, spans, beside(share, values))

    @property
    def numbers(self) -> slice:
        return slice(self.number_count)
