"""Non-negative weights for a method's members, chosen for each column on held-out cells."""

from typing import Self

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from imputo.numerics.matrix import one_hot
from imputo.stored import stored
from imputo.uncertainty.context import GAP_SHARE
from imputo.uncertainty.holdout import HeldOut

CELLS_BORROWED = 100  # how many cells the other columns' experience counts for
CROSS_FITS = 4


def _error_products(cells: HeldOut, chosen: Tensor) -> Tensor:
    """[members, members]: mean products of the members' errors, relative to the even blend's squared error."""
    members, truth = cells.members[chosen], cells.truth[chosen]
    width = members.shape[2]
    errors = members - (one_hot(truth, width) if width > 1 else truth[:, None])[:, None]
    if not len(errors):
        return errors.new_zeros(members.shape[1], members.shape[1])
    # A few wild cells would otherwise choose the weights alone.
    size = errors.square().sum(2).mean(1).sqrt().clamp(min=1e-150)
    errors = errors * (size.quantile(0.99) / size).clamp(max=1)[:, None, None]
    products = torch.einsum("imk,ink->mn", errors, errors)
    return products / products.mean().clamp(min=1e-300)


def _least_squares_weights(products: Tensor) -> Tensor:
    """The weights w >= 0 that add up to one and minimise w' products w."""
    matrix = products.cpu().numpy()
    factor = np.linalg.cholesky(matrix + (1e-3 * matrix.diagonal().min() + 1e-9) * np.eye(len(matrix)))
    weights, _ = nnls(factor.T, np.linalg.solve(factor, np.ones(len(matrix))))
    return products.new_tensor(weights / weights.sum())


def _weights(held_out: list[HeldOut], chosen: list[Tensor]) -> list[Tensor]:
    products = [_error_products(cells, at) for cells, at in zip(held_out, chosen, strict=True)]
    own = [_least_squares_weights(matrix) for matrix in products]
    is_category = [cells.members.shape[2] > 1 for cells in held_out]
    weights = []
    for column, at in enumerate(chosen):
        alike = torch.stack([w for w, kind in zip(own, is_category, strict=True) if kind == is_category[column]])
        usual = (alike.sum(0) + 1 / alike.shape[1]) / (len(alike) + 1)
        # Shrinking inside the loss moves the weights freely where members are alike, and little where one is far off.
        excess = (products[column].diagonal() - own[column] @ products[column] @ own[column]).clamp(min=0)
        towards = torch.eye(len(usual), dtype=usual.dtype, device=usual.device) - usual[:, None]
        strength = CELLS_BORROWED / max(1, int(at.sum())) * excess.median()
        weights.append(_least_squares_weights(products[column] + strength * towards.T @ towards))
    return weights


@stored("blend")
class Blend:
    """One set of weights for rows with few gaps and one for rows with many, and a slope between them."""

    few_gaps: list[Tensor]
    many_gaps: list[Tensor]
    few_share: float
    many_share: float

    @classmethod
    def fit(cls, held_out: list[HeldOut], without_part: int | None = None) -> Self:
        allowed = [cells.group % CROSS_FITS != (-1 if without_part is None else without_part) for cells in held_out]
        few = _weights(held_out, [at & cells.light for cells, at in zip(held_out, allowed, strict=True)])
        many = _weights(held_out, [at & ~cells.light for cells, at in zip(held_out, allowed, strict=True)])
        shares = torch.cat([cells.context[:, GAP_SHARE] for cells in held_out])
        light = torch.cat([cells.light for cells in held_out])
        few_share = float(shares[light].mean())
        return cls(few, many, few_share, max(few_share + 0.1, float(shares[~light].mean().nan_to_num())))

    def apply(self, column: int, members: Tensor, context: Tensor) -> Tensor:
        """The blend, and for a category its probabilities: [cells, 1 or levels]."""
        along = ((context[:, GAP_SHARE] - self.few_share) / (self.many_share - self.few_share)).clamp(0, 1)
        weights = torch.lerp(self.few_gaps[column], self.many_gaps[column], along[:, None])
        return (weights[..., None] * members).sum(1)


def cross_fitted(held_out: list[HeldOut]) -> list[Tensor]:
    """Each held-out cell blended by weights that other rows chose, so that it can vouch for the accuracy."""
    blended = [torch.zeros_like(cells.members[:, 0]) for cells in held_out]
    for part in range(CROSS_FITS):
        blend = Blend.fit(held_out, without_part=part)
        for column, cells in enumerate(held_out):
            at = cells.group % CROSS_FITS == part
            blended[column][at] = blend.apply(column, cells.members[at], cells.context[at])
    return blended
