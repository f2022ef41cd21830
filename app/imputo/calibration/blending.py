"""Stacking (Breiman 1996): non-negative weights for a method's estimates, chosen for each column on held-out cells.

The weights w add up to one and minimise w' E w, where E holds the products of the estimates' errors. A penalty draws
them towards the mean weights of the other columns of the same kind.
"""

import numpy as np
from scipy.optimize import nnls

from imputo.array_types import Floats, Indices, Mask
from imputo.calibration.holdout import HeldOut
from imputo.stored import stored

CELLS_BORROWED = 100  # how many cells the other columns' experience counts for
CROSS_FITS = 4
FEW_GAPS = 0.4  # Up to this share of a row, the table's own patterns of gaps count among the light masks.


def _error_products(cells: HeldOut) -> tuple[Floats, Floats]:
    """Sums the products of the errors, as [few or many gaps, parts, estimates, estimates], and counts their cells."""
    _, estimates, width = cells.estimates.shape
    truth = cells.truth[:, None] == np.arange(width) if width > 1 else cells.truth[:, None]
    errors = cells.estimates - truth[:, None]
    products, counts = np.zeros((2, CROSS_FITS, estimates, estimates)), np.zeros((2, CROSS_FITS))
    few = cells.light | (cells.typical & (cells.gap_share < FEW_GAPS))
    is_counted = cells.light | ~cells.typical  # The table's own patterns repeat cells that were counted as light.
    for kind, chosen in enumerate((few, ~few)):
        if not chosen.any():
            continue
        # A few wild cells would otherwise choose the weights alone.
        size = np.sqrt(np.square(errors[chosen]).sum((1, 2))).clip(min=1e-150)
        tamed = errors[chosen] * (np.quantile(size, 0.99) / size).clip(max=1)[:, None, None]
        for part in range(CROSS_FITS):
            own = cells.group[chosen] % CROSS_FITS == part
            flat = tamed[own].swapaxes(0, 1).reshape(estimates, -1)
            products[kind, part], counts[kind, part] = flat @ flat.T, is_counted[chosen][own].sum()
    return products, counts


def _least_squares_weights(products: Floats) -> Floats:
    """Finds for each matrix the weights w >= 0 that add up to one and minimise w' products w."""
    size = products.shape[-1]
    ridge = 1e-3 * products.diagonal(0, 1, 2).min(1) + 1e-9
    factors = np.linalg.cholesky(products + ridge[:, None, None] * np.eye(size))
    targets = np.linalg.solve(factors, np.ones(size))
    weights = np.array([nnls(factor.T, target)[0] for factor, target in zip(factors, targets, strict=True)])
    return weights / weights.sum(1, keepdims=True)


def _weights(products: Floats, counts: Floats, is_category: Mask) -> Floats:
    """[columns, estimates]"""
    size = products.shape[-1]
    products = products / products.mean((1, 2), keepdims=True).clip(min=1e-300)
    own, alike = _least_squares_weights(products), is_category[:, None] == is_category
    usual = (alike @ own + 1 / size) / (alike.sum(1, keepdims=True) + 1)
    # Shrinking inside the loss moves the weights freely where estimates are alike, and little where one is far off.
    excess = (products.diagonal(0, 1, 2) - np.einsum("cm,cmn,cn->c", own, products, own)[:, None]).clip(min=0)
    towards = np.eye(size) - usual[..., None]
    strength = CELLS_BORROWED / counts.clip(min=1) * np.sort(excess)[:, (size - 1) // 2]
    return _least_squares_weights(products + strength[:, None, None] * (towards.mT @ towards))


def _without_stand_ins(weights: Floats, is_own: Mask) -> Floats:
    """Where the first estimate stands in for a member, the weight is the first's, and the model should show it so."""
    kept = weights * is_own
    kept[:, 0] = (weights * ~is_own).sum(1)
    return kept


@stored("blend")
class Blend:
    """It has one set of weights for rows with few gaps and one for rows with many, and interpolates between them."""

    few_gaps: Floats  # [columns, estimates]
    many_gaps: Floats
    few_share: float
    many_share: float

    @classmethod
    def fit(cls, held_out: list[HeldOut]) -> tuple["Blend", list[Floats]]:
        """Also gives each held-out cell blended by weights that other rows chose, so it can vouch for the accuracy."""
        products, counts = (np.stack(parts, 2) for parts in zip(*map(_error_products, held_out), strict=True))
        is_category = np.array([cells.estimates.shape[2] > 1 for cells in held_out])
        shares = np.concatenate([cells.gap_share for cells in held_out])
        light = np.concatenate([cells.light for cells in held_out])
        heavy = ~light & ~np.concatenate([cells.typical for cells in held_out])
        few_share = float(shares[light].mean())
        many_share = max(few_share + 0.1, float(shares[heavy].sum() / max(1, heavy.sum())))
        is_own = np.array([(cells.estimates != cells.estimates[:, :1]).any((0, 2)) for cells in held_out])

        def from_parts(parts: Mask) -> "Blend":
            few, many = (_weights(products[k, parts].sum(0), counts[k, parts].sum(0), is_category) for k in (0, 1))
            return cls(_without_stand_ins(few, is_own), _without_stand_ins(many, is_own), few_share, many_share)

        blended = [np.zeros_like(cells.estimates[:, 0]) for cells in held_out]
        for part in range(CROSS_FITS):
            blend = from_parts(np.arange(CROSS_FITS) != part)
            for column, cells in enumerate(held_out):
                at = cells.group % CROSS_FITS == part
                blended[column][at] = blend.of_column(column, cells.estimates[at], cells.gap_share[at])
        return from_parts(np.ones(CROSS_FITS, bool)), blended

    def weights(self, columns: Indices | int, gap_share: Floats) -> Floats:
        along = ((gap_share[:, None] - self.few_share) / (self.many_share - self.few_share)).clip(0, 1)
        return self.few_gaps[columns] * (1 - along) + self.many_gaps[columns] * along

    def of_column(self, column: int, estimates: Floats, gap_share: Floats) -> Floats:
        """[cells, 1 or levels]"""
        return (self.weights(column, gap_share)[:, None] @ estimates)[:, 0]
