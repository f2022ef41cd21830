"""Samples the parameters of a regression that chooses among few values. A design is [terms, rows].

Each call takes one Newton step towards the posterior's mode, and samples from the Laplace approximation there
(van Buuren 2018, section 3.6). The rows' other columns change little between calls, so the mode keeps up.
"""

import numpy as np

from imputo.array_types import Floats, Indices
from imputo.draws.horseshoe import HorseshoePrior
from imputo.draws.number_sampler import NumberSampler
from imputo.draws.regressions import Classes, Cumulative
from imputo.draws.terms import Choice
from imputo.numerics.cumulative import CumulativeFit
from imputo.numerics.laplace import STEP_LENGTHS, Laplace, softplus, times, weighted_gram


class CumulativeSampler:
    def __init__(self, values: Floats, ordered: Floats, is_count: bool, choice: Choice) -> None:
        """`ordered` has all the values, the lowest first. Only those that occur get a level."""
        self.values, self.is_count = ordered[np.isin(ordered, values)], is_count
        places = self.values.argsort()
        ranks: Indices = places[np.searchsorted(self.values, values, sorter=places)]
        self.fit = CumulativeFit(ranks, len(choice.groups))
        self.horseshoe = HorseshoePrior(choice, len(values), logistic=True)

    def step(self, design: Floats) -> list[Laplace]:
        return [self.fit.step(design, self.horseshoe.precisions())]

    def sample(self, design: Floats, count: int, random: np.random.Generator) -> Floats:
        [posterior] = self.step(design)
        samples = self.fit.mode + posterior.offsets(count, random)
        self.horseshoe.resample(samples[0, : len(design)], random)
        return samples

    def regression(self) -> Cumulative:
        upper = len(self.values) // 2
        if not self.is_count or len(self.values) < 3:
            return Cumulative(self.values, 0.0)
        # The spacing of the upper thresholds carries on.
        rise = self.fit.mode[-1] - self.fit.mode[-upper - 1]
        return Cumulative(self.values, float((self.values[-1] - self.values[-upper - 1]) / rise))


class ChainSampler:
    """The rows come in the order of their classes, so each step of the chain learns from a tail of them.

    The rows of no class come last, and `rest` learns from those.
    """

    def __init__(
        self, values: Floats, classes: Floats, choice: Choice, rest: NumberSampler | CumulativeSampler | None = None
    ) -> None:
        self.starts = [0, *np.cumsum([(values == value).sum() for value in classes]).tolist()]
        self.values, self.rest = np.append(classes, np.nan) if rest else classes, rest
        self.horseshoes = [
            HorseshoePrior(choice, len(values) - start, logistic=True) for start in self.starts[: len(self.values) - 1]
        ]
        self.modes = np.zeros((len(self.horseshoes), len(choice.groups)))

    def _step_of(self, rank: int, design: Floats) -> Laplace:
        terms, prior, old = design[:, self.starts[rank] :], self.horseshoes[rank].precisions(), self.modes[rank]
        chosen = np.arange(terms.shape[1]) < self.starts[rank + 1] - self.starts[rank]
        logits = times(old, terms)
        chance = 0.5 + 0.5 * np.tanh(0.5 * logits)  # This is the logistic function, at twice the speed.
        posterior = Laplace(weighted_gram(terms, (chance * (1 - chance)).clip(1e-6, 1)), prior)
        direction = posterior.solve(times(chosen - chance, terms.T) - prior * old)
        # A full step can overshoot where the classes separate, so take the best of a few lengths.
        tried = old + STEP_LENGTHS * direction
        against = logits + times(STEP_LENGTHS, times(direction, terms)[None])
        against[:, : np.count_nonzero(chosen)] *= -1
        misfits = softplus(against).sum(1, dtype=float)
        best = (misfits + np.square(tried) @ prior / 2).argmin()
        self.modes[rank], posterior.misfit = tried[best], misfits[best]
        return posterior

    def step(self, design: Floats) -> list[Laplace]:
        posteriors = [self._step_of(rank, design) for rank in range(len(self.modes))]
        if isinstance(self.rest, CumulativeSampler):
            posteriors += self.rest.step(design[:, self.starts[-1] :])
        return posteriors

    def sample(self, design: Floats, count: int, random: np.random.Generator) -> Floats:
        samples: list[Floats] = [np.zeros((count, 0))]  # A single class has no parameters.
        for rank, horseshoe in enumerate(self.horseshoes):
            offsets = self._step_of(rank, design).offsets(count, random)
            samples.append(self.modes[rank] + offsets)
            horseshoe.resample(samples[-1][0], random)
        if self.rest:
            samples.append(self.rest.sample(design[:, self.starts[-1] :], count, random))
        return np.concatenate(samples, 1)

    def regression(self) -> Classes:
        return Classes(self.values, self.rest.regression() if self.rest else None)
