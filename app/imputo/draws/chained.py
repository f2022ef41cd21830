"""Draws that pool validly: chained equations (van Buuren 2018, section 4.5) whose parameters were sampled in training.

Training runs the chain over the table: it samples each column's parameters from p(theta_j | y_j observed, other
columns), and then its gaps from p(y_j | other columns, theta_j). It keeps those samples. A request then only has to
redraw each row's gaps in turn, under one set of parameters for each draw.
"""

import math

import numpy as np

from imputo.array_types import Floats, Mask
from imputo.draws.conditional_samplers import sampler_for
from imputo.draws.noise import RowNoise
from imputo.draws.regressions import Regression
from imputo.draws.screening import unread_columns
from imputo.draws.terms import Basis, Choice, Design, TermTable, choose_terms
from imputo.methods.ensemble import Budget
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix
from imputo.numerics.threads import ROWS_WORTH_THREADS, in_parallel
from imputo.numerics.twins import twin_of
from imputo.stored import stored

COLUMNS_FOR_ALL_ROWS = 30
SAMPLES = 48
WARM_UP_ROUNDS, SETTLING_ROUNDS = 8, 5
SWEEPS = 6
RANGES_TO_A_LIMIT = 4  # how far past the observed range any draw may lie, in lengths of that range


def sampler_rows(budget: Budget, columns: int) -> int:
    return round(budget.sampler_rows * min(1, COLUMNS_FOR_ALL_ROWS / columns) ** 0.5)


def _mixing(seed: int, draws: int, samples: int) -> Floats:
    """[draws, samples]: rotations of the stored samples, so that any number of draws get parameters of their own.

    A rotation of independent normal samples is again a set of independent normal samples.
    """
    normal = np.random.default_rng(seed).standard_normal((math.ceil(draws / samples), samples, samples))
    rotations, triangles = np.linalg.qr(normal)
    rotations *= np.sign(triangles.diagonal(0, 1, 2))[:, None]  # This makes all rotations equally likely.
    return rotations.reshape(-1, samples)[:draws] * (samples / (samples - 1)) ** 0.5


@stored("chained-sampler")
class ChainedSampler:
    bases: list[Basis]
    designs: list[Design]
    regressions: list[Regression]
    means: list[Floats]
    deviations: list[Floats]  # for each column [samples, parameters]
    limits: Floats | None = None  # [2, columns]

    def confine(self, tables: Floats, gaps: Mask) -> None:
        """A gap that follows an absurd cell keeps its wide first draw, which could swamp any analysis."""
        if self.limits is not None:
            np.copyto(tables, tables.clip(*self.limits), where=gaps)

    def refine(self, tables: Floats, gaps: Mask, noise: RowNoise, order: list[int]) -> None:
        """Redraws the gaps of `tables`, [draws, rows, columns], in place, and the columns in this order."""
        draws, count, width = tables.shape
        mixing = _mixing(noise.seed, draws, samples=len(self.deviations[0]))
        if twin := twin_of(self):
            twin.refine(tables, gaps, noise, order, mixing)
            return
        table, starts = TermTable(self.bases, tables.reshape(-1, width)), np.arange(draws)[:, None] * count
        columns = np.compress(gaps.sum(0)[order], order).tolist()
        parameters = {column: self.means[column] + mixing @ self.deviations[column] for column in columns}
        several = gaps & (gaps.sum(1, keepdims=True) > 1)
        for sweep in range(1, SWEEPS + 1):
            for column, own in parameters.items():
                # A row's only gap is exact after one draw.
                if len(rows := np.flatnonzero((gaps if sweep == 1 else several)[:, column])):
                    flat = (starts + rows).reshape(-1)
                    design = self.designs[column](table, flat).reshape(-1, draws, len(rows)).swapaxes(0, 1)
                    drawn = self.regressions[column].draw(design, own, noise.uniform(rows, draws, column, sweep))
                    tables[:, rows, column] = drawn
                    table.update(flat, column, drawn.reshape(-1))


def _rounds(rows: int, levels: list[int], work: float) -> int:
    """A small table affords a round for each sample. In a large one, a round gives several."""
    cost = sum(max(1, count - 1) for count in levels) * (rows + 500)
    for samples_in_round in (1, 2, 4):
        if SAMPLES // samples_in_round * cost <= work:
            return SAMPLES // samples_in_round
    return SAMPLES // 8


class _Learner:
    """One column's part of the chain."""

    def __init__(
        self, table: TermTable, data: Matrix, column: int, choice: Choice, in_gaps: Floats, random: np.random.Generator
    ) -> None:
        self.table, self.design, self.random = table, choice.design, random
        seen, variable = np.flatnonzero(~np.isnan(data.values[:, column])), data.schema.variables[column]
        values = data.values[seen, column]
        self.sampler, order = sampler_for(lambda at: self.design(table, seen[at]), values, in_gaps, variable, choice)
        self.seen, self.samples = seen[order], list[Floats]()

    def sample(self, count: int, rounds: int = 1) -> Regression:
        design = self.design(self.table, self.seen)
        self.samples += [self.sampler.sample(design, count, self.random) for _ in range(rounds)]
        return self.sampler.regression()


def fit_sampler(data: Matrix, completed: Floats, work: float, context: FitContext) -> ChainedSampler:
    """`completed` is the data with a first draw in the gaps."""
    values, schema, columns = np.asfortranarray(data.values), data.schema, range(len(data.schema.levels))
    for_each, completed = in_parallel if len(values) >= ROWS_WORTH_THREADS else map, np.asfortranarray(completed)
    bases = list(for_each(lambda column: Basis.fit(completed[:, column], schema.variables[column]), columns))
    table, random, observed = TermTable(bases, completed, np.float32), context.random(), ~np.isnan(values)
    missing = [np.flatnonzero(gaps) for gaps in (~observed & ~schema.anchored(~observed)).T]
    unread = unread_columns(table, [set(schema.computed_from(column)) for column in columns])
    rounds, randoms = _rounds(len(values), schema.levels, work), random.spawn(len(columns))

    def start(column: int) -> _Learner:
        choice, in_gaps = choose_terms(table, column, observed, unread[column]), completed[missing[column], column]
        return _Learner(table, Matrix(values, schema), column, choice, in_gaps, randoms[column])

    def sample(times: int) -> list[Regression]:
        return list(for_each(lambda learner: learner.sample(SAMPLES // rounds, times), learners))

    learners = list(for_each(start, columns))
    # The first rounds redraw no gaps. They are still far from their modes, and would spoil the good start.
    regressions = sample(times=SETTLING_ROUNDS)
    for done in range(SETTLING_ROUNDS, WARM_UP_ROUNDS + rounds):
        context.report(done / (WARM_UP_ROUNDS + rounds))
        for column in schema.drawing_order:
            if len(rows := missing[column]):
                design, uniform = learners[column].design(table, rows)[None], random.uniform(1e-9, 1, (1, len(rows)))
                parameters = learners[column].samples[-1][:1].astype(design.dtype)
                table.update(rows, column, regressions[column].draw(design, parameters, uniform)[0])
        regressions = sample(times=1)
    context.report(1)
    kept = [np.concatenate(learner.samples[WARM_UP_ROUNDS:]) for learner in learners]
    means = [samples.mean(0) for samples in kept]
    deviations = [(samples - mean).astype(np.float32) for samples, mean in zip(kept, means, strict=True)]
    low, high = np.nanmin(values, 0), np.nanmax(values, 0)
    limits = np.array([low - RANGES_TO_A_LIMIT * (high - low), high + RANGES_TO_A_LIMIT * (high - low)])
    return ChainedSampler(bases, [learner.design for learner in learners], regressions, means, deviations, limits)
