"""Draws for related rows: chained equations in which each column has a multilevel regression (van Buuren 2018, ch. 7).

Training runs the chain over the table and keeps samples of each regression's parameters. A request redraws each
column's gaps in turn, those of a group jointly, under one such sample for each draw.

First draws are independent from row to row, and columns that nearly decide each other would hold each other there for
good. So the numbers are first drawn afresh in one fixed order, each given only those before it. That opening pass is
already a draw from the joint distribution where gaps are monotone, as those of dropouts are.
"""

from dataclasses import replace
from itertools import count

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.artefact.errors import require
from imputo.draws.chained import SAMPLES
from imputo.draws.noise import RowNoise
from imputo.draws.terms import Basis, TermTable
from imputo.multilevel.calendar import Calendar
from imputo.multilevel.column_sampler import ColumnSampler, Form, form_of
from imputo.multilevel.covariance import Uniforms
from imputo.multilevel.nesting import Nesting
from imputo.multilevel.predictors import Panel, choose_predictors
from imputo.multilevel.regression_samplers import uniforms_of
from imputo.multilevel.regressions import ColumnModel, group_values
from imputo.numerics.fit_context import FitContext
from imputo.numerics.layout import Layout
from imputo.numerics.matrix import Matrix
from imputo.stored import stored

WARM_UP_ROUNDS = 4
FEWEST_ROUNDS = 4
ROUND_COST = 12  # for a row and a regression, in units of `work`
SWEEPS = 5
CALLS_IN_A_SWEEP = 4096  # for random numbers, by one column
ROWS_AT_ONCE = 20_000  # of all draws together


def _panel(tables: Floats, nesting: Nesting, bases: list[Basis], calendar: Calendar | None, clock: int | None) -> Panel:
    """A row without a time takes the trend at its drawn time, but has no neighbours."""
    table = TermTable(bases, tables.reshape(-1, len(bases)))
    if calendar is None:
        return Panel(table, replace(nesting, times=None), None)
    known = np.full(len(nesting), np.nan) if nesting.times is None else nesting.times
    times = np.tile(known, (len(tables), 1))
    if clock is not None:
        np.copyto(times, tables[..., clock], where=np.isnan(known))
    return Panel(table, replace(nesting, times=known / calendar.step), calendar.terms(nesting, times))


def _uniforms(states: Floats, seed: int, column: int, sweep: int) -> Uniforms:
    """`states` has a uniform number for each draw and row, which seeds all the others of that draw and row."""
    words, stages = (states * 2**53).astype(np.uint64), count(sweep * CALLS_IN_A_SWEEP)

    def uniforms(rows: Indices) -> Floats:
        own = words[:, rows]
        return RowNoise(seed, own.reshape(-1)).uniform(np.arange(own.size), 1, column, next(stages)).reshape(own.shape)

    return uniforms


def _share_constants(tables: Floats, gaps: Mask, nesting: Nesting, constant_in: list[int]) -> None:
    """Gives all gaps of a group-level column their group's value, or else the first draw of its first row."""
    for column, level in enumerate(constant_in):
        if level >= 0:
            groups, values = nesting.levels[level], tables[..., column]
            known = group_values(np.where(gaps[:, column], np.nan, values), nesting, level)
            shared = np.where(np.isnan(known), values[:, groups.starts], known)
            np.copyto(values, groups.spread(shared), where=gaps[:, column])


@stored("multilevel-sampler")
class MultilevelSampler:
    bases: list[Basis]
    constant_in: list[int]
    calendar: Calendar | None
    clock: int | None  # the column that holds the times, if one does
    opening: list[ColumnModel]
    columns: list[ColumnModel]  # The other columns, such as the time, keep their first draws.

    def refine(self, tables: Floats, gaps: Mask, noise: RowNoise, layout: Layout) -> None:
        """Redraws the gaps of `tables`, [draws, rows, columns], in place."""
        if not gaps.any():
            return
        # Rows with the same cells have the same state, and must still differ by their group and their place in it.
        states = noise.states + layout.keys.sum(1, dtype=np.uint64)
        nesting, order = Nesting.of(layout, states)
        states = states[order] + nesting.series.places().astype(np.uint64)
        outermost = nesting.levels[0] if nesting.levels else nesting.series
        needed = np.flatnonzero(outermost.means(gaps[order].mean(1)))
        nesting, order = nesting.take(needed), order[needed]
        by_draw = RowNoise(noise.seed, states).uniform(needed, len(tables), column=0, stage=1)
        samples = np.resize(np.random.default_rng(noise.seed).permutation(self._samples()), len(tables))
        step = max(1, ROWS_AT_ONCE // len(order))
        for start in range(0, len(tables), step):
            some = slice(start, start + step)
            completed = tables[some, order]
            self._sweep(completed, gaps[order], nesting, samples[some], by_draw[some], noise.seed)
            tables[some, order] = completed

    def _samples(self) -> int:
        return len(self.columns[0].regressions[0].coefficients) if self.columns else 1

    def _sweep(self, tables: Floats, gaps: Mask, nesting: Nesting, samples: Indices, states: Floats, seed: int) -> None:
        _share_constants(tables, gaps, nesting, self.constant_in)
        panel = _panel(tables, nesting, self.bases, self.calendar, self.clock)
        effects: list[dict[int, Floats]] = [{} for _ in self.bases]
        for sweep, models in enumerate([self.opening, *[self.columns] * SWEEPS]):
            for model in models:
                if (own := gaps[:, model.column]).any():
                    uniforms = _uniforms(states, seed, model.column, sweep)
                    values = np.where(own, np.nan, tables[..., model.column])
                    drawn = model.draw(panel, values, samples, uniforms, effects[model.column] if sweep else {})
                    tables[..., model.column] = drawn
                    panel.update(model.column, own, drawn)

    def check(self, levels: list[int], depth: int) -> None:
        """Raises a ValueError where a stranger's sampler does not fit the columns' levels or the groups' depth."""
        require(len(self.bases) == len(self.constant_in) == len(levels), "its sampler does not fit its schema")
        indicators = zip((basis.indicators for basis in self.bases), levels, strict=True)
        require(all(0 <= used <= there for used, there in indicators), "its sampler does not fit its schema")
        require(all(-1 <= level < depth for level in self.constant_in), "its sampler does not fit its groups")
        require(self.clock is None or 0 <= self.clock < len(levels), "its sampler does not fit its schema")
        if self.calendar:
            self.calendar.check()
        for models in (self.opening, self.columns):
            columns = {model.column for model in models} & set(range(len(levels)))
            require(len(columns) == len(models), "its sampler draws a column twice, or one that it lacks")
            for model in models:
                require(model.predictors.level == self.constant_in[model.column], "its sampler does not fit its groups")
                model.check(levels[model.column], depth, self._samples())


def _column_of(times: Floats, values: Floats) -> int | None:
    known = ~np.isnan(times)
    return next((column for column, own in enumerate(values[known].T) if (own == times[known]).all()), None)


def _rounds(rows: int, regressions: int, work: float) -> int:
    for rounds in (4 * FEWEST_ROUNDS, 2 * FEWEST_ROUNDS):
        if ROUND_COST * rounds * regressions * (rows + 500) <= work:
            return rounds
    return FEWEST_ROUNDS


def fit_multilevel_sampler(
    data: Matrix, completed: Floats, layout: Layout, constant_in: list[int], work: float, context: FitContext
) -> MultilevelSampler:
    """`completed` is the data with a first draw in the gaps.

    `constant_in` has, for each column, the outermost level within whose groups it is constant, or -1.
    """
    random, variables = context.random(), data.schema.variables
    nesting, order = Nesting.of(layout, np.arange(len(layout)))
    values, completed, calendar, clock = data.values[order], completed[order], None, None
    if nesting.times is not None and not np.isnan(nesting.times).all():
        calendar, clock = Calendar.fit(nesting, nesting.times, layout.cycles), _column_of(nesting.times, values)
    _share_constants(completed[None], np.isnan(values), nesting, constant_in)
    bases = list(map(Basis.fit, completed.T, variables))
    panel, observed = _panel(completed[None], nesting, bases, calendar, clock), ~np.isnan(values)
    # The layout speaks for the columns of the groups and the time, so they are neither read nor drawn.
    placing = {column for column, own in enumerate(variables) if own.role in ("group", "time") or column == clock}
    forms: dict[int, Form] = {}
    for column in np.argsort(-observed.sum(0), kind="stable").tolist():
        own = group_values(values[:, column], nesting, constant_in[column])
        form = form_of(own[~np.isnan(own)], variables[column])
        if form and column not in placing:
            forms[column] = form

    unread = {*data.schema.passive, *placing}
    redrawn = ~observed & ~data.schema.anchored(~observed)

    def start(column: int, later: list[int]) -> ColumnSampler:
        chosen = choose_predictors(panel, column, observed, constant_in, {*later, *unread}, bool(later))
        return ColumnSampler(panel, column, values[:, column], forms[column], chosen, random)

    def redraw(model: ColumnModel) -> None:
        if (own := redrawn[:, model.column]).any():
            drawn = model.draw(panel, values[None, :, model.column], np.zeros(1, int), uniforms_of(random), {})
            panel.update(model.column, own, drawn)

    numbers = [column for column, form in forms.items() if form.levels is None and constant_in[column] < 0]
    opening = []
    if len(numbers) > 1:
        for at, column in enumerate(numbers):
            sampler = start(column, numbers[at:])
            sampler.sample(0)
            redraw(sampler.sample(SAMPLES))
            opening.append(sampler.model())
    samplers = [start(column, []) for column in forms]
    rounds = _rounds(len(values), sum(len(sampler.samplers) for sampler in samplers), work)
    for done in range(WARM_UP_ROUNDS):
        for sampler in samplers:
            model = sampler.sample(0)
            # The first rounds are still far from their modes, and would spoil the good start.
            if done >= WARM_UP_ROUNDS // 2:
                redraw(model)
        context.report((done + 1) / (WARM_UP_ROUNDS + rounds))
    for done in range(rounds):
        for sampler in samplers:
            # A column without gaps is no link in the chain, and needs only a few rounds.
            if redrawn[:, sampler.column].any():
                redraw(sampler.sample(SAMPLES // rounds))
            elif done % (rounds // FEWEST_ROUNDS) == 0:
                sampler.sample(SAMPLES // FEWEST_ROUNDS)
        context.report((WARM_UP_ROUNDS + done + 1) / (WARM_UP_ROUNDS + rounds))
    return MultilevelSampler(bases, constant_in, calendar, clock, opening, [sampler.model() for sampler in samplers])
