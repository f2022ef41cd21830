"""Learns each input's length scale from the marginal likelihood (Rasmussen and Williams 2006, section 5.4)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from imputo.numerics.adam import Adam
from imputo.numerics.arrays import Array, as_type, beside, library, to_tensor


@dataclass(frozen=True)
class KernelBudget:
    rows: int
    tuning_rows: int
    tuning_steps: int


def distances(left: Array, right: Array) -> Array:
    xp = library(left)
    squared = left @ (-2 * right.T)
    squared += (right * right).sum(1)
    squared += (left * left).sum(1)[:, None]
    return xp.sqrt(xp.clip(squared, 0, 1600, out=squared), out=squared)  # further out lie slow denormal numbers


def factored(covariance: Array, noise: Array) -> Tensor:
    """Reads the lower triangle. Raises the noise until float32 can factor the matrix."""
    matrix = to_tensor(covariance)
    matrix.diagonal().add_(to_tensor(noise) + 1e-4)
    for attempt in range(8):
        # Transposed, it is laid out as LAPACK wants it.
        factor, failed = torch.linalg.cholesky_ex(matrix.mT, upper=True)
        if not failed:
            break
        matrix.diagonal().mul_(1 + 1e-5 * 10**attempt)
    return factor.mT


class Hyperparameters:
    """Logarithms of: each input's inverse length, each input's linear variance, the signal and two noises."""

    def __init__(self, inputs: Array, relevance: np.ndarray) -> None:
        self.width = width = len(relevance)
        lengths = np.log(relevance / relevance.sum()) / 2 - 0.5
        start = np.concatenate([lengths, 2 * lengths - 2, [0.0, -2.5, -2.5]])
        firmness = np.array([0.5] * width + [0.1] * width + [0.3, 0.1, 0.1])
        self.start, self.firmness = as_type(beside(np.array([start, firmness]), inputs), inputs.dtype)
        self.logs = self.start * 1

    def values(self) -> tuple[Array, Array, Array, Array]:
        values = library(self.logs).exp(self.logs)
        return values[: self.width], values[self.width : -3], values[-3], values[-2:]

    def gradient(self, inputs: Array, targets: Array, difficulty: Array) -> Array:
        """Of the negative log-posterior, by hand: autograd through a Cholesky factor costs several times more."""
        xp, (lengths, linear, _, noise) = library(inputs), self.values()
        scaled, noises = inputs * lengths, noise * difficulty
        apart = distances(scaled, scaled)
        decay = xp.exp(self.logs[-3] - apart)
        smooth = decay * (apart + 1)
        factor = factored(smooth + (inputs * linear) @ inputs.T, noises.sum(1))
        precision = beside(torch.cholesky_inverse(factor).mT, inputs)
        solved = precision @ targets
        slope = targets.shape[1] / 2 * precision - xp.einsum("io,jo->ij", solved / 2, solved)
        pull = slope * decay
        by_length = 2 * (scaled * (pull @ scaled - pull.sum(1)[:, None] * scaled)).sum(0)
        by_linear = linear * (inputs * (slope @ inputs)).sum(0)
        by_signal = slope.reshape(1, -1) @ smooth.reshape(-1)
        by_all = xp.concatenate([by_length, by_linear, by_signal, slope.diagonal() @ noises])
        return xp.where(xp.isfinite(by_all), by_all, 0) + self.firmness * (self.logs - self.start)

    def tune(
        self, inputs: Array, targets: Array, difficulty: Array, budget: KernelBudget, random: np.random.Generator
    ) -> None:
        optimiser = Adam(self.logs, momentum=0.7, memory=0.95)
        for step in range(budget.tuning_steps):
            rows = beside(random.permutation(len(inputs))[: budget.tuning_rows], inputs)
            rate = 7 / budget.tuning_steps * (1.05 - step / budget.tuning_steps)
            optimiser.step(self.gradient(inputs[rows], targets[rows], difficulty[rows]), rate)
