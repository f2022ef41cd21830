"""Standardised Box-Cox transforms (Box and Cox 1964) that continue as straight lines outside the data.

The straight tails give every input a finite image, and keep a heavy tail from exploding on the way back.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from imputo.numerics.arrays import Array, library
from imputo.stored import stored

POWERS = np.array([1.0, 0.75, 0.5, 0.25, 1e-9])  # the last is the logarithm, with no formula of its own
EVIDENCE_NEEDED = 3.0  # log-likelihood that a power must gain over leaving the column alone


def standard_scale(values: np.ndarray) -> tuple[float, float]:
    """The mean and the standard deviation, safe for the empty and constant columns that a fold can have."""
    if not len(values):
        return 0.0, 1.0
    centre, spread = float(values.mean()), float(values.std())
    return centre, spread if spread > 1e-14 * abs(centre) else 1.0


def _bend(positive: np.ndarray, power: Any) -> np.ndarray:
    return np.expm1(power * np.log(positive)) / power


@stored("power")
class Power:
    """One transform, or an array of them that broadcasts against the values."""

    # Along the first axis: power, shift, unit, the curved stretch's ends, those ends once bent, centre and spread.
    table: Array

    @classmethod
    def straight(cls, values: np.ndarray) -> Self:
        centre, spread = standard_scale(values)
        return cls(np.array([1, spread - centre, spread, 1, 1, 0, 0, 0, 1], dtype=float))

    @classmethod
    def fit(cls, values: np.ndarray, residuals: Callable[[np.ndarray], np.ndarray] = lambda bent: bent) -> Self:
        """The power under which `residuals` of the standardised candidates, [powers, values], are nearest normal."""
        if len(np.unique(values)) < 4:
            return cls.straight(values)
        least = values.min()
        shift = 0.0 if least > 0 else np.quantile(values[values > least] - least, 0.1 if least == 0 else 0.5) - least
        unit = np.median(values + shift)
        positive = ((values + shift) / unit).clip(1e-100, 1e100)
        bent = _bend(positive, POWERS[:, None])
        centres, spreads = bent.mean(1), bent.std(1).clip(min=1e-100)
        unexplained = np.square(residuals((bent - centres[:, None]) / spreads[:, None])).mean(1).clip(min=1e-12)
        likelihood = (POWERS - 1) * np.log(positive).sum() - len(values) / 2 * np.log(unexplained * spreads**2)
        likelihood[0] += EVIDENCE_NEEDED
        if not (best := int(likelihood.argmax())):
            return cls.straight(values)
        ends = np.array([positive.min(), positive.max()])
        return cls(
            np.array([POWERS[best], shift, unit, *ends, *_bend(ends, POWERS[best]), centres[best], spreads[best]])
        )

    @property
    def is_straight(self) -> bool:
        return bool(self.table[0] == 1)

    def forward(self, values: Array) -> Array:
        xp = library(values)
        power, shift, unit, low, high, _, _, centre, spread = self.table
        positive = (values + shift) / unit
        inside = positive.clip(low, high)
        grown = xp.expm1(power * xp.log(inside))
        return (grown / power + (positive - inside) * (grown + 1) / inside - centre) / spread

    def inverse(self, standard: Array) -> Array:
        xp = library(standard)
        power, shift, unit, _, _, low, high, centre, spread = self.table
        bent = standard * spread + centre
        inside = bent.clip(low, high)
        grown = (inside * power).clip(min=-1 + 1e-16)
        positive = xp.exp(xp.log1p(grown) / power)
        return positive * (1 + (bent - inside) / (grown + 1)) * unit - shift
