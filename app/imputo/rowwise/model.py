"""`Calibrated.fill`, without draws or raw output."""

import numpy as np

from imputo.methods.auto.ensemble import Ensemble
from imputo.rowwise.categories import RowCategory
from imputo.rowwise.estimators import RowEnsemble, RowWithContext
from imputo.rowwise.numbers import RowNumbers
from imputo.uncertainty.calibrated import Calibrated, FilledColumn, FillRequest
from imputo.uncertainty.context import WithContext

# Past these, the array code is quicker. Networks take as long for one row as for several.
MOST_ROWS, MOST_ROWS_WITH_NETWORKS, MOST_GAPS = 16, 1, 48

FilledCell = tuple[float, float, list[float]]  # the fill, its certainty, and the interval or the probabilities


class RowModel:
    def __init__(self, model: Calibrated) -> None:
        fitted, blend = model.predictor, model.blend
        assert isinstance(fitted, Ensemble | WithContext)
        self._estimator = RowEnsemble(fitted) if isinstance(fitted, Ensemble) else RowWithContext(fitted)
        self._most_rows = (
            MOST_ROWS if isinstance(fitted, Ensemble) and not fitted.whole_row else MOST_ROWS_WITH_NETWORKS
        )
        self._range = np.array([model.range.low, model.range.high, model.range.spread]).T.tolist()
        self._blend, self._weights = blend, np.stack([blend.few_gaps, blend.many_gaps], 2).tolist()
        self._categories = {int(column): RowCategory(found) for column, found in model.categories.items()}
        self._numbers = RowNumbers(model.domains, model.numbers) if model.numbers else None

    def is_quicker(self, rows: int, gaps: int) -> bool:
        return rows <= self._most_rows and gaps <= MOST_GAPS

    def excess(self, row: list[float]) -> float:
        """The greatest that `TrainingRange.excess` finds."""
        greatest = 0.0
        for cell, (low, high, spread) in zip(row, self._range, strict=True):
            if cell < low or cell > high:
                greatest = max(greatest, max(low - cell, cell - high) / spread)
        return min(greatest, 1e6)

    def fill_row(self, row: list[float], columns: list[int], level: float | None, median: bool) -> list[FilledCell]:
        """Fills some `columns` in which the row has NaN."""
        if not columns:
            return []
        blend, excess, filled = self._blend, self.excess(row), []
        share = (len([cell for cell in row if cell != cell]) - 1) / max(1, len(row) - 1)
        along = min(1.0, max(0.0, (share - blend.few_share) / (blend.many_share - blend.few_share)))
        for column, (members, signals) in zip(columns, self._estimator.estimate(row, columns), strict=True):
            weights = [few * (1 - along) + many * along for few, many in self._weights[column]]
            if category := self._categories.get(column):
                chances = category.probabilities(members, weights, signals, share, excess)
                filled.append((float(chances.index(best := max(chances))), best, chances))
            else:
                assert self._numbers
                filled.append(self._numbers.fill(column, members, weights, signals, share, excess, level, median))
        return filled

    def fill(self, values: np.ndarray, wanted: np.ndarray, request: FillRequest) -> dict[int, FilledColumn]:
        found: dict[int, list[FilledCell]] = {}
        for row, gaps in zip(values.tolist(), wanted.tolist(), strict=True):
            columns = [column for column, is_gap in enumerate(gaps) if is_gap]
            for column, cell in zip(columns, self.fill_row(row, columns, request.level, request.median), strict=True):
                found.setdefault(column, []).append(cell)
        return {column: _gathered(cells) for column, cells in found.items()}


def _gathered(cells: list[FilledCell]) -> FilledColumn:
    fills, certainty, spreads = zip(*cells, strict=True)
    return FilledColumn(np.array(fills), np.array(certainty), np.array(spreads), np.empty((len(cells), 0)))
