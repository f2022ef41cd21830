"""Draws that pool validly: chained equations (van Buuren 2018) whose parameters were sampled at training time.

Training runs the chain over the table and keeps samples of every column's regression parameters. A request
then only has to redraw each row's gaps in turn, under one parameter set for each draw.
"""

import numpy as np
import torch
from scipy.stats import ortho_group
from torch import Tensor

from imputo.numerics.matrix import Matrix, Run
from imputo.stored import stored
from imputo.uncertainty.noise import RowNoise
from imputo.uncertainty.regressions import Regression, learner_for
from imputo.uncertainty.terms import Basis, Design, TermTable, choose_terms

MOST_ROWS = 30_000
SAMPLES = 48
WARM_UP_ROUNDS = 8
SWEEPS = 6


def _mixing(seed: int, draws: int, like: Tensor) -> Tensor:
    """[draws, SAMPLES]: rotations of the stored samples, so that any number of draws get parameters of their own.

    A rotation of independent normal samples is again a set of independent normal samples.
    """
    blocks = range(-(-draws // SAMPLES))
    rotations = [ortho_group.rvs(SAMPLES, random_state=np.random.default_rng([seed, block])) for block in blocks]
    return like.new_tensor(np.concatenate(rotations)[:draws]) * (SAMPLES / (SAMPLES - 1)) ** 0.5


@stored("chained-sampler")
class ChainedSampler:
    bases: list[Basis]
    designs: list[Design]
    regressions: list[Regression]
    means: list[Tensor]
    deviations: list[Tensor]  # for each column [SAMPLES, parameters]

    def refine(self, tables: Tensor, gaps: Tensor, noise: RowNoise) -> None:
        """Redraw the gaps of `tables`, [draws, rows, columns], in place."""
        draws, count, _ = tables.shape
        mixing = _mixing(noise.seed, draws, tables)
        table = TermTable(self.bases, tables.flatten(0, 1))
        starts = torch.arange(draws, device=tables.device)[:, None] * count
        parameters = [mean + mixing @ spread.double() for mean, spread in zip(self.means, self.deviations, strict=True)]
        several = gaps & (gaps.sum(1, keepdim=True) > 1)
        for sweep in range(1, SWEEPS + 1):
            # A row's only gap is exact after one draw.
            for column, at in enumerate((gaps if sweep == 1 else several).T):
                rows = at.nonzero()[:, 0]
                if len(rows):
                    flat = (starts + rows).flatten()
                    design = self.designs[column](table, flat).view(draws, len(rows), -1)
                    drawn = self.regressions[column].draw(
                        design, parameters[column], noise.uniform(rows, draws, column, sweep)
                    )
                    tables[:, rows, column] = drawn
                    table.update(flat, column, drawn.flatten())


def _rounds(data: Matrix) -> int:
    """A small table affords a round for each sample. In a large one, a round gives several."""
    regressions = sum(max(1, count - 1) for count in data.levels)
    cost = regressions * (len(data.values) + 500)
    return next((rounds for rounds in (48, 24, 12) if rounds * cost <= 2_000_000), 6)


def fit_sampler(data: Matrix, completed: Tensor, run: Run) -> ChainedSampler:
    """`completed` is the table with a first draw in its gaps."""
    bases = [Basis.fit(completed[:, column], count) for column, count in enumerate(data.levels)]
    table = TermTable(bases, completed)
    seen, missing = ([at.nonzero()[:, 0] for at in mask.T] for mask in (~data.values.isnan(), data.values.isnan()))
    designs, learners = [], []
    for column, rows in enumerate(seen):
        choice = choose_terms(table, data, column, rows)
        designs.append(choice.design)
        learners.append(
            learner_for(choice.design(table, rows), data.observed(column), data.levels[column] > 0, choice, run)
        )
    rounds = _rounds(data)
    samples: list[list[Tensor]] = [[] for _ in learners]
    for done in range(WARM_UP_ROUNDS + rounds):
        for column, (design, learner) in enumerate(zip(designs, learners, strict=True)):
            parameters = learner.sample(design(table, seen[column]), SAMPLES // rounds, run)
            samples[column].append(parameters)
            # The first rounds are still far from their modes, and would spoil the good start.
            if len(rows := missing[column]) and done >= WARM_UP_ROUNDS // 2:
                uniform = run.uniform(1, len(rows)).double().clamp(min=1e-9)
                table.update(
                    rows, column, learner.regression().draw(design(table, rows)[None], parameters[:1], uniform)[0]
                )
        run.report((done + 1) / (WARM_UP_ROUNDS + rounds))
    kept = [torch.cat(column[WARM_UP_ROUNDS:]) for column in samples]
    means = [column.mean(0) for column in kept]
    deviations = [(column - mean).float() for column, mean in zip(kept, means, strict=True)]
    return ChainedSampler(bases, designs, [learner.regression() for learner in learners], means, deviations)
