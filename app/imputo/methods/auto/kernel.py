"""A member that fits one Gaussian process for each column (Rasmussen and Williams 2006, sections 2.2 and 4.2).

The kernel is s (1 + r) exp(-r) + x' L x', a Matern 3/2 plus a linear one, where r is the distance with a length scale
for each input. A category is regressed as indicators. The estimate is the posterior mean of the subset of regressors
(section 8.3.1): k(x, Z) inv(K_ZX W K_XZ + K_ZZ) K_ZX W y, with Z the first rows of X and W the noises' reciprocals. So
it learns from many rows, and a fill reads only a few. Where Z is all of X, that is the exact posterior mean.

The fitted member keeps those few training rows, so a model's file is as sensitive as its dataset.
"""

from functools import partial
from typing import Self

import numpy as np
import torch

from imputo.array_types import Floats, Indices
from imputo.methods.auto.efforts import Effort
from imputo.methods.auto.kernel_tuning import LEAST_NOISE, Hyperparameters, KernelBudget, cholesky, distances
from imputo.methods.contract import Batch
from imputo.methods.regressions import RegressionPlan, RegressionTask
from imputo.numerics.backend import Array, elements_at_once, library, to_device, to_host, to_tensor, uses_torch
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix
from imputo.numerics.twins import twin_of
from imputo.stored import stored

MOST_INPUTS = 32
INPUT_LIMIT = 6.0
LEAST_SQUARED_DISTANCE = 1e-9
JITTER = 1e-4  # Without it, rows that are copies would make K_ZZ singular.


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


def _matern(left: Array, right: Array) -> Array:
    apart = distances(left, right)
    decay = library(apart).exp(-apart)
    apart += 1
    apart *= decay
    return apart


def _solve(
    tuned: Hyperparameters, inputs: Floats, targets: Floats, difficulty: Floats, count: int, device: torch.device
) -> Floats:
    """Gives the coefficients of the first `count` rows, and then the slopes of the inputs."""
    lengths, linear, signal, noise = tuned.values()
    # In float32 the distances between like rows are mostly rounding, which the solution would blow up.
    scaled = to_device((inputs * lengths).astype(float), device)
    weights = (difficulty @ noise + LEAST_NOISE) ** -0.5
    size = count + inputs.shape[1]
    # One product gives both sides of the normal equations, which float32 could not solve.
    design = to_device(np.empty((len(inputs), size + targets.shape[1])), device)
    design[:, count:] = to_device(np.column_stack([inputs, targets]), device)
    band = max(1, elements_at_once(device) // (8 * count))
    for start in range(0, len(inputs), band):
        design[start : start + band, :count] = _matern(scaled[start : start + band], scaled[:count])
    prior = to_tensor(design[:count, :count] / signal)
    design *= to_device(weights[:, None], device)
    products = to_tensor(design.T @ design)
    products[:count, :count] += prior
    products.diagonal()[:size] += torch.as_tensor(np.append([JITTER / signal] * count, 1 / linear), device=device)
    factor = cholesky(products[:size, :size])
    return to_host(torch.cholesky_solve(products[:size, size:], factor))


def _tuned(
    task: RegressionTask, inputs: Floats, targets: Floats, difficulty: Floats, budget: KernelBudget, context: FitContext
) -> tuple[Indices, Hyperparameters]:
    """Chooses the features to read, and their hyperparameters. Those of a fold with enough rows will do."""
    if isinstance(task.previous, GaussianProcess) and task.previous.hyperparameters is not None:
        return task.previous.chosen, Hyperparameters.from_logs(task.previous.hyperparameters)
    directions = _main_directions(targets)
    allowed = np.delete(np.arange(task.encoding.starts[-1]), task.encoding.features(task.column))
    relevance = _relevance(inputs[:, allowed], directions)
    strongest = (-relevance).argsort()[:MOST_INPUTS]
    chosen, tuned = allowed[strongest], Hyperparameters(relevance[strongest])
    rows = slice(round(task.tuning_share * len(inputs)))
    tuned.tune(inputs[rows].take(chosen, 1), directions[rows], difficulty[rows], budget, context.random())
    return chosen, tuned


@stored("gaussian-process")
class GaussianProcess:
    chosen: Indices  # the features that it reads
    centre: Floats
    lengths: Floats  # their inverse length scales
    rows: Floats  # some training inputs, scaled by those
    coefficients: Floats
    slopes: Floats  # The linear kernel's part of the estimate is a plain linear function.
    offset: Floats
    hyperparameters: Floats | None = None  # Only the final fit reads them, from a fold's.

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
        chosen, tuned = _tuned(task, inputs, targets, difficulty, budget, context)
        inputs, lengths = inputs.take(chosen, 1), tuned.values()[0]
        count = min(budget.kept_rows, len(inputs))
        solved = _solve(tuned, inputs, targets, difficulty, count, context.device)
        kept = inputs[:count] * lengths
        return cls(chosen, centre[chosen], lengths, kept, solved[:count], solved[count:], offset, tuned.logs)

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
    fit = partial(GaussianProcess.fit, budget=effort.kernel)
    return [RegressionPlan("kernel", fit, effort.kernel.rows, effort.repeats)]
