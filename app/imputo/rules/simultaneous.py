"""Solves what no equation can alone: several with several unknown cells, or one that names its unknown cell twice.

Gauss-Newton steps x -= pinv(J) r lead to a solution. A cell is determined if no direction that leaves the residuals r
unchanged moves it, which is where the diagonal of pinv(J) J is one.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from imputo.array_types import Floats, Mask
from imputo.rules.cells import Cells
from imputo.rules.constraints import Stated
from imputo.schema.variables import Variable

MOST_STEPS = 30
NUDGE, LONGEST_STEP, SOLVED = 1e-5, 1.0, 1e-10  # in lengths of a column's observed range
RANK_TOLERANCE = 1e-3  # Found coefficients are rounded, so equations that say the same do not quite agree.
MOST_FREEDOM = 1e-5  # the square of how far a determined cell may move, for a unit step among the solutions
LARGEST_MISFIT = 1e-3
LOW_START = 0.02
NEARLY_AT_ZERO = 0.999  # of the way there from a column's least value


def _needs_solving(mentions: list[tuple[int, ...]]) -> bool:
    """Spans settle all that can be, unless a path through equations and columns leads back to its start."""
    joined: dict[int, set[int]] = {}
    for columns in mentions:
        groups = [joined.get(column, {column}) for column in columns]
        if len(merged := set().union(*groups)) < sum(map(len, groups)):
            return True
        joined |= dict.fromkeys(merged, merged)
    return False


class Simultaneous:
    def __init__(self, rules: Sequence[Stated], variables: Sequence[Variable]) -> None:
        self._rules = [(rule, equation) for rule in rules for equation in rule.equations]
        mentions = [equation.mentions for _, equation in self._rules]
        self.is_needed = _needs_solving(mentions)
        self._all = sorted({column for own in mentions for column in own})
        self._numbers = [column for column in self._all if variables[column].is_numeric]
        ranges = np.array([variables[column].observed_range or (0, 1) for column in self._numbers]).reshape(-1, 2)
        self._least, self._scale = ranges[:, :1], np.diff(ranges).clip(min=1e-100)
        floors = np.array([variables[column].low for column in self._numbers])[:, None]
        is_positive = (self._least > 0) & (floors >= 0)
        self._zeros = np.where(is_positive, -self._least / self._scale, -np.inf)  # as scores
        self._counts = np.array([[own.count(column) for column in self._numbers] for own in mentions])

    def _residuals(self, cells: Cells, equations: Iterable[int]) -> Floats:
        """[rows, equations]"""
        return np.nan_to_num([sum(self._rules[own][1].amount.span(cells)) / 2 for own in equations]).T

    def _linearised(self, cells: Cells, scores: Floats, unknown: Mask, usable: Mask) -> tuple[Floats, Floats]:
        """Gives the residuals and their Jacobian, [rows, equations, columns], by nudging one column at a time."""
        places = cells.at(self._numbers)
        values = np.where(unknown, self._least + self._scale * scores, cells.values[places])
        cells.low[places] = cells.high[places] = values
        residuals, jacobian = self._residuals(cells, range(len(self._rules))), np.zeros((*usable.shape, len(scores)))
        for at in np.flatnonzero(unknown.any(1)).tolist():
            place, equations = places[at], np.flatnonzero(self._counts[:, at])
            cells.low[place] = cells.high[place] = values[at] + NUDGE * self._scale[at] * unknown[at]
            jacobian[:, equations, at] = (self._residuals(cells, equations) - residuals[:, equations]) / NUDGE
            cells.low[place] = cells.high[place] = values[at]
        return residuals * usable, jacobian * usable[..., None]

    def _iterate(self, cells: Cells, unknown: Mask, usable: Mask, start: Floats) -> tuple[Floats, Mask]:
        """Gives values, and marks those that are determined. A row stops once it is solved, or has nothing to solve."""
        scores, solved, rows = np.tile(start, len(cells)), np.zeros_like(unknown), np.arange(len(cells))
        for _ in range(MOST_STEPS):
            residuals, jacobian = self._linearised(cells.take(rows), scores[:, rows], unknown[:, rows], usable[rows])
            lengths = np.linalg.norm(jacobian, axis=2).clip(min=1e-100)
            jacobian /= lengths[..., None]
            inverse, misfits = np.linalg.pinv(jacobian, RANK_TOLERANCE), residuals / lengths * (lengths > 1e-100)
            steps = (inverse @ misfits[..., None])[..., 0].T
            is_determined = (np.einsum("rce,rec->cr", inverse, jacobian) > 1 - MOST_FREEDOM) & unknown[:, rows]
            # Products all hold where their factors vanish, which is no solution for a column that is never zero.
            is_determined &= (scores[:, rows] > NEARLY_AT_ZERO * self._zeros).all(0)
            steps *= is_determined.any(0)
            step_lengths, longest = abs(steps).max(0), np.maximum(LONGEST_STEP, abs(scores[:, rows]).max(0))
            # Equations that differ only by rounding fit everywhere, and their steps never come to rest.
            solved[:, rows] = is_determined & (abs(misfits).max(1) < LARGEST_MISFIT) & (step_lengths < NUDGE)
            # Past zero a quotient changes its sign, and the steps would not find their way back.
            lowest = (scores[:, rows] + 2 * self._zeros) / 3
            scores[:, rows] = np.maximum(scores[:, rows] - steps / np.maximum(1, step_lengths / longest), lowest)
            if not len(rows := rows[step_lengths >= SOLVED]):
                break
        return self._least + self._scale * scores, solved

    def _solve(self, cells: Cells, unknown: Mask, usable: Mask, start: Floats) -> tuple[Floats, Mask]:
        """Steps that run away from a small divisor reach it from below, so those rows start again from low values."""
        values, solved = self._iterate(cells, unknown, usable, start)
        has_moved = (values != self._least + self._scale * start).any(0)
        if len(rows := np.flatnonzero(has_moved & ~solved.any(0))):
            again = self._iterate(cells.take(rows), unknown[:, rows], usable[rows], start * LOW_START)
            values[:, rows], solved[:, rows] = again
        return values, solved

    def settle(self, cells: Cells) -> None:
        """Settles one cell in each row that has a determined one. The rules themselves then take it from there."""
        unknown = cells.unknown[cells.at(self._numbers)]
        usable = self._counts @ unknown > 0
        for own, (rule, equation) in zip(usable, self._rules, strict=True):
            levels = [column for column in equation.mentions if column not in self._numbers]
            own &= rule.applies(cells) & ~cells.unknown[cells.at(levels)].any(0)
        # Nothing is determined unless some unknown cell is named twice.
        if not len(rows := np.flatnonzero((self._counts.T @ usable * unknown > 1).any(0))):
            return
        own, unknown, usable = cells.only(self._all).take(rows), unknown[:, rows], usable[:, rows].T
        start = np.linspace(0.2, 0.6, len(self._numbers))[:, None]
        values, is_determined = self._solve(own, unknown, usable, start)
        if not is_determined.any():
            return
        # A sum and a product, say, cannot tell which of two cells is which.
        others, _ = self._solve(own, unknown, usable, start[::-1] + 0.1)
        trust = np.where(abs(values - others) < LARGEST_MISFIT * self._scale, 1, 0.5) * own.trust.min(0)
        trust *= np.where(usable, [rule.record.reliability for rule, _ in self._rules], 1).prod(1)
        for at in np.flatnonzero(is_determined.any(1)).tolist():
            column, chosen = self._numbers[at], is_determined[at] & (is_determined.argmax(0) == at)
            centre, place = np.full(len(cells), np.nan), cells.places[column]
            centre[rows[chosen]] = values[at, chosen]
            cells.trust[place, rows[chosen]] = trust[at, chosen]
            half_step = cells.lattices[place].step / 2
            cells.narrow(column, (centre - half_step, centre + half_step), ~np.isnan(centre), centre)
