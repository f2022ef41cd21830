"""The values that a numeric column can take."""

import math
from typing import Self

import torch
from torch import Tensor

from imputo.stored import stored

DOMINANT_SHARE = 0.1
QUANTILES = 33


@stored("limits")
class Limits:
    """What the user or the column's type demands."""

    low: float = -math.inf
    high: float = math.inf
    whole: bool = False
    tolerance: float = 0.0

    def obey(self, values: Tensor) -> Tensor:
        return (values.round() if self.whole else values).clamp(self.low, self.high)


def dominant_value(values: Tensor) -> float:
    """The value that a large share of a column ties at, or NaN."""
    distinct, counts = values.unique(return_counts=True)
    return float(distinct[counts.argmax()]) if counts.max() >= max(5, DOMINANT_SHARE * len(values)) else math.nan


@stored("domain")
class Domain:
    """What the training values show."""

    limits: Limits
    step: float  # 1 where all values are whole, else 0
    dominant: float
    quantiles: Tensor
    spread: float
    typical_error: float

    @classmethod
    def fit(cls, values: Tensor, errors: Tensor, limits: Limits) -> Self:
        ordered, spread = values.sort().values, float(values.std())
        quantiles = ordered[torch.linspace(0, len(ordered) - 1, QUANTILES, device=values.device).long()]
        size = errors.abs()
        typical = float(size.clamp(max=size.quantile(0.99)).mean()) if len(size) else spread
        step = float(limits.whole or (len(values) >= 20 and bool((values == values.round()).all())))
        return cls(limits, step, dominant_value(values), quantiles, spread, max(typical, 1e-6 * spread, step / 10))

    def snap(self, values: Tensor) -> Tensor:
        """The nearest value that the column could hold."""
        if not math.isnan(self.dominant):
            values = values.masked_fill((values - self.dominant).abs() < 1e-9 * self.spread, self.dominant)
        return self.limits.obey(values.round() if self.step else values)

    def span(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        """The stretch of a continuous scale that `snap` would send into the range from `low` to `high`."""
        slack = 1e-9 * self.spread
        start, end = low - slack, high + slack
        if self.step:
            start, end = start.ceil() - 0.5, end.floor() + 0.5
        far = 1e4 * self.spread
        return torch.where(start <= self.limits.low, start - far, start), torch.where(
            end >= self.limits.high, end + far, end
        )
