"""Learns what related rows are worth, beside the members, and gives the held-out cells of both together.

The members and the related rows' last round leave out the same units. Those rows still stand beside the others as
context, as a request's rows do, but teach nothing.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.calibration.folds import Grouping, plan_folds, within_quota
from imputo.calibration.holdout import HeldOut, Trials, fit_folds, joined, run_trials
from imputo.methods.auto.trees import trees_available
from imputo.methods.circular import in_the_plane
from imputo.methods.ensemble import Budget, Ensemble, Plan
from imputo.numerics.fit_context import FitContext
from imputo.numerics.layout import Layout
from imputo.numerics.matrix import Matrix, column_scales, frequencies, holding_first_cells, observed
from imputo.numerics.threads import in_parallel
from imputo.related.baselines import simple_fills
from imputo.related.categories import RelatedCategory, related_features
from imputo.related.constants import Constant, find_constants, with_copies
from imputo.related.departures import Smoother
from imputo.related.lessons import FEWEST_COPIES, Lessons, plan_lessons
from imputo.related.model import Context, Related, in_steps
from imputo.related.numbers import Completion, NumberEstimates, RelatedNumber
from imputo.related.panel import Panel
from imputo.related.regression import Correction, Ridge, Terms
from imputo.related.sampling import plan_units, sample_rows
from imputo.related.scores import Score, fit_scores, most_telling, scores_of

MOST_INPUTS = 10
COLUMNS_FOR_ALL_LESSONS = 10
LONE_CELLS = 45  # of each column, in rows that are cut off from their groups
PARTS = 6  # for choosing a ridge's penalty
MOST_CATEGORY_FEATURES = 60_000  # cells times levels


class Trained(NamedTuple):
    data: Matrix  # with the constants copied
    ensemble: Ensemble
    related: Related
    held_out: list[HeldOut]
    simple_fills: list[tuple[Floats, Floats]]  # of each column's held-out cells


def _usual_step(layout: Layout) -> tuple[float, float]:
    """Gives the first time too."""
    if layout.times is None or np.isnan(layout.times).all():
        return 0.0, 1.0
    steps = np.diff(layout.times[layout.order])[np.diff(layout.series[layout.order]) == 0]
    steps = steps[steps > 0]
    return float(np.nanmin(layout.times)), float(np.median(steps)) if len(steps) else 1.0


class _NumberLessons:
    """The terms of every hidden number, from which the last round is fitted once for each fold and once for all."""

    def __init__(
        self, scores: list[Score], data: Matrix, truth: Matrix, panel: Panel, parts: Indices, context: FitContext
    ) -> None:
        self.scores, self.panel, self.parts = scores, panel, parts
        seen, self.truth = (scores_of(scores, in_the_plane(own), panel) for own in (data, truth))
        work = list(zip(seen.T, self.truth.T, context.random().spawn(len(scores)), strict=True))
        self.smoothers = list(in_parallel(lambda own: Smoother.fit(own[0], panel, *own[1:]), work))
        telling = most_telling(seen, np.array([score.column for score in scores]), panel, MOST_INPUTS)
        variables, self.completion = data.schema.in_the_plane.variables, Completion(seen, self.smoothers, panel)
        self.inputs = {
            place: telling[place]
            for place, score in enumerate(scores)
            if score.level < 0 and variables[score.column].role not in ("time", "group")
            if place in self.completion.smoothed
        }
        self.ridges: dict[int, Ridge] = {}
        self.completion.improve(self.inputs, self._fit_ridge)
        self.terms = dict(zip(self.inputs, in_parallel(self._last_terms, list(self.inputs)), strict=True))

    def _hidden(self, score: int, terms: Terms) -> tuple[Indices, Terms]:
        rows = self.completion.smoothed[score].around.rows
        at = np.flatnonzero(~np.isnan(self.truth[rows, score]))
        return rows[at], terms.take(at)

    def _in_parts(self, score: int, rows: Indices, terms: Terms, usable: Mask) -> tuple[Terms, Floats, Indices]:
        at = np.flatnonzero(usable)
        return terms.take(at), self.truth[rows[at], score], self.parts[rows[at]]

    def _fit_ridge(self, score: int, terms: Terms) -> Ridge:
        rows, terms = self._hidden(score, terms)
        self.ridges[score] = Ridge.fit(*self._in_parts(score, rows, terms, np.ones(len(rows), bool)))[0]
        return self.ridges[score]

    def _last_terms(self, score: int) -> tuple[Indices, Terms]:
        return self._hidden(score, self.completion.terms(score, self.inputs[score]))

    def fit(self, learned: Mask, budget: Budget, seed: int) -> list[RelatedNumber]:
        rate = budget.lesson_learning_rate if budget.lesson_learning_rate and trees_available() else None

        def fit_one(score: int) -> RelatedNumber:
            rows, terms = self.terms[score]
            last = Correction.fit(*self._in_parts(score, rows, terms, learned[rows]), rate, seed)
            return RelatedNumber(score, self.inputs[score], self.ridges[score], last)

        return list(in_parallel(fit_one, list(self.inputs)))

    def estimates(self, numbers: list[RelatedNumber], tested: Mask) -> dict[int, NumberEstimates]:
        found = {}
        for number in numbers:
            (rows, terms), score = self.terms[number.score], self.scores[number.score]
            at = np.flatnonzero(tested[rows])
            found[score.column] = NumberEstimates.of(score, number.last, terms.take(at), rows[at], self.panel)
        return found


def _trials(lessons: Lessons, hidden: Mask, allowed: Mask, most: int, random: np.random.Generator) -> Trials:
    """Each copy of a row is a trial. Of the table's `allowed` cells, each column has at most so many tested."""
    tested, order = hidden & allowed[lessons.sources], random.permutation(len(hidden))
    tested[order] &= tested[order].cumsum(0) <= most
    return Trials(lessons.sources, hidden, tested, tested & lessons.typical[:, None], lessons.typical)


def _counted_once(cells: HeldOut, sources: Indices) -> HeldOut:
    """A cell is hidden in several copies. Calibration must know how many cells it really has."""
    order, light = (~cells.typical).argsort(kind="stable"), np.zeros(len(sources), bool)
    light[order[np.unique(sources[order], return_index=True)[1]]] = True
    return replace(cells, light=light, typical=cells.typical if cells.typical.any() else light)


def _with_category(
    context: Context, column: int, cells: HeldOut, truth: Floats, sources: Indices, random: np.random.Generator
) -> HeldOut:
    """Its models have so few coefficients that they are fitted to all lessons, the held-out ones among them."""
    codes, levels = context.data.values[:, column], context.data.schema.levels[column]
    prior, most = frequencies(observed(truth), levels), MOST_CATEGORY_FEATURES // levels
    rows = random.permutation(np.flatnonzero(np.isnan(codes) & ~np.isnan(truth)))[:most]
    repeats = len(rows) / len(np.unique(sources[rows]))
    category = RelatedCategory.fit(prior, related_features(codes, prior, context.panel, rows), truth[rows], repeats)
    some = cells.take(random.permutation(len(cells.truth))[:most])
    row_wise = some.estimates.mean(1)
    context.categories[column] = category.weighed(codes, context.panel, some.trial, row_wise, some.truth, cells.repeats)
    estimates, signals = context.joined_category(column, cells.trial, cells.estimates, cells.signals)
    return replace(cells, estimates=estimates, signals=signals)


def _with_numbers(context: Context, column: int, cells: HeldOut) -> HeldOut:
    estimates, signals = context.joined_numbers(column, cells.trial, cells.estimates[..., 0], cells.signals)
    circle = context.data.schema.circles.get(column)
    truth = circle.near(cells.truth, estimates[:, -1]) if circle else cells.truth
    return replace(cells, truth=truth, estimates=estimates[..., None], signals=signals)


def _copy_constants(data: Matrix, layout: Layout) -> tuple[Matrix, list[Constant], list[Score]]:
    panel, ordered = Panel.of(layout, np.zeros(len(layout), bool)), data.take(layout.order)
    constants = find_constants(ordered, panel)
    ordered = Matrix(with_copies(ordered.values, constants, panel), data.schema)
    return (
        ordered.take(layout.order.argsort()),
        constants,
        fit_scores(in_the_plane(ordered), panel, list(layout.cycles)),
    )


def train_related(plan: Plan, data: Matrix, layout: Layout, context: FitContext) -> Trained:
    budget, random, levels = plan.budget, context.random(), data.schema.levels
    origin, step = _usual_step(layout)
    layout, as_sent = in_steps(layout, origin, step), data
    data, constants, scores = _copy_constants(data, layout)
    lesson_rows = round(budget.lesson_rows * min(1, COLUMNS_FOR_ALL_LESSONS / len(levels)) ** 0.75)
    sample = sample_rows(data, layout, lesson_rows // FEWEST_COPIES, random)
    units, seen = plan_units(layout, random), np.zeros(data.values.shape, bool)
    seen[sample] = ~np.isnan(data.values[sample])
    grouping = Grouping(units, seen, seen)
    folds = plan_folds(grouping, budget, random)
    shuffled = [random.permutation(held) for held, _ in folds]
    lone = np.concatenate([held[holding_first_cells(seen[held], LONE_CELLS // len(folds))] for held in shuffled])
    lessons = plan_lessons(as_sent, layout, sample, lone, lesson_rows, random)

    truth = data.take(lessons.sources)
    sent = data.schema.hiding_partners(np.where(lessons.hidden, np.nan, as_sent.values[lessons.sources]))
    copies = Matrix(with_copies(sent, constants, lessons.panel), data.schema)
    hidden = np.isnan(copies.values) & ~np.isnan(truth.values)
    numbers = _NumberLessons(scores, copies, truth, lessons.panel, units[lessons.sources] % PARTS, context)
    scales = column_scales(data.values)[:, 1]
    taught = Context(copies, lessons.panel, np.arange(len(hidden)), {}, [None] * len(levels), scales)

    pieces: list[dict[int, HeldOut]] = []
    most = max(LONE_CELLS, 3 * budget.most_held_out_cells // (2 * len(levels) * len(folds)))

    def test(ensemble: Ensemble, held: Indices, learned: Indices) -> None:
        trials = _trials(lessons, hidden, within_quota(grouping, budget, held), most, random)
        fitted = numbers.fit(np.isin(lessons.sources, learned), budget, context.seed())
        own = replace(taught, numbers=numbers.estimates(fitted, trials.tested.sum(1) > 0))
        for piece in run_trials(ensemble, data, trials, units, 0, context.device):
            pieces.append({j: cells if levels[j] else _with_numbers(own, j, cells) for j, cells in piece.items()})

    ensemble, _ = fit_folds(plan, data, folds, test, context)
    held_out, simple = [], []
    for column, count in enumerate(levels):
        cells = joined([piece[column] for piece in pieces if column in piece])
        cells = _counted_once(cells, lessons.sources[cells.trial])
        if count:
            cells = _with_category(taught, column, cells, truth.values[:, column], lessons.sources, random)
        held_out.append(cells)
        simple.append(simple_fills(copies.values[:, column], count, lessons.panel, cells.trial))
    fitted = numbers.fit(np.ones(len(hidden), bool), budget, context.seed())
    related = Related(origin, step, scales, constants, scores, numbers.smoothers, fitted, taught.categories)
    return Trained(data, Ensemble([*ensemble.names, "related-rows"], ensemble.members), related, held_out, simple)
