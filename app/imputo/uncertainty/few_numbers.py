"""`Forecast.fills` for a handful of numeric cells, in plain Python.

On so few numbers, starting a NumPy operation takes far longer than its arithmetic. The tests hold both to one answer.
"""

import math

import numpy as np

from imputo.methods.base import Estimates
from imputo.numerics.gaps import Gaps
from imputo.uncertainty.blending import Blend
from imputo.uncertainty.domain import Domain, Domains
from imputo.uncertainty.errors import GRID, TAIL_START
from imputo.uncertainty.numbers import (
    COPIES,
    LOCATIONS,
    LOG_SCALE_RANGE,
    LOG_WIDTH_RANGE,
    LOG_WIDTHS,
    LOGIT_RANGE,
    LOGITS,
    NumberCalibration,
)

MOST_CELLS = 4
_GRID, _STRETCHED = GRID.tolist(), np.sinh(GRID).tolist()


def _clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


def _logit(chance: float, whole: float) -> float:
    chance = max(chance, 1e-13)
    return math.log(chance / max(whole - chance, 1e-13))


class _Cell:
    """The distribution of one cell's value."""

    def __init__(self, domain: Domain, centre: float, by_copy: list[list[float]]) -> None:
        self.domain, self.centre, self.copies, self.mass, self.scale = domain, centre, [], 0.0, 0.0
        self.dominant = (domain.dominant - centre) / domain.typical_error
        for outputs in by_copy:
            *weights, mass = (math.exp(_clip(logit, *LOGIT_RANGE)) for logit in outputs[LOGITS])
            total = COPIES * (sum(weights) + mass * domain.has_dominant)
            scale = math.exp(_clip(outputs[-1], *LOG_SCALE_RANGE))
            components = [
                (weight / total / 2, location, math.exp(-_clip(log_width, *LOG_WIDTH_RANGE)) / 2)
                for weight, location, log_width in zip(weights, outputs[LOCATIONS], outputs[LOG_WIDTHS], strict=True)
            ]
            self.copies.append((TAIL_START * scale, components))
            self.mass += mass * domain.has_dominant / total
            self.scale += scale / COPIES

    def _smooth_below(self, error: float) -> float:
        below = 0.0
        for scale, components in self.copies:
            squeezed = TAIL_START * math.asinh(error / scale)
            for weight, location, steepness in components:
                below += weight * (math.tanh((squeezed - location) * steepness) + 1)
        return below

    def _smooth_quantile(self, level: float) -> float:
        """Between the two points of the grid that enclose it."""
        low, high, known = 0, len(_GRID) - 1, {}
        while high - low > 1:
            middle = (low + high) // 2
            known[middle] = below = self._smooth_below(self.scale * _STRETCHED[middle])
            low, high = (middle, high) if below < level else (low, middle)
        start, end = (
            _logit(known.get(at) or self._smooth_below(self.scale * _STRETCHED[at]), 1 - self.mass)
            for at in (low, high)
        )
        share = _clip((_logit(level, 1 - self.mass) - start) / (end - start + 1e-12), 0, 1)
        return self.scale * math.sinh(_GRID[low] + (_GRID[high] - _GRID[low]) * share)

    def quantile(self, level: float) -> float:
        domain, in_mass = self.domain, max(0.0, level - self._smooth_below(self.dominant)) if self.mass else 0.0
        error = self.dominant if 0 < in_mass < self.mass else self._smooth_quantile(level - min(in_mass, self.mass))
        value = self.centre + domain.typical_error * error
        if abs(value - domain.dominant) < 1e-9 * domain.spread * domain.has_dominant:
            value = domain.dominant
        return _clip(round(value, 0) if domain.step else value, domain.low, domain.high)

    def below_ends(self, fill: float) -> list[float]:
        """The chance below each end of the stretch in which the fill counts as right."""
        domain = self.domain
        start, end = fill - domain.tolerance - 1e-9 * domain.spread, fill + domain.tolerance + 1e-9 * domain.spread
        if domain.step:
            start, end = math.ceil(start) - 0.5, math.floor(end) + 0.5
        far = 1e4 * domain.spread
        ends = start - far * (start <= domain.low), end + far * (end >= domain.high)
        errors = ((value - self.centre) / domain.typical_error for value in ends)
        return [self._smooth_below(error) + self.mass * (self.dominant <= error) for error in errors]


class FewNumbers:
    """For rows inside the training range."""

    def __init__(self, blend: Blend, domains: Domains, calibration: NumberCalibration) -> None:
        self._blend, self._domains, self._calibration = blend, domains, calibration
        self._weights = np.stack([blend.few_gaps, blend.many_gaps], 2).tolist()
        self._by_column = [Domain(*column) for column in domains.table.T.tolist()]

    def _cells(self, gaps: Gaps, found: Estimates) -> list[_Cell]:
        blend, columns, centres, features = self._blend, gaps.columns[gaps.numbers], [], []
        domains = [self._by_column[column] for column in columns.tolist()]
        known = columns.tolist(), domains, found.numbers.tolist(), gaps.share.tolist(), found.signals.tolist()
        for column, domain, members, share, signals in zip(*known, strict=False):
            along, unit = (
                _clip((share - blend.few_share) / (blend.many_share - blend.few_share), 0, 1),
                domain.typical_error,
            )
            weighted = zip(self._weights[column], members, strict=True)
            blended = sum([(few + (many - few) * along) * member for (few, many), member in weighted])
            centres.append(centre := _clip(blended, domain.low, domain.high))
            mean = sum(members) / len(members)
            disagreement = sum([((member - mean) / unit) ** 2 for member in members]) / len(members)
            place = (
                (centre - domain.median) / domain.spread,
                10 * (centre - domain.least) / unit,
                10 * abs(domain.dominant - centre) / unit * domain.has_dominant,
            )
            features.append([*map(math.asinh, place), 0, share, math.log(disagreement + 1e-4), *signals])
        table = np.array(features)
        table[:, 3] = self._domains.rank(np.array(centres), columns)
        return list(map(_Cell, domains, centres, self._calibration.outputs(table, columns).T.tolist()))

    def fills(self, gaps: Gaps, found: Estimates, levels: list[float], median: bool) -> tuple[list[float], ...]:
        """The fills, their certainty, and a list for each level."""
        stated, actual, cells = self._calibration.stated, self._calibration.actual, self._cells(gaps, found)
        quantiles = [[cell.quantile(level) for cell in cells] for level in np.interp(levels, actual, stated).tolist()]
        fills = [
            _clip(round(point, 0) if cell.domain.whole else point, cell.domain.low, cell.domain.high)
            for cell, point in zip(cells, quantiles[-1] if median else [cell.centre for cell in cells], strict=True)
        ]
        ends = np.interp([cell.below_ends(fill) for cell, fill in zip(cells, fills, strict=True)], stated, actual)
        return fills, [_clip(high - low, 0, 1) for low, high in ends.tolist()], *quantiles
