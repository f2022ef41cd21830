"""Draws that pool validly: chained equations (van Buuren 2018) whose parameters were sampled at training time.

Training runs the chain over the table and keeps samples of every column's regression parameters. A request
then only has to redraw each row's gaps in turn, under one parameter set for each draw.
"""

import numpy as np

from imputo.methods.base import Budget
from imputo.numerics.arrays import Array, as_float64, beside, positions, to_host
from imputo.numerics.matrix import Run
from imputo.numerics.threads import ROWS_WORTH_THREADS, in_parallel
from imputo.stored import stored
from imputo.uncertainty.learners import Learner, classes_of, learner_for
from imputo.uncertainty.noise import RowNoise
from imputo.uncertainty.regressions import Regression
from imputo.uncertainty.terms import Basis, Design, TermTable, choose_terms

COLUMNS_FOR_ALL_ROWS = 30
SAMPLES = 48
WARM_UP_ROUNDS = 8
SWEEPS = 6


def sampler_rows(budget: Budget, columns: int) -> int:
    return round(budget.sampler_rows * min(1, COLUMNS_FOR_ALL_ROWS / columns) ** 0.5)


def _mixing(seed: int, draws: int) -> np.ndarray:
    """[draws, SAMPLES]: rotations of the stored samples, so that any number of draws get parameters of their own.

    A rotation of independent normal samples is again a set of independent normal samples.
    """
    normal = np.random.default_rng(seed).standard_normal((-(-draws // SAMPLES), SAMPLES, SAMPLES))
    rotations, triangles = np.linalg.qr(normal)
    rotations *= np.sign(triangles.diagonal(0, 1, 2))[:, None]  # which makes all rotations equally likely
    return rotations.reshape(-1, SAMPLES)[:draws] * (SAMPLES / (SAMPLES - 1)) ** 0.5


@stored("chained-sampler")
class ChainedSampler:
    bases: list[Basis]
    designs: list[Design]
    regressions: list[Regression]
    means: list[Array]
    deviations: list[Array]  # for each column [SAMPLES, parameters]

    def refine(self, tables: Array, gaps: Array, noise: RowNoise) -> None:
        """Redraw the gaps of `tables`, [draws, rows, columns], in place."""
        draws, count, width = tables.shape
        mixing, gaps = beside(_mixing(noise.seed, draws), tables), to_host(gaps)
        table = TermTable(self.bases, tables.reshape(-1, width))
        starts = positions(draws, tables)[:, None] * count
        parameters = {
            column: self.means[column] + mixing @ as_float64(self.deviations[column])
            for column in gaps.any(0).nonzero()[0].tolist()
        }
        several = gaps & (gaps.sum(1, keepdims=True) > 1)
        for sweep in range(1, SWEEPS + 1):
            for column, own in parameters.items():
                # A row's only gap is exact after one draw.
                if len(rows := beside((gaps if sweep == 1 else several)[:, column].nonzero()[0], tables)):
                    flat = (starts + rows).reshape(-1)
                    design = self.designs[column](table, flat).reshape(-1, draws, len(rows)).swapaxes(0, 1)
                    drawn = self.regressions[column].draw(design, own, noise.uniform(rows, draws, column, sweep))
                    tables[:, rows, column] = drawn
                    table.update(flat, column, drawn.reshape(-1))


def _rounds(rows: int, levels: list[int], work: float) -> int:
    """A small table affords a round for each sample. In a large one, a round gives several."""
    cost = sum(max(1, count - 1) for count in levels) * (rows + 500)
    return next((rounds for rounds in (48, 24, 12) if rounds * cost <= work), 6)


def fit_sampler(values: np.ndarray, levels: list[int], completed: np.ndarray, work: float, run: Run) -> ChainedSampler:
    """`completed` is `values` with a first draw in the gaps."""
    table, random = TermTable(list(map(Basis.fit, completed.T, levels)), completed), run.random()
    missing = [gaps.nonzero()[0] for gaps in np.isnan(values).T]

    def start(column: int) -> tuple[np.ndarray, Design, Learner]:
        seen = np.flatnonzero(~np.isnan(values[:, column]))
        choice = choose_terms(table, column, seen)
        classes, order = classes_of(values[seen, column], levels[column] > 0)
        seen = seen[order] if len(classes) else seen
        return seen, choice.design, learner_for(choice.design(table, seen), values[seen, column], classes, choice)

    spread = in_parallel if len(values) >= ROWS_WORTH_THREADS else map
    seen, designs, learners = map(list, zip(*spread(start, range(len(levels))), strict=True))
    rounds = _rounds(len(values), levels, work)
    samples: list[list[np.ndarray]] = [[] for _ in learners]
    randoms = random.spawn(len(learners))

    def sample(column: int) -> np.ndarray:
        return learners[column].sample(designs[column](table, seen[column]), SAMPLES // rounds, randoms[column])

    for done in range(WARM_UP_ROUNDS + rounds):
        for kept_so_far, parameters in zip(samples, list(spread(sample, range(len(levels)))), strict=True):
            kept_so_far.append(parameters)
        for column, rows in enumerate(missing):
            # The first rounds are still far from their modes, and would spoil the good start.
            if len(rows) and done >= WARM_UP_ROUNDS // 2:
                design, uniform = designs[column](table, rows)[None], random.uniform(1e-9, 1, (1, len(rows)))
                table.update(
                    rows, column, learners[column].regression().draw(design, samples[column][-1][:1], uniform)[0]
                )
        run.report((done + 1) / (WARM_UP_ROUNDS + rounds))
    kept = [np.concatenate(column[WARM_UP_ROUNDS:]) for column in samples]
    means = [column.mean(0) for column in kept]
    deviations = [(column - mean).astype(np.float32) for column, mean in zip(kept, means, strict=True)]
    return ChainedSampler(table.bases, designs, [learner.regression() for learner in learners], means, deviations)
