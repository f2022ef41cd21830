"""A member that fits one Gaussian process a column: a Matern 3/2 kernel plus a linear one.

The fitted member keeps its training rows, so an artefact is as sensitive as its dataset.
"""

from functools import cached_property
from typing import Self

import numpy as np
import torch

from imputo.methods.auto.kernel_tuning import Hyperparameters, KernelBudget, distances, factored
from imputo.numerics.arrays import (
    Array,
    as_float32,
    as_float64,
    beside,
    elements_at_once,
    library,
    take,
    to_host,
    to_tensor,
    zeros,
)
from imputo.stored import stored

MOST_INPUTS = 32
INPUT_LIMIT = 6.0


def _relevance(inputs: Array, targets: Array) -> np.ndarray:
    """A first guess from a ridge regression, which leaves every input a chance."""
    gram = to_host(inputs.T @ inputs) + (0.03 * len(inputs) + 1) * np.eye(inputs.shape[1])
    strength = np.linalg.norm(np.linalg.solve(gram, to_host(inputs.T @ targets)), axis=1)
    return strength + 0.3 * strength.mean() + 1e-6


def _summary(targets: Array) -> Array:
    """One likelihood serves all outputs, so a category's many indicators are tuned on their few main directions."""
    xp, width = library(targets), targets.shape[1]
    if width > 1:
        targets = targets @ xp.linalg.eigh(targets.T @ targets)[1][:, -min(4, width - 1) :]
    return as_float32(targets / xp.sqrt((targets * targets).mean() + 1e-24))


def _solve(hyperparameters: Hyperparameters, inputs: Array, targets: Array, difficulty: Array) -> Array:
    lengths, linear, signal, noise = hyperparameters.values()
    scaled, weighted, covariance = inputs * lengths, inputs * linear, zeros(inputs, len(inputs), len(inputs))
    # Only the lower triangle is needed, and a band of it at a time stays in the cache.
    band = max(1, elements_at_once(inputs) // (8 * len(inputs)))
    for start in range(0, len(inputs), band):
        rows, left = slice(start, start + band), slice(start + band)
        apart = distances(scaled[rows], scaled[left])
        covariance[rows, left] = signal * (apart + 1) * library(inputs).exp(-apart) + weighted[rows] @ inputs[left].T
    factor = factored(covariance, difficulty @ noise)
    halfway = torch.linalg.solve_triangular(factor, to_tensor(as_float32(targets)), upper=False)
    return beside(torch.linalg.solve_triangular(factor.mT, halfway, upper=True), inputs)


@stored("kernel-column")
class KernelColumn:
    chosen: Array
    centre: Array
    lengths: Array
    rows: Array
    coefficients: Array
    slopes: Array
    offset: Array

    @classmethod
    def fit(
        cls,
        inputs: Array,
        allowed: np.ndarray,
        targets: Array,
        variance: Array,
        budget: KernelBudget,
        random: np.random.Generator,
    ) -> Self:
        """Reads only the `allowed` inputs. `variance` is the mixtures' doubt, so that noisy rows count less."""
        centre, offset = inputs.mean(0), targets.mean(0)
        inputs, targets = as_float32((inputs - centre).clip(-INPUT_LIMIT, INPUT_LIMIT)), targets - offset
        summary, difficulty = _summary(targets), zeros(inputs, len(inputs), 2) + 1
        difficulty[:, 1] = (variance / variance.mean()).clip(0.05, 20)
        relevance = _relevance(inputs[:, beside(allowed, inputs)], summary)
        strongest = (-relevance).argsort()[:MOST_INPUTS]
        chosen = beside(allowed[strongest], inputs)
        inputs = take(inputs, chosen, 1)
        hyperparameters = Hyperparameters(inputs, relevance[strongest])
        hyperparameters.tune(inputs, summary, difficulty, budget, random)
        solved = _solve(hyperparameters, inputs, targets, difficulty)
        lengths, linear, signal, _ = hyperparameters.values()
        slopes = linear[:, None] * (as_float64(inputs).T @ as_float64(solved))
        return cls(chosen, centre[chosen], lengths, inputs * lengths, solved * signal, slopes, offset)

    @cached_property
    def _in_float64(self) -> tuple[Array, Array]:
        """The rows, so extended that one product gives squared distances; and the coefficients.

        They have large entries of both signs, and in float32 a row's fill would vary with its batch.
        """
        xp, rows = library(self.rows), as_float64(self.rows).T
        squares = xp.square(rows).sum(0)[None]
        return xp.concatenate([-2 * rows, xp.ones_like(squares), squares + 1e-9]), as_float64(self.coefficients)

    def predict(self, inputs: Array) -> Array:
        xp, (rows, coefficients) = library(inputs), self._in_float64
        inputs = (inputs[:, self.chosen] - self.centre).clip(-INPUT_LIMIT, INPUT_LIMIT)
        extended = zeros(inputs, len(inputs), len(rows))
        extended[:, :-2] = scaled = inputs * self.lengths
        extended[:, -2], extended[:, -1] = (scaled * scaled).sum(1), 1
        found = inputs @ self.slopes + self.offset
        step = max(1, elements_at_once(inputs) // (16 * len(coefficients)))
        for start in range(0, len(inputs), step):
            similarity = extended[start : start + step] @ rows
            xp.sqrt(similarity, out=similarity)
            similarity *= -1
            decay = xp.exp(similarity)
            similarity -= 1
            similarity *= decay
            found[start : start + step] -= similarity @ coefficients
        return found
