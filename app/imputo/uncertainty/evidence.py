"""Samples that a model keeps from its training, so that its report can show how it did."""

import torch
from torch import Tensor

from imputo.stored import stored

SAMPLE_CELLS = 400


@stored("column-evidence")
class ColumnEvidence:
    """Each tensor has at most SAMPLE_CELLS entries. A category is its code. No two columns' entries share a row."""

    observed: Tensor
    imputed: Tensor  # fills of the training table's own gaps
    truth: Tensor  # of held-out cells, which the remaining tensors describe
    fill: Tensor
    certainty: Tensor
    right: Tensor
    interval: Tensor | None  # [cells, 2], at the level 0.9


@stored("evidence")
class Evidence:
    columns: list[ColumnEvidence]
    curves: dict[str, list[float]]  # what the method recorded during its last fit


def spread_evenly(count: int, like: Tensor) -> Tensor:
    return torch.linspace(0, count - 1, min(count, SAMPLE_CELLS), device=like.device).long()
