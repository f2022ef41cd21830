"""Chooses a table's groups and its time among the candidates whose shape fits and whose gain is clear."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from imputo.array_types import Indices
from imputo.structure.finding.nesting import is_nested, outermost_first
from imputo.structure.finding.survey import FEW_LEVELS, Axis, Clock, Label, Survey
from imputo.structure.finding.trial import Trial, joint_codes

MOST_LABELS = 8
MOST_CLOCKS = 4
MOST_FOUND_GROUPS = 3
CLEAR_GAIN = 0.04  # for a column that looks the part
FAIR_GAIN = 0.08  # for one that has the shape but not the name
STRONG_GAIN = 0.15  # for one that has only its gain to show
MOST_EXPLAINED = 0.3
UNIQUE, NEARLY_UNIQUE = 0.95, 0.8
FEWEST_ROWS_WITHOUT_A_HINT = 100
PROBED_ROWS = 1000


def _needed(label: Label) -> float:
    if not label.is_number or label.is_named:
        return CLEAR_GAIN
    return FAIR_GAIN if label.is_numbering and label.levels > FEW_LEVELS else STRONG_GAIN


def _is_panel(trial: Trial) -> bool:
    """Whether the series have one row for each time, on an axis that they share."""
    return trial.uniqueness >= UNIQUE and trial.sharing >= 0.25 and trial.length >= 1.5


def _group_pays(trial: Trial) -> bool:
    label = trial.groups[-1]
    if trial.gains.group < _needed(label):
        return False
    # Equal prices mark equal goods, but the rest of a row tells much of its price, and little of an id.
    return not label.is_number or label.is_named or label.is_numbering or trial.explained(label) < MOST_EXPLAINED


def _lone_time_pays(trial: Trial) -> bool:
    clock = trial.clock
    assert clock
    if clock.is_age or trial.time_count < FEW_LEVELS / 2:
        return False
    if clock.is_dated:
        return trial.gains.common >= CLEAR_GAIN
    if not clock.is_named:
        # Row numbers follow whatever the table was once sorted by, and time moves most columns.
        is_axis = clock.is_regular and trial.uniqueness >= UNIQUE and len(trial.rows) >= FEWEST_ROWS_WITHOUT_A_HINT
        return is_axis and trial.gains.typical_common >= STRONG_GAIN
    # Numbers with a time's name are often durations, whose values crowd and tie.
    signs = clock.is_regular + (trial.uniqueness >= UNIQUE)
    return signs > 0 and trial.gains.common >= (CLEAR_GAIN if signs == 2 else STRONG_GAIN)


def _series_pay(trial: Trial, group_is_settled: bool) -> bool:
    """Whether the groups and the time pay together. The groups may have paid by themselves, or be declared."""
    clock, is_panel = trial.clock, _is_panel(trial)
    assert clock
    if trial.length < 1.5:
        return False
    if not clock.is_named:
        is_axis = (is_panel and trial.sharing >= 0.5) or (trial.uniqueness >= UNIQUE and trial.common_start >= 0.9)
        is_large = group_is_settled or len(trial.rows) >= FEWEST_ROWS_WITHOUT_A_HINT
        needed = FAIR_GAIN if group_is_settled else STRONG_GAIN
        return is_axis and is_large and trial.length >= 3 and trial.gains.serial >= needed
    if group_is_settled:
        # An evident time is taken with its groups, since `look_ahead` has to know which rows are the later ones.
        if is_panel or (clock.is_dated and trial.uniqueness >= UNIQUE):
            return True
        if clock.is_dated:
            return max(trial.gains.serial, trial.gains.common) >= CLEAR_GAIN
        has_few_ties = trial.uniqueness >= (UNIQUE if clock.is_age else NEARLY_UNIQUE)
        return trial.gains.serial >= (CLEAR_GAIN if has_few_ties else STRONG_GAIN)
    if is_panel:
        return trial.gains.serial >= CLEAR_GAIN or (clock.is_dated and trial.gains.common >= STRONG_GAIN)
    is_unit = all(label.stands_alone for label in trial.groups)
    return (is_unit or not clock.is_age) and trial.uniqueness >= NEARLY_UNIQUE and trial.gains.serial >= STRONG_GAIN


def _is_calendar(trial: Trial) -> bool:
    """Years as groups of months stand in for a time that the table has in no single column."""
    return any(label.is_calendar for label in trial.groups)


def _cost(trial: Trial) -> float:
    """What the trial leaves unexplained. Between near equals it prefers the plainer choice, with fewer gaps."""
    cost = trial.gains.left + sum(0.02 + 0.5 * axis.gap_share + 0.1 * (not axis.is_named) for axis in trial.axes)
    cost += sum(0.02 * label.is_number for label in trial.groups)
    if clock := trial.clock:
        cost += 0.3 * (1 - trial.uniqueness) - 0.1 * trial.sharing - 0.1 * clock.is_dated + 0.05 * clock.is_age
    return cost


def _doubt(clock: Clock) -> tuple[int, ...]:
    return not clock.is_dated, not clock.is_named, clock.gap_share > 0, not clock.is_regular, -clock.sizes.min()


def _identify(axes: tuple[Axis, ...], rows: Indices) -> bool:
    """Whether nearly no two of the rows agree in all these columns."""
    codes = joint_codes(*axes, rows=rows)
    return bool(codes.max() + 1 >= UNIQUE * (codes >= 0).sum())


class _Search:
    def __init__(self, survey: Survey, groups: tuple[Label, ...], clock: Clock | None) -> None:
        self._survey, self._groups, self._clock = survey, groups, clock
        labels = sorted(survey.labels, key=lambda own: (not own.stands_alone, not own.is_named, own.is_number))
        self._labels = labels[:MOST_LABELS]
        clocks = sorted((own for own in survey.clocks if own.is_named or own.levels >= 3), key=_doubt)
        self._clocks = [clock] if clock else clocks[:MOST_CLOCKS]

    def _best_series(self, groups: tuple[Label, ...], group_is_settled: bool) -> Trial | None:
        taken = {label.position for label in groups}
        trials = [
            Trial(self._survey, groups, clock)
            for clock in self._clocks
            if clock.position not in taken and (group_is_settled or self._could_be_series(groups, clock))
        ]
        return min((trial for trial in trials if _series_pay(trial, group_is_settled)), key=_cost, default=None)

    @staticmethod
    def _could_be_series(groups: tuple[Label, ...], clock: Clock) -> bool:
        """A quick look at the sizes: there must be room for each row, and few levels need a time that looks it."""
        room = np.prod([float(axis.levels) for axis in (*groups, clock)]) / clock.sizes.sum()
        is_unit = all(label.stands_alone for label in groups)
        return bool(room >= 0.6 and (is_unit or (clock.is_named and not clock.is_age) or room <= 4))

    def _with_single_groups(self) -> Iterator[Trial]:
        for label in self._labels:
            alone = Trial(self._survey, (label,), None) if label.stands_alone else None
            pays = alone is not None and _group_pays(alone)
            if series := self._best_series((label,), pays):
                yield series
            elif alone and pays:
                yield Trial(self._survey, (label,), self._clock) if self._clock else alone

    def _with_joint_groups(self) -> Iterator[Trial]:
        """These are the fewest columns that leave one row for each time, as a store and a product do."""
        for clock in [clock for clock in self._clocks if clock.is_named][:2]:
            labels = [label for label in self._labels if label.position != clock.position]
            busiest = np.argsort(-clock.sizes, kind="stable")
            probed = busiest[: 1 + clock.sizes[busiest].cumsum().searchsorted(PROBED_ROWS)]
            rows = np.flatnonzero(np.isin(clock.codes, probed))[: 4 * PROBED_ROWS]
            if _identify((clock,), rows):
                continue
            labels = [label for label in labels if not _identify((clock, label), rows)]
            for count in range(2, MOST_FOUND_GROUPS + 1):
                choices = [own for own in combinations(labels, count) if self._could_be_series(own, clock)]
                choices = [own for own in choices if _identify((clock, *own), rows)]
                trials = [Trial(self._survey, own, clock) for own in choices[:MOST_LABELS]]
                if trials := [trial for trial in trials if _is_panel(trial) and _series_pay(trial, False)]:
                    yield min(trials, key=_cost)
                    break

    def _with_inner_group(self, found: Trial) -> Trial:
        """Classes may be numbered anew in each school."""
        taken = {axis.position for axis in found.axes}
        labels = [label for label in self._labels if label.position not in taken and not label.is_calendar]
        trials = [
            Trial(self._survey, (*found.groups, label), found.clock)
            for label in labels
            if label.is_even and (label.is_named or label.is_numbering)
        ]
        largest = len(found.rows) / found.series_count / 1.5
        trials = [trial for trial in trials if 3 <= len(trial.rows) / trial.series_count <= largest]
        return min(filter(_group_pays, trials), key=_cost, default=found)

    def _outer_group(self, inner: Label) -> Label | None:
        """It must tell of one inner group from the others, so each of these gives one row."""
        firsts = np.unique(inner.codes, return_index=True)[1][-inner.levels :]
        trials = [
            Trial(self._survey, (label,), None, np.sort(firsts))
            for label in self._labels
            if label.stands_alone and 2 * label.levels <= inner.levels and is_nested(inner, label)
        ]
        best = min(filter(_group_pays, trials), key=_cost, default=None)
        return best.groups[0] if best else None

    def run(self) -> tuple[tuple[Label, ...], Clock | None]:
        if self._groups:
            series = self._best_series(self._groups, True)
            return self._groups, series.clock if series else None
        trials = list(self._with_single_groups())
        if not any(trial.clock and trial.uniqueness >= UNIQUE for trial in trials):
            trials += self._with_joint_groups()
        lone = [Trial(self._survey, (), clock) for clock in self._clocks if clock.is_named or clock.is_regular]
        trials += lone if self._clock else filter(_lone_time_pays, lone)
        plain = [trial for trial in trials if not _is_calendar(trial)]
        if any(_is_panel(trial) if trial.groups else trial.uniqueness >= UNIQUE for trial in plain):
            trials = plain
        if not trials:
            return (), None
        best = min(trials, key=_cost)
        if len(best.groups) == 1 and best.groups[0].stands_alone and (not best.clock or best.uniqueness < UNIQUE):
            best = self._with_inner_group(best)
        groups = best.groups
        while 0 < len(groups) < MOST_FOUND_GROUPS and (outer := self._outer_group(groups[0])):
            groups = (outer, *groups)
        return groups, best.clock


def find_structure(survey: Survey, groups: list[int], time: int | None, search: bool) -> tuple[list[Label], int | None]:
    """Adds to the given positions what is missing, groups or a time, and puts the outermost group first."""
    labels = tuple(label for label in survey.labels if label.position in groups)
    clock = next((clock for clock in survey.clocks if clock.position == time), None)
    if search and not (labels and clock):
        labels, clock = _Search(survey, labels, clock).run()
    return outermost_first(survey, labels), clock.position if clock else None
