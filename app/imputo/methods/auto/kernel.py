"""A member that fits one Gaussian process a column: a Matern 3/2 kernel plus a linear one.

Each input's length scale is learned from the marginal likelihood (Rasmussen and Williams 2006, section 5.4).
The fitted member keeps its training rows, so an artefact is as sensitive as its dataset.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from imputo.numerics.matrix import Run
from imputo.stored import stored

MOST_INPUTS = 32
INPUT_LIMIT = 6.0


@dataclass(frozen=True)
class KernelBudget:
    rows: int
    tuning_rows: int
    tuning_steps: int


def _distances(left: Tensor, right: Tensor) -> Tensor:
    squared = torch.addmm(right.square().sum(1), left, right.T, alpha=-2).add_(left.square().sum(1)[:, None])
    return squared.clamp_(min=0).sqrt_().clamp_(max=40)  # further out, the kernel would be a slow denormal


def _matern(left: Tensor, right: Tensor) -> Tensor:
    distances = _distances(left, right)
    return distances.neg().exp_().mul_(distances.add_(1))


def _cholesky(covariance: Tensor) -> Tensor:
    """Raises the noise until float32 can factor the matrix."""
    for attempt in range(8):
        factor, failed = torch.linalg.cholesky_ex(covariance)
        if not failed:
            break
        covariance.diagonal().mul_(1 + 1e-5 * 10**attempt)
    return factor


class _Hyperparameters:
    """Logarithms of: each input's inverse length, each input's linear variance, the signal and two noises."""

    def __init__(self, inputs: Tensor, relevance: Tensor) -> None:
        width = inputs.shape[1]
        lengths = (relevance / relevance.sum()).log() / 2 - 0.5
        self.start = torch.cat([lengths, 2 * lengths - 2, inputs.new_tensor([0.0, -2.5, -2.5])])
        self.logs, self.sizes = self.start.clone(), [width, width, 1, 2]

    def values(self) -> tuple[Tensor, ...]:
        return self.logs.exp().split(self.sizes)

    def gradient(self, inputs: Tensor, targets: Tensor, difficulty: Tensor) -> Tensor:
        """Of the negative log-posterior, by hand: autograd through a Cholesky factor costs several times more."""
        lengths, linear, signal, noise = self.values()
        scaled, noises = inputs * lengths, noise * difficulty
        distances = _distances(scaled, scaled)
        decay = distances.neg().exp_().mul_(signal)
        smooth = decay * (distances + 1)
        covariance = torch.addmm(smooth, inputs * linear, inputs.T)
        covariance.diagonal().add_(noises.sum(1) + 1e-4)
        precision = torch.cholesky_inverse(_cholesky(covariance))
        solved = precision @ targets
        slope = torch.addmm(precision, solved, solved.T, beta=targets.shape[1] / 2, alpha=-0.5)
        pull = slope * decay
        by_length = 2 * (scaled * (pull @ scaled - pull.sum(1)[:, None] * scaled)).sum(0)
        by_linear = linear * (inputs * (slope @ inputs)).sum(0)
        by_rest = torch.cat([(slope * smooth).sum()[None], slope.diagonal() @ noises])
        prior = torch.cat([lengths * 0 + 0.5, linear * 0 + 0.1, signal * 0 + 0.3, noise * 0 + 0.1])
        return torch.cat([by_length, by_linear, by_rest]) + prior * (self.logs - self.start)

    def tune(self, inputs: Tensor, targets: Tensor, difficulty: Tensor, budget: KernelBudget, run: Run) -> None:
        optimiser = torch.optim.Adam([self.logs], betas=(0.7, 0.95), fused=True)
        for step in range(budget.tuning_steps):
            rows = run.subset(len(inputs), budget.tuning_rows)
            self.logs.grad = self.gradient(inputs[rows], targets[rows], difficulty[rows]).nan_to_num()
            optimiser.param_groups[0]["lr"] = 7 / budget.tuning_steps * (1.05 - step / budget.tuning_steps)
            optimiser.step()


def _relevance(inputs: Tensor, targets: Tensor) -> Tensor:
    """A first guess from a ridge regression, which leaves every input a chance."""
    gram = (inputs.T @ inputs).double()
    gram.diagonal().add_(0.03 * len(inputs) + 1)
    strength = torch.linalg.solve(gram, (inputs.T @ targets).double()).norm(dim=1).float()
    return strength + 0.3 * strength.mean() + 1e-6


@stored("kernel-column")
class KernelColumn:
    chosen: Tensor
    centre: Tensor
    lengths: Tensor
    rows: Tensor
    coefficients: Tensor
    slopes: Tensor
    offset: Tensor

    @classmethod
    def fit(cls, inputs: Tensor, targets: Tensor, variance: Tensor, budget: KernelBudget, run: Run) -> Self:
        """`variance` is the mixtures' doubt about each target: noisier rows count for less."""
        rows = run.subset(len(inputs), budget.rows)
        centre, offset = inputs.mean(0), targets.mean(0)
        inputs, targets = (
            (inputs[rows] - centre).clamp(-INPUT_LIMIT, INPUT_LIMIT).float(),
            (targets[rows] - offset).float(),
        )
        # One likelihood serves all outputs, so a category's many indicators are tuned on their few main directions.
        summary = (
            targets
            @ torch.linalg.eigh((targets.T @ targets).double())[1][:, -min(4, max(1, len(offset) - 1)) :].float()
        )
        summary = summary / summary.square().mean().sqrt().clamp(min=1e-12)
        relative = (variance[rows] / variance.mean().clamp(min=1e-300)).clamp(0.05, 20).float()
        difficulty = torch.stack([torch.ones_like(relative), relative], 1)
        relevance = _relevance(inputs, summary)
        chosen = relevance.argsort(descending=True)[:MOST_INPUTS]
        inputs = inputs[:, chosen]
        hyperparameters = _Hyperparameters(inputs, relevance[chosen])
        hyperparameters.tune(inputs, summary, difficulty, budget, run)
        lengths, linear, signal, noise = hyperparameters.values()
        scaled = inputs * lengths
        covariance = _matern(scaled, scaled).addmm_(inputs * linear, inputs.T, beta=float(signal))
        covariance.diagonal().add_(difficulty @ noise + 1e-4)
        solved = torch.cholesky_solve(targets, _cholesky(covariance))
        slopes = linear[:, None] * (inputs.double().T @ solved.double())
        return cls(chosen, centre[chosen], lengths, scaled, solved * signal, slopes, offset)

    def predict(self, inputs: Tensor) -> Tensor:
        inputs = (inputs[:, self.chosen] - self.centre).clamp(-INPUT_LIMIT, INPUT_LIMIT)
        similarity = _matern(inputs * self.lengths, self.rows.double())
        return self.offset + similarity @ self.coefficients.double() + inputs @ self.slopes
