"""The distribution of a row's gaps given its observed cells, under many Gaussians at once.

With the precision matrix at hand, only the block of the missing slots has to be inverted. Rows are grouped by
the size of that block, and rows with the same pattern share one inversion.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

LARGEST_SWEPT_BLOCK = 20


@dataclass(frozen=True)
class GapGroup:
    rows: Tensor
    patterns: Tensor  # [patterns, gaps]: the missing slots
    pattern_of_row: Tensor

    @property
    def slots(self) -> Tensor:
        return self.patterns[self.pattern_of_row]


class GappedRows:
    def __init__(self, encoded: Tensor) -> None:
        gaps = encoded.isnan()
        self.filled = encoded.nan_to_num()
        self.seen = (~gaps).to(encoded.dtype)
        self.seen_count = self.seen.sum(1)
        self.groups = []
        counts = gaps.sum(1)
        for count in counts[counts > 0].unique().tolist():
            rows = (counts == count).nonzero()[:, 0]
            slots = gaps[rows].nonzero()[:, 1].view(-1, count)
            self.groups.append(GapGroup(rows, *slots.unique(dim=0, return_inverse=True)))


@dataclass(frozen=True)
class Conditional:
    deviations: Tensor  # [components, rows, slots]: from the mean, with the expected value in the gaps
    distance: Tensor  # [components, rows]: squared Mahalanobis distance of the observed slots
    log_determinant: Tensor  # [components, rows]: of the observed slots' covariance
    covariances: list[Tensor]  # for each group [gaps, gaps, patterns, components]


def _invert(blocks: Tensor) -> tuple[Tensor, Tensor]:
    """Inverses and log-determinants of positive definite blocks, given as [size, size, ...]."""
    size = len(blocks)
    if size > LARGEST_SWEPT_BLOCK:
        factor = torch.linalg.cholesky(blocks.permute(2, 3, 0, 1).double())
        log_determinant = 2 * factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)
        return torch.cholesky_inverse(factor).permute(2, 3, 0, 1).to(blocks.dtype), log_determinant.to(blocks.dtype)
    # The sweep operator, vectorised over the batch, is many times faster than LAPACK on tiny blocks.
    log_determinant = blocks.new_zeros(blocks.shape[2:])
    for index in range(size):
        line = blocks[index].clone()
        pivot = line[index].clamp(min=1e-6)
        scaled = line / pivot
        blocks.addcmul_(line[:, None], scaled[None], value=-1)
        blocks[index] = blocks[:, index] = scaled
        blocks[index, index] = -1 / pivot
        log_determinant += pivot.log()
    return blocks.neg_(), log_determinant


def block_positions(patterns: Tensor, width: int) -> Tensor:
    """[gaps, gaps, patterns]: where each pattern's block lies in a flattened square matrix."""
    return patterns.T[:, None] * width + patterns.T[None]


def condition(rows: GappedRows, means: Tensor, precisions: Tensor, log_determinants: Tensor) -> Conditional:
    deviations = (rows.filled - means[:, None]).mul_(rows.seen)
    pull = deviations @ precisions
    log_determinant = log_determinants[:, None].repeat(1, len(rows.filled))
    entries = precisions.flatten(1).T.contiguous()
    covariances = []
    for group in rows.groups:
        covariance, block_determinant = _invert(entries[block_positions(group.patterns, means.shape[1])])
        at = (slice(None), group.rows[None], group.slots.T)
        shift = (covariance.index_select(2, group.pattern_of_row) * pull[at].permute(1, 2, 0).contiguous()).sum(1)
        deviations[at] = -shift.permute(2, 0, 1)
        log_determinant[:, group.rows] += block_determinant[group.pattern_of_row].T
        covariances.append(covariance)
    # Taken from the completed row, the distance has none of the cancellation that subtracting the block's share has.
    distance = (deviations @ precisions).mul_(deviations).sum(-1).clamp(min=0)
    return Conditional(deviations, distance, log_determinant, covariances)
