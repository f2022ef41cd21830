"""The range of each column in training. Held-out cells can say nothing of gaps that depend on a cell outside it."""

from typing import Self

import numpy as np

from imputo.array_types import Floats, Mask
from imputo.calibration.dependence import ROWS, correlations_beyond_chance
from imputo.calibration.seen_ranges import MOST_EXCESS, SeenRange, distance_outside, find_seen_ranges
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix, observed, standard_scale
from imputo.numerics.twins import twin_of
from imputo.stored import stored

FAR_OUTSIDE = 1.0  # standard deviations past the training range
# A column that follows an outlying one exactly would move by as many standard deviations. Few follow exactly.
DOUBT_OUTSIDE = 0.7


@stored("training-range")
class TrainingRange:
    low: Floats
    high: Floats
    deviation: Floats
    dependence: Floats  # [columns, columns]: the share of the second's excess that counts for a gap in the first
    narrower: list[SeenRange]

    @classmethod
    def of(cls, data: Matrix, context: FitContext) -> Self:
        ranges = [(cells.min(), cells.max(), standard_scale(cells)[1]) for cells in map(observed, data.values.T)]
        low, high, deviation = np.array(ranges).T.copy()
        sample = data.sample(ROWS, context) if len(data.values) > ROWS else data
        dependence = (correlations_beyond_chance(sample) / DOUBT_OUTSIDE).clip(max=1)
        return cls(low, high, deviation, dependence, find_seen_ranges(sample, dependence))

    def excess(self, values: Floats) -> Floats:
        """Says how far each cell lies outside the range, in standard deviations. A gap gets zero."""
        if twin := twin_of(self):
            return twin.excess(values)
        return np.minimum(distance_outside(values, self.low, self.high) / self.deviation, MOST_EXCESS)

    def follows(self, cells: Mask) -> Mask:
        """Marks the cells that depend on a marked one in their row."""
        return cells @ self.dependence.T > 0
