"""Tries one choice of groups and time on a sample of whole groups."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.numerics.layout import Layout
from imputo.structure.finding.gains import (
    Unexplained,
    are_copies,
    completed,
    determines,
    group_means,
    is_constant_within,
    residuals_of,
    smooth_basis,
)
from imputo.structure.finding.survey import FEW_LEVELS, Axis, Clock, Label, Measure, Survey, numbered
from imputo.structure.sampling import sample_related_rows

MOST_TRIED_ROWS = 3000
FEWEST_ROWS = 20
MOST_TARGETS = 16
ROWS_FOR_A_TERM, GROUPS_FOR_A_TERM = 8, 5
LEFT_OF_A_KNOWN_COLUMN = 0.1  # of its variance, for one that a trial takes as a key or finds constant
LEAST_EXPLAINED = 0.005  # of a column's variance
MOST_PIECES = 8  # of the line that takes up a smooth effect


def joint_codes(*axes: Axis, rows: Indices | slice = slice(None)) -> Indices:
    """Numbers the combinations of the columns' values, with -1 where any has a gap."""
    codes = axes[0].codes[rows]
    for axis in axes[1:]:
        own = axis.codes[rows]
        codes = numbered(codes * axis.levels + own, (codes >= 0) & (own >= 0))
    return codes


@dataclass
class Gains:
    """Each is the largest among the columns that vary within a group, or three times their mean if that is more."""

    group: float = 0.0  # of the innermost group's mates
    common: float = 0.0  # of all rows at the adjacent times, and in the same season
    typical_common: float = 0.0  # the same, but the median among the columns
    serial: float = 0.0  # of the neighbours in the row's own series, beyond the other two
    left: float = 0.0  # the mean logarithm of the variance that remains, by which trials are compared


class _Context(NamedTuple):
    """The other columns of some rows."""

    values: Floats  # one for each column
    measures: list[Measure]
    design: Floats
    owners: Indices  # for each term of the design, its column

    @classmethod
    def of(cls, measures: list[Measure], rows: Indices) -> "_Context":
        features = np.column_stack([np.empty((len(rows), 0)), *(measure.features[rows] for measure in measures)])
        owners = np.repeat(np.arange(len(measures)), [measure.features.shape[1] for measure in measures])
        firsts = owners.searchsorted(np.arange(len(measures)))
        # A small table can bear few terms, and each column's first comes before a category's further levels.
        terms = np.argsort(np.arange(len(owners)) - firsts[owners], kind="stable")[: len(rows) // ROWS_FOR_A_TERM]
        return cls(features[:, firsts], measures, features[:, terms], owners[terms])


def _summary(gains: Floats) -> float:
    return float(max(gains.max(), 3 * gains.mean()))


class Trial:
    def __init__(self, survey: Survey, groups: tuple[Label, ...], clock: Clock | None, among: Indices | None = None):
        self._survey, self.groups, self.clock = survey, groups, clock
        self.axes: tuple[Axis, ...] = (*groups, clock) if clock else groups
        known = np.all([axis.codes >= 0 for axis in self.axes], axis=0)
        rows = np.flatnonzero(known) if among is None else among[known[among]]
        series = joint_codes(*groups, rows=rows) if groups else np.zeros(len(rows), np.intp)
        layout = Layout(series[:, None].astype(np.uint64) + 1, clock.codes[rows] * 1.0 if clock else None)
        kept = sample_related_rows(layout, MOST_TRIED_ROWS, survey.seed)
        self.rows, self.series = rows[kept], np.unique(series[kept], return_inverse=True)[1]
        self.times = np.unique(clock.codes[self.rows], return_inverse=True)[1] if clock else np.zeros_like(self.rows)
        self.series_count, self.time_count = self.series.max(initial=0) + 1, self.times.max(initial=0) + 1

    @cached_property
    def _pair_count(self) -> int:
        return len(np.unique(self.series * self.time_count + self.times))

    # These four describe the whole table. The survey's sample thins each series, for which they make up.

    @property
    def uniqueness(self) -> float:
        """It is 1 where no series has two rows at one time."""
        return max(0, 1 - (1 - self._pair_count / max(1, len(self.rows))) / self._survey.sampled)

    @property
    def length(self) -> float:
        """The mean number of times in a series."""
        return float(1 + (self._pair_count / self.series_count - 1) / self._survey.sampled)

    @property
    def sharing(self) -> float:
        """It is 1 where all series have all times, and 0 where no two have one in common."""
        others = (self._pair_count / self.time_count - 1) / max(1, self.series_count - 1)
        return float(min(1, others / self._survey.sampled))

    @property
    def common_start(self) -> float:
        """The share of the series that have the first time."""
        return float(len(np.unique(self.series[self.times == 0])) / self.series_count / self._survey.sampled)

    def _smooth_terms(self) -> list[Floats]:
        """They take up what a measured number would explain, which therefore cannot pass for structure."""
        most = max(1, min(MOST_PIECES, len(self.rows) // 50))
        doubtful = [label for label in self.groups if label.is_number]
        terms = [smooth_basis(label.codes[self.rows] * 1.0, min(most, 1 + label.levels // 5)) for label in doubtful]
        if clock := self.clock:
            # Along an evident axis of time, a trend that bends is itself what the neighbours are good for.
            is_evident = clock.is_dated or (clock.is_named and clock.is_regular and not clock.is_age)
            is_one_series = not self.groups and self.uniqueness == 1
            terms.append(smooth_basis(self.times * 1.0, 1 if is_evident and is_one_series else most))
        return terms

    def _lookup_terms(self, constants: Floats) -> list[Floats]:
        """What the key determines is known, also in its gaps. Its effects, bent or not, are none of the group's."""
        known = np.nan_to_num(group_means(self.series, constants))
        pieces = min(MOST_PIECES, self.series_count // (GROUPS_FOR_A_TERM * max(1, known.shape[1])))
        return [known, *(smooth_basis(own, pieces) for own in known.T if pieces > 1 and len(np.unique(own)) > pieces)]

    @cached_property
    def _context(self) -> _Context:
        own = {axis.position for axis in self.axes}
        return _Context.of([measure for measure in self._survey.measures if measure.position not in own], self.rows)

    @cached_property
    def _varies(self) -> Mask:
        values = self._context.values
        return ~is_constant_within(self.series, values) if self.groups else np.ones(values.shape[1], bool)

    def explained(self, label: Label) -> float:
        """The share of the variance of the label's ranks that its rows' own measurements explain."""
        ranks = label.codes[self.rows, None] - label.codes[self.rows].mean()
        # Ids follow other ids, and whatever is constant in their groups.
        ids = {own.position for own in self._survey.labels if own.stands_alone}
        are_ids = np.array([own.is_serial or own.position in ids for own in self._context.measures], bool)
        design = self._context.design[:, (self._varies & ~are_ids)[self._context.owners]]
        return float(1 - residuals_of(ranks, design, np.zeros((1, design.shape[1]), bool)).var() / ranks.var())

    @cached_property
    def gains(self) -> Gains:
        if len(self.rows) < FEWEST_ROWS:
            return Gains()
        (values, measures, design, owners), varies = self._context, self._varies
        if not len(chosen := np.flatnonzero(varies)[:MOST_TARGETS]):
            return Gains()
        given = np.column_stack([*self._lookup_terms(design[:, ~varies[owners]]), *self._smooth_terms()])
        targets, design, owners = values[:, chosen], design[:, varies[owners]], owners[varies[owners]]
        excluded = np.pad((owners == chosen[:, None]) | are_copies(targets, design), [(0, 0), (0, given.shape[1])])
        unexplained = Unexplained(residuals_of(targets, np.hstack([completed(design, given), given]), excluded))
        group, common, serial = self._steps(unexplained)
        for index in np.flatnonzero(group):
            if determines(measures[chosen[index]].codes[self.rows], self.series):
                group[index] = 0
        # One time tells of another, and of what is looked up by the time, without any rows belonging together.
        are_temporal = np.array([measures[at].is_temporal for at in chosen])
        counts = ~are_temporal | are_temporal.all()
        counts &= ~is_constant_within(self.times, targets)
        common, serial = (common[counts], serial[counts]) if counts.any() else (np.zeros(1), np.zeros(1))
        varying = varies.sum() / len(self._survey.measures)
        left = varying * np.log(unexplained.variances).mean() + (1 - varying) * np.log(LEFT_OF_A_KNOWN_COLUMN)
        return Gains(_summary(group), _summary(common), float(np.median(common)), _summary(serial), float(left))

    def _steps(self, unexplained: Unexplained) -> tuple[Floats, Floats, Floats]:
        nothing: Floats = np.zeros(len(unexplained.variances))
        group = common = serial = nothing
        everything = np.zeros_like(self.series)
        for depth, label in enumerate(self.groups, 1):
            if label.is_number and label.levels > FEW_LEVELS:
                # Rows with nearly the same measurement are as alike as those with the very same. Ids differ.
                unexplained.explain(unexplained.neighbours(everything, label.codes[self.rows] * 1.0))
            if depth > 1 and label.levels <= FEW_LEVELS:
                unexplained.explain(unexplained.mates(label.codes[self.rows]))
            before = unexplained.variances
            group = unexplained.explain(unexplained.mates(joint_codes(*self.groups[:depth], rows=self.rows)))
            # Where a formula nearly settles a column, the little that a straight line misses also follows the group.
            group[before - unexplained.variances < LEAST_EXPLAINED] = 0
        if self.clock:
            times = self.times * 1.0
            seasons = [unexplained.mates(phases[self.rows]) for phases in self.clock.phases]
            common = unexplained.explain(unexplained.neighbours(everything, times), *seasons)
            unexplained.explain(unexplained.mates(self.times))
            if self.groups:
                serial = unexplained.explain(unexplained.neighbours(self.series, times))
        return group, common, serial
