"""A member that fits one Gaussian process for each column (Rasmussen and Williams 2006, sections 2.2 and 4.2).

The kernel is s (1 + r) exp(-r) + x' L x', a Matern 3/2 plus a linear one, where r is the distance with a length scale
for each input. The estimate is the posterior mean, k(x, X) inv(K + noise) y. A category is regressed as indicators.

The fitted member keeps its training rows, so a model's file is as sensitive as its dataset.
"""

from functools import partial
from typing import Self

import numpy as np
import torch

from imputo.array_types import Floats, Indices
from imputo.methods.auto.efforts import Effort
from imputo.methods.auto.kernel_tuning import Hyperparameters, KernelBudget, cholesky, distances
from imputo.methods.contract import Batch
from imputo.methods.regressions import Regression, RegressionPlan, RegressionTask
from imputo.numerics.backend import elements_at_once, library, to_device, to_host, to_tensor, uses_torch
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix
from imputo.numerics.twins import twin_of
from imputo.stored import stored

MOST_INPUTS = 32
INPUT_LIMIT = 6.0
LEAST_SQUARED_DISTANCE = 1e-9


def _relevance(inputs: Floats, targets: Floats) -> Floats:
    """A ridge regression gives a first guess, which leaves every input a chance."""
    gram = inputs.T @ inputs + (0.03 * len(inputs) + 1) * np.eye(inputs.shape[1])
    strength = np.linalg.norm(np.linalg.solve(gram, inputs.T @ targets), axis=1)
    return strength + 0.3 * strength.mean() + 1e-6


def _main_directions(targets: Floats) -> Floats:
    """One likelihood serves all outputs, so a category's many indicators are tuned on their principal components."""
    if (width := targets.shape[1]) > 1:
        targets = targets @ np.linalg.eigh(targets.T @ targets)[1][:, -min(4, width - 1) :]
    return (targets / np.sqrt((targets * targets).mean() + 1e-24)).astype(np.float32)


def _solve(tuned: Hyperparameters, inputs: Floats, targets: Floats, difficulty: Floats, device: torch.device) -> Floats:
    lengths, linear, signal, noise = tuned.values()
    plain, scaled, weighted = (to_device(part, device) for part in (inputs, inputs * lengths, inputs * linear))
    covariance = to_device(torch.zeros(len(inputs), len(inputs), device=device), device)
    # Only the lower triangle is needed, and a band of it at a time stays in the cache.
    band = max(1, elements_at_once(device) // (8 * len(inputs)))
    for start in range(0, len(inputs), band):
        rows, left = slice(start, start + band), slice(start + band)
        apart = distances(scaled[rows], scaled[left])
        covariance[rows, left] = signal * (apart + 1) * library(apart).exp(-apart) + weighted[rows] @ plain[left].T
    factor = cholesky(to_tensor(covariance), difficulty @ noise)
    halfway = torch.linalg.solve_triangular(factor, torch.as_tensor(targets, device=device).float(), upper=False)
    return to_host(torch.linalg.solve_triangular(factor.mT, halfway, upper=True))


@stored("gaussian-process")
class GaussianProcess:
    chosen: Indices  # the features that it reads
    centre: Floats
    lengths: Floats  # their inverse length scales
    rows: Floats  # the training inputs, scaled by those
    coefficients: Floats
    slopes: Floats  # The linear kernel's part of the estimate is a plain linear function.
    offset: Floats

    @classmethod
    def fit(cls, task: RegressionTask, context: FitContext, budget: KernelBudget) -> Self:
        rows, targets = task.rows[: budget.rows], task.target[: budget.rows, None]
        own = task.encoding.features(task.column)
        if levels := task.encoding.levels[task.column]:
            targets = (targets == np.arange(levels)).astype(float)
        inputs = task.completed.features[rows]
        centre, offset = inputs.mean(0), targets.mean(0)
        inputs, targets = (inputs - centre).clip(-INPUT_LIMIT, INPUT_LIMIT).astype(np.float32), targets - offset
        # One noise is the same for all rows. The other follows the mixtures' doubt, so that noisy rows count less.
        doubt, difficulty = task.variances[rows, own].sum(1), np.ones((len(rows), 2), np.float32)
        difficulty[:, 1] = (doubt / doubt.mean()).clip(0.05, 20)
        allowed, directions = np.delete(np.arange(task.encoding.starts[-1]), own), _main_directions(targets)
        relevance = _relevance(inputs[:, allowed], directions)
        strongest = (-relevance).argsort()[:MOST_INPUTS]
        chosen, tuned = allowed[strongest], Hyperparameters(relevance[strongest])
        inputs = inputs.take(chosen, 1)
        tuned.tune(inputs, directions, difficulty, budget, context.random())
        solved = _solve(tuned, inputs, targets, difficulty, context.device)
        lengths, linear, signal, _ = tuned.values()
        slopes = linear[:, None] * (inputs.astype(float).T @ solved.astype(float))
        return cls(chosen, centre[chosen], lengths, inputs * lengths, solved * signal, slopes, offset)

    def extended_rows(self) -> Floats:
        """[inputs + 2, rows]: so extended that one product gives squared distances.

        The coefficients have large entries of both signs, so in float32 a row's fill would vary with its batch.
        """
        rows = self.rows.astype(float).T
        squares = np.square(rows).sum(0) + LEAST_SQUARED_DISTANCE
        return np.vstack([-2 * rows, np.ones_like(squares), squares])

    def predict(self, batch: Batch, rows: Indices) -> Floats:
        if not uses_torch(batch.device) and (twin := twin_of(self)):
            return twin.predict(batch, rows)
        inputs = (batch.completed.features[rows][:, self.chosen] - self.centre).clip(-INPUT_LIMIT, INPUT_LIMIT)
        scaled = inputs * self.lengths
        extended = to_device(np.column_stack([scaled, np.square(scaled).sum(1), np.ones(len(rows))]), batch.device)
        known = to_device(self.extended_rows(), batch.device)
        coefficients = to_device(self.coefficients.astype(float), batch.device)
        xp, found = library(extended), to_device(inputs @ self.slopes + self.offset, batch.device)
        step = max(1, elements_at_once(batch.device) // (16 * len(coefficients)))
        for start in range(0, len(rows), step):
            # These steps make -(1 + r) exp(-r) in place.
            similarity = extended[start : start + step] @ known
            xp.sqrt(similarity, out=similarity)
            similarity *= -1
            decay = xp.exp(similarity)
            similarity -= 1
            similarity *= decay
            found[start : start + step] -= similarity @ coefficients
        return to_host(found)


def plan(data: Matrix, effort: Effort) -> list[RegressionPlan]:
    def is_complete(fitted: Regression) -> bool:
        return isinstance(fitted, GaussianProcess) and len(fitted.rows) == effort.kernel.rows

    fit = partial(GaussianProcess.fit, budget=effort.kernel)
    return [RegressionPlan("kernel", fit, effort.kernel.rows, is_complete)]
