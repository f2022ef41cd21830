"""Box-Cox transforms (Box and Cox 1964) that continue as straight lines outside the data.

The straight tails give every input a finite image, and keep a heavy tail from exploding on the way back.
"""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor

from imputo.numerics.matrix import centre_and_spread
from imputo.stored import stored

POWERS = [1.0, 0.75, 0.5, 0.25, 0.0]
EVIDENCE_NEEDED = 3.0  # log-likelihood that a power must gain over leaving the column alone


@stored("power")
class Power:
    power: float = 1.0
    shift: float = 0.0
    unit: float = 1.0
    low: float = 1.0
    high: float = 1.0

    @classmethod
    def fit(cls, values: Tensor, residuals: Callable[[Tensor], Tensor] = lambda z: z - z.mean(0)) -> Self:
        """The power under which `residuals` of the transformed values are most nearly normal."""
        if len(values.unique()) < 4:
            return cls()
        least = float(values.min())
        above = values[values > least] - least
        shift = 0.0 if least > 0 else float(above[:1_000_000].quantile(0.1 if least == 0 else 0.5)) - least
        unit = float((values + shift).median())
        positive = (values + shift) / unit
        low, high = float(positive.min()), float(positive.max())
        candidates = [cls(power, shift, unit, low, high) for power in POWERS]
        bent = torch.stack([candidate._bend(positive) for candidate in candidates], 1)
        centre, spread = centre_and_spread(bent)
        variance = residuals((bent - centre) / spread).square().mean(0).clamp(min=1e-12) * spread**2
        likelihood = (bent.new_tensor(POWERS) - 1) * positive.log().sum() - len(values) / 2 * variance.log()
        likelihood[0] += EVIDENCE_NEEDED
        return candidates[int(likelihood.argmax())]

    def _bend(self, positive: Tensor) -> Tensor:
        return (positive**self.power - 1) / self.power if self.power else positive.log()

    def forward(self, values: Tensor) -> Tensor:
        if self.power == 1:
            return values
        positive = (values + self.shift) / self.unit
        inside = positive.clamp(self.low, self.high)
        return self._bend(inside) + (positive - inside) * inside ** (self.power - 1)

    def inverse(self, bent: Tensor) -> Tensor:
        if self.power == 1:
            return bent
        low, high = self._bend(bent.new_tensor([self.low, self.high]))
        inside = bent.clamp(low, high)
        positive = (inside * self.power + 1) ** (1 / self.power) if self.power else inside.exp()
        return (positive + (bent - inside) * positive ** (1 - self.power)) * self.unit - self.shift


def transform(values: Tensor, powers: list[Power]) -> Tensor:
    return torch.stack([power.forward(values[:, column]) for column, power in enumerate(powers)], 1)
