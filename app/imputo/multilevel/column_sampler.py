"""Chooses the chain of regressions that draws a column, and gathers the samples of their parameters."""

from copy import copy
from typing import NamedTuple

import numpy as np

from imputo.array_types import Floats
from imputo.calibration.domain import DOMINANT_SHARE
from imputo.draws.conditional_samplers import MOST_VALUES_AS_CLASSES, ROWS_FOR_A_VALUE, find_spikes
from imputo.draws.terms import MOST_VALUES_AS_LEVELS, Choice
from imputo.multilevel.predictors import Panel, Predictors
from imputo.multilevel.regression_samplers import LevelSampler, NumberSampler
from imputo.multilevel.regressions import ColumnModel, Regression, group_values, split_targets
from imputo.schema.variables import Variable

MOST_CLASSES = 12  # Each takes a regression.
NO_AND_YES = np.array([0.0, 1.0])


class Form(NamedTuple):
    splits: Floats
    levels: Floats | None = None  # of the other rows, the lowest first, unless those have numbers
    is_count: bool = False


def form_of(observed: Floats, variable: Variable) -> Form | None:
    """Gives None for a column that such regressions cannot draw."""
    distinct, counts = np.unique(observed, return_counts=True)
    none = distinct[:0]
    if len(distinct) < 2 or variable.circle:
        return None
    if variable.order:
        ordered = np.array(variable.order, float)
        return Form(none, ordered[np.isin(ordered, distinct)])
    if variable.levels:
        classes = distinct[np.argsort(-counts, kind="stable")]
        return Form(classes[:-2], classes[-2:]) if len(classes) <= MOST_CLASSES else None
    spikes = distinct[find_spikes(counts)]
    repeats = len(observed) >= ROWS_FOR_A_VALUE * len(distinct)
    has_few = repeats and len(distinct) <= (MOST_VALUES_AS_LEVELS if len(spikes) else MOST_VALUES_AS_CLASSES)
    if not (variable.support or has_few or (len(spikes) and len(distinct) <= len(spikes) + 2)):
        return Form(spikes)
    # A count thins out towards its greatest value, which is then no limit.
    is_count = variable.kind == "integer" and not variable.support and counts[-1] < DOMINANT_SHARE * len(observed)
    return Form(none, distinct, is_count)


def _joined(rounds: tuple[Regression, ...]) -> Regression:
    """The last round's regression, with the samples of all."""
    joined = copy(rounds[-1])
    for name in joined.SAMPLED:
        setattr(joined, name, np.concatenate([getattr(own, name) for own in rounds]))
    return joined


class ColumnSampler:
    def __init__(
        self,
        panel: Panel,
        column: int,
        values: Floats,
        form: Form,
        chosen: tuple[Predictors, Choice],
        random: np.random.Generator,
    ) -> None:
        self.predictors, choice = chosen
        self.panel, self.column, self.splits, self.random = panel, column, form.splits, random
        level, terms = self.predictors.level, self.predictors(panel)
        nesting = panel.nesting if level < 0 else panel.nesting.of_groups(level)
        *targets, rest = split_targets(group_values(values, panel.nesting, level), form.splits)
        self.samplers: list[LevelSampler | NumberSampler] = [
            LevelSampler(target, NO_AND_YES, False, terms, choice, nesting, random) for target in targets
        ]
        if form.levels is None:
            self.samplers.append(NumberSampler(rest, form.splits, terms, choice, nesting, random))
        else:
            self.samplers.append(LevelSampler(rest, form.levels, form.is_count, terms, choice, nesting, random))
        self.kept: list[list[Regression]] = []

    def sample(self, count: int) -> ColumnModel:
        """Takes a round, and keeps `count` samples of it. One that keeps none only warms up."""
        terms = self.predictors(self.panel)
        regressions: list[Regression] = [sampler.sample(terms, count, self.random) for sampler in self.samplers]
        if count:
            self.kept.append(regressions)
        return ColumnModel(self.column, self.predictors, self.splits, regressions)

    def model(self) -> ColumnModel:
        return ColumnModel(self.column, self.predictors, self.splits, list(map(_joined, zip(*self.kept, strict=True))))
