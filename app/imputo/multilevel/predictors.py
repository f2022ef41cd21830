"""The terms of a column's multilevel regression.

Beside the row's other columns it reads their means in each of the row's groups, so that an effect between groups may
differ from that within them (Mundlak 1978). It reads their values just before and after, which an effect with a delay
needs, and so does the predictor of a serially correlated outcome. The strongest group-level columns also have their
products with time, as a trial's treatment does.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.artefact.errors import require
from imputo.draws.terms import (
    FACTOR_LIMIT,
    MOST_STRAIGHT_TERMS,
    Choice,
    Design,
    TermTable,
    choose_terms,
    ridge_residuals,
)
from imputo.multilevel.calendar import TimeTerms
from imputo.multilevel.nesting import Groups, Nesting
from imputo.stored import stored

MOST_MEANS = 20
GROUPS_FOR_A_TERM = 4
MOST_SHRINKAGE = 3.0  # in rows
MOST_NEIGHBOURS = 5
ROWS_FOR_A_NEIGHBOUR = 40
NEIGHBOUR_LIMIT = 5.0  # in standard deviations
NEIGHBOUR_REACH = 3.0  # in usual steps
MOST_TRENDS = 4
MOST_COURSE_TERMS = 21
MOST_DRIFTS = 2
MOST_STORED_SLOPES = 10  # A draw takes the square of this in time.
SLOPE_CANDIDATES = 10
SERIES_FOR_SLOPES = 5
# In standard errors, for the first slope beside that of time and for the second. A needless one costs only time.
SLOPE_EVIDENCE = np.array([1.5, 3.0])


@dataclass(frozen=True)
class Panel:
    """Completed rows in their nesting, once for each draw."""

    table: TermTable  # Its rows are those of one draw after another's.
    nesting: Nesting
    time: TimeTerms | None

    def lines(self, terms: Indices) -> Floats:
        """[terms, draws, rows]"""
        rows = len(self.nesting)
        return self.table.terms[terms].reshape(len(terms), self.table.terms.shape[1] // rows, rows)

    def update(self, column: int, rows: Mask, values: Floats) -> None:
        """Takes those rows' new values from [draws, rows]."""
        self.table.update(np.flatnonzero(np.tile(rows, len(values))), column, values[:, rows].reshape(-1))


class Terms(NamedTuple):
    """Each is [terms, draws, rows]."""

    fixed: Floats
    slopes: Floats  # the covariates whose slopes differ between series


@stored("multilevel-means")
class Means:
    """A small group's mean is shrunk, as if it had some more rows at the population's mean of zero."""

    terms: Indices
    extra_rows: Floats

    def __call__(self, panel: Panel, groups: Groups) -> Floats:
        return groups.spread(groups.sums(panel.lines(self.terms)) / (groups.sizes + self.extra_rows[:, None, None]))


def _fit_means(panel: Panel, groups: Groups, terms: Indices) -> Means:
    """The shrinkage is the variance within the groups over that between them."""
    lines = panel.lines(terms)[:, 0]
    within = np.square(lines - groups.means(lines)).sum(1) / max(1, len(panel.nesting) - len(groups))
    return Means(terms, (within / (lines.var(1) - within).clip(min=1e-9)).clip(max=MOST_SHRINKAGE))


@stored("multilevel-neighbours")
class Neighbours:
    """How far the rows before and after depart from what the row itself suggests. That is zero past a series' end."""

    terms: Indices
    persistence: Floats  # the correlation from one row to the next, within a series
    scales: Floats

    def __call__(self, panel: Panel) -> Floats:
        lines = panel.lines(self.terms)
        lines = (lines - panel.nesting.series.means(lines)) / self.scales[:, None, None]
        expected, near = self.persistence[:, None, None] * lines, panel.nesting.lags[1:] <= NEIGHBOUR_REACH
        sides = np.zeros((2, *lines.shape))
        sides[0, ..., 1:] = near * (lines[..., :-1] - expected[..., 1:])
        sides[1, ..., :-1] = near * (lines[..., 1:] - expected[..., :-1])
        return np.concatenate(sides).clip(-NEIGHBOUR_LIMIT, NEIGHBOUR_LIMIT)


def _fit_neighbours(panel: Panel, terms: Indices) -> Neighbours:
    lines = panel.lines(terms)[:, 0]
    lines -= panel.nesting.series.means(lines)
    later = np.flatnonzero(panel.nesting.lags <= NEIGHBOUR_REACH)
    before, after = lines[:, later - 1], lines[:, later]
    persistence = 2 * (before * after).sum(1) / ((before**2 + after**2).sum(1) + 1e-12)
    squares = np.square(after - persistence[:, None] * before).sum(1)
    return Neighbours(terms, persistence, np.sqrt(squares / max(1, len(later))) + 1e-6)


@stored("multilevel-predictors")
class Predictors:
    level: int  # that of the groups which are its regression's rows, or -1
    design: Design
    means: list[Means]  # for each level
    neighbours: Neighbours
    trends: Indices  # the group-level terms that have a product with the trend
    courses: Indices  # and with the broken line
    drifts: Indices  # the other terms that have a product with the trend
    slopes: Indices  # the terms that have random slopes
    time_has_slopes: bool

    def _added(self, panel: Panel) -> tuple[list[Floats], list[Floats]]:
        """Gives the terms beside the design's: those with wide priors, and sets that shrink where they are needless."""
        wide = [means(panel, groups) for means, groups in zip(self.means, panel.nesting.levels, strict=True)]
        if self.level >= 0 or not (time := panel.time):
            return wide, []
        factor = time.trend.clip(-FACTOR_LIMIT, FACTOR_LIMIT)
        wide += [time.trend, factor * panel.lines(self.trends)]
        singles = np.concatenate([self.neighbours(panel), factor * panel.lines(self.drifts)])
        courses = [time.course * line for line in panel.lines(self.courses)]
        return wide, [time.course, *time.others, *courses, *singles[:, None]]

    def __call__(self, panel: Panel) -> Terms:
        slopes, (wide, shrunk) = panel.lines(self.slopes), self._added(panel)
        _, draws, rows = slopes.shape
        design = self.design(panel.table, np.arange(draws * rows)).reshape(-1, draws, rows)
        fixed = np.concatenate([design, *wide, *shrunk])
        if self.level >= 0:
            starts = panel.nesting.levels[self.level].starts
            return Terms(fixed[..., starts], slopes[..., starts])
        if panel.time and self.time_has_slopes:
            slopes = np.concatenate([panel.time.trend, slopes])
        return Terms(fixed, slopes)

    def prior(self, of_design: Choice, panel: Panel) -> Choice:
        """Extends the design's groups of prior variances to the added terms."""
        wide, shrunk = self._added(panel)
        straight = sum(map(len, wide))
        sizes = np.array([1] * straight + [len(terms) for terms in shrunk if len(terms)], int)
        added = np.arange(len(sizes))
        groups = np.append(of_design.groups, len(of_design.straight) + added.repeat(sizes))
        return Choice(self.design, groups, np.append(of_design.straight, added < straight))

    def check(self, depth: int) -> None:
        require(len(self.means) == depth, "its sampler does not fit its groups")
        positive = [self.neighbours.scales, *(1 + means.extra_rows for means in self.means)]
        require(all((own > 0).all() for own in positive), "its sampler has a scale that is not positive")
        require(len(self.slopes) <= MOST_STORED_SLOPES, "its sampler has too many random slopes")


def _standardised(lines: Floats) -> Floats:
    centred = lines - lines.mean(-1, keepdims=True)
    return centred / (np.sqrt(np.square(centred).sum(-1, keepdims=True)) + 1e-6)


def _by_merit(lines: Floats, targets: Floats, series: Groups) -> Indices:
    """Ranks the lines by their correlations with the targets, within the series and between them."""
    both = np.concatenate([targets, lines])
    means, merit = series.means(both), np.zeros(len(lines))
    for part in (_standardised(means), _standardised(both - means)):
        merit += np.square(part[len(targets) :] @ part[: len(targets)].T).max(1)
    return np.argsort(-merit, kind="stable")


def _differ_in_slope(lines: Floats, trend: Floats, target: Floats, series: Groups) -> Indices:
    """Picks lines by a score test (Lin 1997): a slope of a series' own makes its residuals follow the line together."""
    within = np.vstack([lines, trend, target])
    within -= series.means(within)
    products = within[: len(lines)] * ridge_residuals(within[:-1], within[-1], 1.0)[0]
    excess = np.square(series.sums(products)) - series.sums(np.square(products))
    evidence = excess.sum(1) / (np.sqrt(np.square(excess).sum(1)) + 1e-12)
    best = np.argsort(-evidence)[: len(SLOPE_EVIDENCE)]
    return best[evidence[best] > SLOPE_EVIDENCE[: len(best)]]


def _straight_choice(terms: Indices) -> Choice:
    terms = np.append(0, terms[:MOST_STRAIGHT_TERMS])
    design = Design(terms, np.zeros(0, int), np.zeros((2, 0), int))
    return Choice(design, np.arange(len(terms)), np.ones(len(terms), bool))


def choose_predictors(
    panel: Panel, column: int, observed: Mask, constant_in: list[int], unread: set[int], is_opening: bool
) -> tuple[Predictors, Choice]:
    """It reads no column of `unread`. An opening regression takes only straight lines and means of the others."""
    table, level, rows = panel.table, constant_in[column], np.flatnonzero(observed[:, column])
    seen, depth = panel.nesting.take(rows), len(panel.nesting.levels)
    others = [other for other in range(len(constant_in)) if other != column and other not in unread]
    terms = np.array([term for other in others for term in table.straight(other)], int)
    # The level at which each term stops changing, where that of the rows is the depth.
    fixed_at = np.array([constant_in[other] % (depth + 1) for other in others for _ in table.straight(other)], int)
    targets = table.terms[table.straight(column)].take(rows, 1)
    ranked = _by_merit(table.terms[terms].take(rows, 1), targets, seen.series)
    terms, fixed_at = terms[ranked], fixed_at[ranked]

    is_whole = level < 0 and not is_opening
    own = terms[fixed_at <= level % (depth + 1)]
    choice = choose_terms(table, column, observed, unread) if is_whole and others else _straight_choice(own)
    means = []
    for at, groups in enumerate(panel.nesting.levels):
        affordable = 0 if 0 <= level < at else min(MOST_MEANS, len(seen.levels[at]) // GROUPS_FOR_A_TERM)
        means.append(_fit_means(panel, groups, terms[fixed_at > at][:affordable]))
    changing, constant = terms[fixed_at == depth], terms[fixed_at < depth]
    has_time = level < 0 and panel.time is not None
    has_slopes = level < 0 and np.count_nonzero(seen.series.sizes > 1) >= SERIES_FOR_SLOPES
    neighbours = trends = courses = drifts = slopes = terms[:0]
    if has_time:
        trends = constant[: min(MOST_TRENDS, len(seen.series) // (2 * GROUPS_FOR_A_TERM))]
    if panel.time and is_whole:
        courses, drifts = trends[: MOST_COURSE_TERMS // max(1, len(panel.time.course))], changing[:MOST_DRIFTS]
        neighbours = changing[: min(MOST_NEIGHBOURS, len(rows) // ROWS_FOR_A_NEIGHBOUR)]
    if has_slopes and is_whole:
        candidates, trend = changing[:SLOPE_CANDIDATES], panel.time.trend[0, :, rows].T if panel.time else targets[:0]
        slopes = candidates[_differ_in_slope(table.terms[candidates].take(rows, 1), trend, targets[0], seen.series)]
        if table.bases[column].indicators:
            slopes = slopes[:1]  # A category's cells say too little for more.
    found = Predictors(
        level,
        choice.design,
        means,
        _fit_neighbours(panel, neighbours),
        trends,
        courses,
        drifts,
        slopes,
        bool(has_time and has_slopes),
    )
    return found, found.prior(choice, panel)
