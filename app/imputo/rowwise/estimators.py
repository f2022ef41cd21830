"""`Ensemble.estimate` and `WithContext.estimate`. Networks run as they do on a batch."""

import numpy as np

from imputo.methods.auto.ensemble import Ensemble
from imputo.methods.by_cell import ByCell
from imputo.numerics.gaps import Gaps
from imputo.rowwise.kernel import RowKernel
from imputo.rowwise.mixtures import RowMixtures
from imputo.rowwise.trees import RowTrees
from imputo.uncertainty.context import WithContext

# Of one gap: each member's number, as a list of one, or its probabilities; and the signals.
CellEstimate = tuple[list[list[float]], list[float]]


def _by_cell(predictor: ByCell, row: list[float], columns: list[int]) -> list[CellEstimate]:
    values = np.array([row])
    gaps = Gaps.of(values, predictor.levels)
    found, estimates = predictor.estimate(values, gaps), []
    for column in columns:
        at = gaps.spans[column].start
        members = found.categories[column][0] if predictor.levels[column] else found.numbers[at, :, None]
        estimates.append((members.tolist(), found.signals[at].tolist()))
    return estimates


class RowWithContext:
    def __init__(self, fitted: WithContext) -> None:
        self._method, self._linear = fitted.method, RowMixtures(fitted.linear)

    def estimate(self, row: list[float], columns: list[int]) -> list[CellEstimate]:
        pairs = zip(_by_cell(self._method, row, columns), self._linear.predict(row, columns)[0], strict=True)
        return [(members, signals + context) for (members, signals), (_, context) in pairs]


class RowEnsemble:
    def __init__(self, fitted: Ensemble) -> None:
        self._fitted, self._levels, self._mixtures = fitted, fitted.mixtures.space.levels, RowMixtures(fitted.mixtures)
        self._kernels = [RowKernel(kernel) if kernel else None for kernel in fitted.kernels]
        self._trees: dict[int, RowTrees] = {}

    def _trees_of(self, column: int) -> RowTrees | None:
        """Read when first needed, since a wide model has megabytes of them."""
        if column not in self._trees and self._fitted.trees and (fitted := self._fitted.trees[column]):
            self._trees[column] = RowTrees(fitted)
        return self._trees.get(column)

    def _as_estimate(self, column: int, outputs: list[float]) -> list[float]:
        if levels := self._levels[column]:
            chances = [max(chance, 1e-4 / levels) for chance in outputs]
            total = sum(chances)
            return [chance / total for chance in chances]
        centre, spread = self._fitted.scales[column]
        return [outputs[0] * spread + centre]

    def estimate(self, row: list[float], columns: list[int]) -> list[CellEstimate]:
        estimates, cells, completed = self._mixtures.predict(row, columns)
        for column, (members, _) in zip(columns, estimates, strict=True):
            kernel = self._kernels[column]
            members.append(self._as_estimate(column, kernel.predict(completed)) if kernel else members[0])
            if self._fitted.trees:
                trees = self._trees_of(column)
                members.append(self._as_estimate(column, trees.predict(cells + completed)) if trees else members[0])
        for predictor in self._fitted.whole_row:
            for (members, _), (more, _) in zip(estimates, _by_cell(predictor, row, columns), strict=True):
                members += more
        return estimates
