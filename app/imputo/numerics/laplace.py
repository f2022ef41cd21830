"""The normal approximation to the posterior of a regression's coefficients (Gelman et al. 2013, section 4.1).

Its precision is the curvature of the log-likelihood plus the precisions of independent normal priors.
"""

from importlib import import_module

import numpy as np
from scipy.linalg import lapack

from imputo.array_types import Floats
from imputo.numerics import twins
from imputo.numerics.backend import ELEMENTS_IN_CACHE

STEP_LENGTHS = np.array([[1.0], [0.5], [0.2], [0.05], [0.0]])  # as shares of a Newton step


def softplus(logits: Floats) -> Floats:
    """This is log(1 + exp(x)), the misfit of a logistic regression."""
    return logits.clip(min=0) + np.log1p(np.exp(-abs(logits).clip(0, 40)))


def times(left: Floats, design: Floats) -> Floats:
    """This is `left @ design` in the design's precision. NumPy would copy a whole design of float32 into float64."""
    return left.astype(design.dtype, copy=False) @ design


def weighted_gram(design: Floats, weights: Floats) -> Floats:
    """`design` is [terms, rows]. Where that is float32 the answer is good to five digits, and never indefinite."""
    if design.dtype == np.float32 and twins.IS_COMPILED:
        return import_module(f"{__name__}_twin").gram(design, np.sqrt(weights, dtype=np.float32))
    roots, step = np.sqrt(weights, dtype=float), max(256, ELEMENTS_IN_CACHE // (8 * len(design)))
    gram = np.zeros((len(design), len(design)))
    for start in range(0, len(roots), step):
        weighted = design[:, start : start + step] * roots[start : start + step]
        gram += weighted @ weighted.T
    return gram


class Laplace:
    misfit = 0.0  # The fit that made it may note its negative log-likelihood here.

    def __init__(self, curvature: Floats, prior: Floats) -> None:
        """It overwrites the curvature."""
        diagonal = curvature.reshape(-1)[:: len(prior) + 1]
        diagonal += 1e-11 * diagonal + prior
        self.prior = prior
        self.factor, failed = lapack.dpotrf(curvature.T, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("A regression's precision is not positive definite.")

    def solve(self, gradient: Floats) -> Floats:
        return lapack.dpotrs(self.factor, gradient)[0]

    def offsets(self, count: int, random: np.random.Generator) -> Floats:
        """Samples departures from the mode, as [count, coefficients]."""
        return lapack.dtrtrs(self.factor, random.standard_normal((count, len(self.prior))).T)[0].T

    def determined(self) -> Floats:
        """Says for each coefficient what share the data decide, and not the prior (MacKay 1992)."""
        return 1 - self.prior * lapack.dpotri(self.factor)[0].diagonal()

    def akaike(self) -> float:
        """This is half of Akaike's criterion, with the effective number of coefficients."""
        return self.misfit + float(self.determined().sum())
