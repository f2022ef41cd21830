"""The columns as scores that can be compared along a series.

A number is transformed so that its steps are of one size, which puts sizes that grow by percentages on a log scale,
and its seasons are taken out. A direction is its cosine and its sine. A category is indicators of its commonest levels.
"""

from typing import Self

import numpy as np

from imputo.array_types import Floats, Indices
from imputo.numerics.matrix import Matrix, observed
from imputo.numerics.power_transform import PowerTransform
from imputo.related.panel import Panel
from imputo.related.seasons import Seasons
from imputo.schema.variables import Variable
from imputo.stored import stored

MOST_INDICATORS = 4
LARGEST_SCORE = 100.0


def _transform(values: Floats, panel: Panel) -> PowerTransform:
    known = np.flatnonzero(~np.isnan(values))
    paired = np.diff(panel.series[known]) == 0
    if np.count_nonzero(paired) < len(known) / 4:
        return PowerTransform.fit(values[known])
    return PowerTransform.fit(values[known], lambda images: np.diff(images)[:, paired])


@stored("score")
class Score:
    column: int
    level: int  # the code that lights an indicator, or -1 for a number
    transform: PowerTransform
    seasons: Seasons

    @classmethod
    def fit(cls, data: Matrix, column: int, level: int, panel: Panel, cycles: list[float]) -> Self:
        values, variable = data.values[:, column], data.schema.variables[column]
        none = Seasons(np.zeros(0), np.zeros(0))
        if level >= 0:
            return cls(column, level, PowerTransform.straight((observed(values) == level) * 1.0), none)
        if variable.role == "time":
            return cls(column, level, PowerTransform.straight(observed(values)), none)
        transform = _transform(values, panel)
        return cls(column, level, transform, Seasons.fit(transform.forward(values), panel, cycles))

    def of(self, values: Floats, times: Floats) -> Floats:
        cells = values[:, self.column]
        if self.level >= 0:
            cells = np.where(np.isnan(cells), np.nan, cells == self.level)
        return self.transform.forward(cells).clip(-LARGEST_SCORE, LARGEST_SCORE) - self.seasons.at(times)

    def values(self, scores: Floats, times: Floats) -> Floats:
        return self.transform.inverse(scores + self.seasons.at(times))


def _scored_levels(variable: Variable) -> range:
    """The commonest level needs no indicator."""
    return range(1, min(variable.levels, MOST_INDICATORS + 1)) if variable.levels else range(-1, 0)


def fit_scores(data: Matrix, panel: Panel, cycles: list[float]) -> list[Score]:
    return [
        Score.fit(data, column, level, panel, cycles)
        for column, variable in enumerate(data.schema.variables)
        for level in _scored_levels(variable)
    ]


def most_telling(scores: Floats, owners: Indices, panel: Panel, count: int) -> list[Indices]:
    """Gives for each score those of the other columns that go with it most, in their levels or in their steps."""
    strength = np.zeros((len(owners), len(owners)))
    for values in (scores, np.diff(scores, axis=0)[panel.continues[1:]]):
        seen = ~np.isnan(values)
        values = np.nan_to_num(values - np.nansum(values, 0) / seen.sum(0).clip(min=1))
        squares = np.square(values).T @ seen
        strength = np.maximum(strength, abs(values.T @ values) / np.sqrt(squares * squares.T + 1e-12))
    others = (np.flatnonzero(owners != owner) for owner in owners)
    return [own[(-row[own]).argsort(kind="stable")[:count]] for row, own in zip(strength, others, strict=True)]


def scores_of(scores: list[Score], data: Matrix, panel: Panel) -> Floats:
    return np.column_stack([score.of(data.values, panel.times) for score in scores])
