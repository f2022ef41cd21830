"""The distribution of a row's gaps given its observed cells, under many Gaussians at once.

With the precision matrix at hand, only the block of the missing slots has to be inverted. Rows are sorted by the size
of that block and cut into batches that fit the cache. Every row ends in a spare slot of precision zero, which pads
the smaller blocks of a batch.
"""

from dataclasses import dataclass

import numpy as np

from imputo.numerics.arrays import (
    Array,
    as_float64,
    as_type,
    beside,
    elements_at_once,
    library,
    positions,
    take,
    to_host,
)

LARGEST_SWEPT_BLOCK = 56


@dataclass(frozen=True)
class GappedRows:
    rows: Array  # where they stand in the table; those with the most gaps come first
    filled: Array  # [spaces, slots, rows], with zero in the gaps
    seen: Array  # [slots, rows]
    seen_count: Array
    slots: Array  # [gaps + 1, rows]: the missing ones, and then the spare one
    counts: np.ndarray  # of each row's gaps

    @property
    def in_a_row(self) -> Array:
        """[gaps + 1, rows]: where those slots lie in a flattened [slots, rows]."""
        return self.slots * len(self.counts) + positions(len(self.counts), self.slots)

    @property
    def in_a_square(self) -> Array:
        """[gaps + 1, gaps + 1, rows]: where each row's block lies in a flattened [slots, slots]."""
        return self.slots[:, None] * len(self.seen) + self.slots


def in_batches(encoded: Array, components: int) -> list[GappedRows]:
    """`encoded` is [spaces, slots, rows], with NaN in the gaps and in the spare slot."""
    xp, width = library(encoded), encoded.shape[1]
    seen = to_host(encoded[0] == encoded[0])
    counts = width - 1 - seen.sum(0)
    order = (-counts).argsort(kind="stable")
    batches, start = [], 0
    while start < len(order):
        size = int(counts[order[start]]) + 1
        affordable = max(1, elements_at_once(encoded) // (components * (size * size + 2 * width)))
        # Much smaller blocks get a batch of their own, unless that would be so small that padding them costs less.
        alike = np.count_nonzero(counts > 0.7 * size - 2) - start
        at = order[start : start + min(affordable, max(alike, affordable // 8))]
        start += len(at)
        known = seen.take(at, 1)
        slots = np.where(known, width - 1, np.arange(width)[:, None])
        slots.sort(0)
        rows, known = beside(at, encoded), beside(known, encoded)
        weights = as_type(known, encoded.dtype)
        filled = xp.where(known, take(encoded, rows, 2), 0.0)
        batches.append(GappedRows(rows, filled, weights, weights.sum(0), beside(slots[:size], encoded), counts[at]))
    return batches


@dataclass(frozen=True)
class Conditional:
    deviations: Array  # [components, slots, rows]: of the observed slots from the mean, and zero in the gaps
    swept: Array  # [gaps + 1, gaps + 1, rows, components]
    log_determinant: Array  # [rows, components]: what the gaps add to that of the whole covariance

    @property
    def distance(self) -> Array:
        """[rows, components]: the squared Mahalanobis distance of the observed slots."""
        return self.swept[-1, -1].clip(min=0)

    @property
    def shortfall(self) -> Array:
        """[gaps, rows, components]: how far below the mean each gap is expected."""
        return self.swept[-1, :-1]


def _sweep(blocks: Array, counts: np.ndarray) -> Array:
    """Gauss-Jordan steps on all blocks at once, which is many times faster than LAPACK on tiny ones.

    Turns [[A, b], [b', c]] into [[-inv(A), inv(A) b], [..., c - b' inv(A) b]] in place, and gives log det A.
    """
    xp = library(blocks)
    log_determinant = xp.zeros_like(blocks[0, 0])
    for index in range(len(blocks) - 1):
        reached = np.count_nonzero(counts > index)
        part = blocks[:, :, :reached]
        pivot = part[index, index].clip(min=1e-6)
        scaled = part[index] / pivot
        part -= part[index][:, None] * scaled
        part[index] = scaled
        part[:, index] = scaled
        part[index, index] = -1 / pivot
        log_determinant[:reached] += xp.log(pivot)
    return log_determinant


def _factor(blocks: Array, counts: np.ndarray) -> Array:
    """What `_sweep` does, for large blocks."""
    xp, size = library(blocks), len(blocks) - 1
    whole = as_float64(xp.moveaxis(blocks, (0, 1), (2, 3)))
    padding = beside(np.eye(size) * (np.arange(size) >= counts[:, None])[:, None, None], blocks)
    block, border = whole[..., :-1, :-1] + padding, whole[..., :-1, -1:]
    inverse = xp.linalg.inv(block)
    solved = inverse @ border
    corner = whole[..., -1, -1] - (solved * border).sum((-2, -1))
    blocks[:-1, :-1] = xp.moveaxis(padding - inverse, (2, 3), (0, 1))
    blocks[-1, :-1] = blocks[:-1, -1] = xp.moveaxis(solved[..., 0], 2, 0)
    blocks[-1, -1] = corner
    return as_type(xp.linalg.slogdet(block)[1], blocks.dtype)


def condition(rows: GappedRows, spaces: Array, means: Array, precisions: Array, entries: Array) -> Conditional:
    """`spaces` says which encoding each component reads. `entries` is `precisions` as [slots * slots, components]."""
    deviations = rows.filled[spaces]
    deviations -= means[:, :, None]
    deviations *= rows.seen
    pull = precisions @ deviations
    blocks = entries[rows.in_a_square]
    blocks[-1] = blocks[:, -1] = pull.reshape(len(pull), -1).T[rows.in_a_row]
    blocks[-1, -1] = library(pull).einsum("ksr,ksr->kr", pull, deviations).T
    invert = _sweep if len(blocks) - 1 <= LARGEST_SWEPT_BLOCK else _factor
    return Conditional(deviations, blocks, invert(blocks, rows.counts))
