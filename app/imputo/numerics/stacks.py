"""Many small dense networks of one shape, which run side by side as batched products."""

from itertools import pairwise
from typing import Self

import torch
from torch import Tensor

from imputo.numerics.matrix import Run
from imputo.numerics.networks import Dense
from imputo.stored import stored


@stored("dense-stack")
class DenseStack(Dense):
    """Each weight and bias has the networks along its first axis."""

    @classmethod
    def of(cls, count: int, sizes: list[int], run: Run) -> Self:
        weights = [(2 * run.uniform(count, out, into) - 1) / max(into, 1) ** 0.5 for into, out in pairwise(sizes)]
        return cls(weights, [bias.repeat(count, 1) for bias in Dense.create(sizes, run).biases])

    def member(self, index: int, dtype: torch.dtype) -> Dense:
        return Dense(*([part[index].to(dtype) for part in parts] for parts in (self.weights, self.biases)))

    def together(self, inputs: Tensor) -> Tensor:
        """From [networks, rows, inputs] to [networks, rows, outputs]."""
        # Rows go last, so that a narrow layer still gives long runs of memory to vectorise.
        inputs = inputs.mT
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            inputs = torch.baddbmm(bias[..., None], weight, inputs.relu_() if layer else inputs)
        return inputs.mT
