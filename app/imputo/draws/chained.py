"""Draws that pool validly: chained equations (van Buuren 2018, section 4.5) whose parameters were sampled in training.

Training runs the chain over the table: it samples each column's parameters from p(theta_j | y_j observed, other
columns), and then its gaps from p(y_j | other columns, theta_j). It keeps those samples. A request then only has to
redraw each row's gaps in turn, under one set of parameters for each draw.
"""

import math

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.draws.conditional_samplers import ConditionalSampler, sampler_for
from imputo.draws.noise import RowNoise
from imputo.draws.regressions import Regression
from imputo.draws.terms import Basis, Design, TermTable, choose_terms
from imputo.methods.ensemble import Budget
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix
from imputo.numerics.threads import ROWS_WORTH_THREADS, in_parallel
from imputo.stored import stored

COLUMNS_FOR_ALL_ROWS = 30
SAMPLES = 48
WARM_UP_ROUNDS = 8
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


def fit_sampler(data: Matrix, completed: Floats, work: float, context: FitContext) -> ChainedSampler:
    """`completed` is the data with a first draw in the gaps."""
    values, levels, columns = data.values, data.schema.levels, range(len(data.schema.levels))
    variables = data.schema.variables
    table, random = TermTable(list(map(Basis.fit, completed.T, variables)), completed), context.random()
    observed = ~np.isnan(values)
    missing = [np.flatnonzero(gaps) for gaps in (~observed & ~data.schema.anchored(~observed)).T]

    def start(column: int) -> tuple[Indices, Design, ConditionalSampler]:
        seen = np.flatnonzero(observed[:, column])
        choice = choose_terms(table, column, observed, data.schema.computed_from(column))
        design, in_gaps = choice.design(table, seen), completed[missing[column], column]
        sampler, order = sampler_for(design, values[seen, column], in_gaps, variables[column], choice)
        return seen[order], choice.design, sampler

    for_each = in_parallel if len(values) >= ROWS_WORTH_THREADS else map
    seen, designs, samplers = zip(*for_each(start, columns), strict=True)
    rounds, randoms, by_round = _rounds(len(values), levels, work), random.spawn(len(levels)), []

    def sample(column: int) -> Floats:
        return samplers[column].sample(designs[column](table, seen[column]), SAMPLES // rounds, randoms[column])

    for done in range(WARM_UP_ROUNDS + rounds):
        by_round.append(list(for_each(sample, columns)))
        for column in data.schema.drawing_order:
            rows = missing[column]
            # The first rounds are still far from their modes, and would spoil the good start.
            if len(rows) and done >= WARM_UP_ROUNDS // 2:
                design, uniform = designs[column](table, rows)[None], random.uniform(1e-9, 1, (1, len(rows)))
                [drawn] = samplers[column].regression().draw(design, by_round[-1][column][:1], uniform)
                table.update(rows, column, drawn)
        context.report((done + 1) / (WARM_UP_ROUNDS + rounds))
    kept = [np.concatenate(samples) for samples in zip(*by_round[WARM_UP_ROUNDS:], strict=True)]
    means = [samples.mean(0) for samples in kept]
    deviations = [(samples - mean).astype(np.float32) for samples, mean in zip(kept, means, strict=True)]
    low, high = np.nanmin(values, 0), np.nanmax(values, 0)
    limits = np.array([low - RANGES_TO_A_LIMIT * (high - low), high + RANGES_TO_A_LIMIT * (high - low)])
    regressions = [sampler.regression() for sampler in samplers]
    return ChainedSampler(table.bases, list(designs), regressions, means, deviations, limits)
