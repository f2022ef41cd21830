"""Learns a Gaussian process's hyperparameters from its marginal likelihood (Rasmussen and Williams 2006, section 5.4).

With K the covariance and a = inv(K) y, the negative log-likelihood changes by tr((inv(K) - a a') dK) / 2. The logs of
the hyperparameters have normal priors around their start.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from imputo.array_types import Floats
from imputo.numerics.adam import Adam
from imputo.numerics.backend import Array, as_array, library, to_host

LEAST_NOISE = 1e-4


@dataclass(frozen=True)
class KernelBudget:
    rows: int  # to learn from
    kept_rows: int  # those among them that a fill reads
    tuning_rows: int
    tuning_steps: int


def distances(left: Array, right: Array) -> Array:
    xp = library(left)
    squared = left @ (-2 * right.T)
    squared += (right * right).sum(1)
    squared += (left * left).sum(1)[:, None]
    return xp.sqrt(xp.clip(squared, 0, 1600, out=squared), out=squared)  # Further out lie slow denormal numbers.


def cholesky(covariance: Tensor) -> Tensor:
    """Raises the diagonal until rounding no longer keeps the matrix from being factored."""
    for attempt in range(8):
        factor, failed = torch.linalg.cholesky_ex(covariance)
        if not failed:
            break
        covariance.diagonal().mul_(1 + 100 * torch.finfo(covariance.dtype).eps * 10**attempt)
    return factor


class Hyperparameters:
    """The logs of each input's inverse length, each input's linear variance, the signal's variance and two noises."""

    def __init__(self, relevance: Floats, precision: type[np.floating] = np.float32) -> None:
        self.width = len(relevance)
        lengths = np.log(relevance / relevance.sum()) / 2 - 0.5
        self.start = np.concatenate([lengths, 2 * lengths - 2, [0.0, -2.5, -2.5]]).astype(precision)
        self.prior_precision = np.array([0.5] * self.width + [0.1] * self.width + [0.3, 0.1, 0.1], precision)
        self.logs = self.start.copy()

    @classmethod
    def from_logs(cls, logs: Floats) -> Self:
        tuned = cls(np.ones((len(logs) - 3) // 2))
        tuned.logs = logs
        return tuned

    def values(self) -> tuple[Floats, Floats, float, Floats]:
        values = np.exp(self.logs)
        return values[: self.width], values[self.width : -3], float(values[-3]), values[-2:]

    def gradient(self, inputs: Floats, targets: Floats, difficulty: Floats) -> Floats:
        """It is worked out by hand, since autograd through a Cholesky factor costs several times more."""
        lengths, linear, _, noise = self.values()
        scaled, noises = inputs * lengths, noise * difficulty
        apart = to_host(distances(as_array(scaled), as_array(scaled)))
        decay = np.exp(self.logs[-3] - apart)
        smooth = decay * (apart + 1)
        covariance = smooth + (inputs * linear) @ inputs.T
        covariance.flat[:: len(inputs) + 1] += noises.sum(1) + LEAST_NOISE
        precision = to_host(torch.cholesky_inverse(cholesky(torch.from_numpy(covariance))).mT)
        solved = precision @ targets
        slope = targets.shape[1] / 2 * precision - np.einsum("io,jo->ij", solved / 2, solved)
        pull = slope * decay
        by_length = 2 * (scaled * (pull @ scaled - pull.sum(1)[:, None] * scaled)).sum(0)
        by_linear = linear * (inputs * (slope @ inputs)).sum(0)
        by_signal = slope.reshape(1, -1) @ smooth.reshape(-1)
        by_all = np.concatenate([by_length, by_linear, by_signal, slope.diagonal() @ noises])
        return np.where(np.isfinite(by_all), by_all, 0) + self.prior_precision * (self.logs - self.start)

    def tune(
        self, inputs: Floats, targets: Floats, difficulty: Floats, budget: KernelBudget, random: np.random.Generator
    ) -> None:
        optimiser = Adam(self.logs, beta1=0.7, beta2=0.95)
        for step in range(budget.tuning_steps):
            rows = random.permutation(len(inputs))[: budget.tuning_rows]
            learning_rate = 7 / budget.tuning_steps * (1.05 - step / budget.tuning_steps)
            optimiser.step(self.gradient(inputs[rows], targets[rows], difficulty[rows]), learning_rate)
