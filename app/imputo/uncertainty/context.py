"""What a row's observed cells say about how hard its gaps are, whichever method fills them."""

from dataclasses import replace
from typing import Self

import numpy as np

from imputo.methods.auto.mixtures import Mixtures
from imputo.methods.base import Estimates, Estimator, Predictor
from imputo.methods.by_cell import ByCell
from imputo.numerics.arrays import Array, library, to_host
from imputo.numerics.gaps import Gaps
from imputo.numerics.matrix import Matrix, Run
from imputo.numerics.mixture_fitting import Schedule
from imputo.numerics.power import standard_scale
from imputo.stored import stored

FAR_OUTSIDE = 1.0  # standard deviations past the training range


@stored("with-context")
class WithContext:
    """Adds to a predictor's signals how unusual the row is, and how much a linear model leaves unexplained."""

    method: ByCell
    linear: Mixtures

    @property
    def member_names(self) -> list[str]:
        return self.method.predictor.member_names

    def estimate(self, values: Array, gaps: Gaps) -> Estimates:
        own = self.method.estimate(values, gaps)
        context, _ = self.linear.predict(values, gaps)
        return replace(own, signals=library(values).concatenate([own.signals, context.signals], 1))


def as_estimator(fitted: Predictor | Estimator, data: Matrix, run: Run) -> Estimator:
    if isinstance(fitted, Estimator):
        return fitted
    sample = to_host(data.sample(4000, run).values)
    return WithContext(
        ByCell(fitted, data.levels),
        Mixtures.fit(sample, data.levels, [], Schedule(6, 2000, 2), run.apart()),
    )


@stored("training-range")
class TrainingRange:
    low: Array
    high: Array
    spread: Array

    @classmethod
    def of(cls, observed: list[np.ndarray]) -> Self:
        return cls(*np.array([(cells.min(), cells.max(), standard_scale(cells)[1]) for cells in observed]).T.copy())

    def excess(self, values: Array) -> Array | None:
        """How far each cell lies outside the range, in standard deviations; zero for a gap. None if no cell does."""
        if not ((values < self.low) | (values > self.high)).any():
            return None
        outside = abs(values - values.clip(self.low, self.high)) / self.spread
        return library(values).where(outside > 0, outside.clip(max=1e6), 0.0)
