"""Dense networks as plain tensors, so that they are seeded locally and stored like everything else."""

from itertools import pairwise
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from imputo.numerics.matrix import Run
from imputo.stored import stored


@stored("dense")
class Dense:
    """Fully connected layers with ReLU between them."""

    weights: list[Tensor]
    biases: list[Tensor]

    @classmethod
    def create(cls, sizes: list[int], run: Run) -> Self:
        weights = [(2 * run.uniform(out, into) - 1) / max(into, 1) ** 0.5 for into, out in pairwise(sizes)]
        # A small positive bias keeps the units of a very narrow layer alive at the start.
        biases = [torch.full((out,), 0.1, device=run.device) for out in sizes[1:]]
        biases[-1].zero_()
        return cls(weights, biases)

    @property
    def parameters(self) -> list[Tensor]:
        return [*self.weights, *self.biases]

    def trainable(self, on: bool) -> Self:
        for parameter in self.parameters:
            parameter.requires_grad_(on)
        return self

    def __call__(self, inputs: Tensor, keep: list[Tensor] | None = None) -> Tensor:
        """Runs in the precision of `inputs`. `keep` holds a dropout multiplier for each hidden layer."""
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if layer:
                inputs = inputs.relu() * keep[layer - 1] if keep else inputs.relu()
            inputs = functional.linear(inputs, weight.to(inputs.dtype), bias.to(inputs.dtype))
        return inputs


def dropout(rate: float, run: Run, *shape: int) -> Tensor:
    return (run.uniform(*shape) >= rate) / (1 - rate)


def descend(optimiser: torch.optim.Optimizer, loss: Tensor, rate: float) -> None:
    optimiser.param_groups[0]["lr"] = rate
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def hide_at_random(rows: int, columns: int, run: Run) -> Tensor:
    """Which cells to hide in denoising: most rows lose a few, and some lose nearly all."""
    return run.uniform(rows, columns) < 0.1 + 0.8 * run.uniform(rows, 1) ** 3


def log_softmax_by_column(logits: Tensor, owners: Tensor, columns: int) -> Tensor:
    """A log-softmax over each column's own slots, for all columns at once."""
    logits = logits.clamp(-30, 30)
    totals = logits.new_zeros(len(logits), columns).index_add(1, owners, logits.exp())
    return logits - totals.log()[:, owners]
