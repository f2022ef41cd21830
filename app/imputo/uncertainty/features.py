"""What calibration reads of a cell. The last feature is always the variance that a linear model leaves unexplained."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from imputo.numerics.arrays import Array, library, zeros
from imputo.uncertainty.domain import Domain, Domains


def category_features(members: Array, signals: Array, gap_share: Array) -> Array:
    """[cells, features], from probabilities given as [cells, members, levels]."""
    xp = library(members)
    disagreement = xp.square(members - members.mean(1)[:, None]).sum(2).mean(1)
    return xp.concatenate([gap_share[:, None], xp.log(disagreement + 1e-4)[:, None], signals], 1)


@dataclass(frozen=True)
class NumberCells:
    """Cells of any numeric columns. Lengths are in units of the column's typical error, counted from the centre."""

    columns: Array
    domain: Domain
    centre: Array
    features: Array
    dominant: Array

    @classmethod
    def of(
        cls, domains: Domains, columns: Array, blended: Array, members: Array, signals: Array, gap_share: Array
    ) -> Self:
        """Adds where the centre lies in its column, since errors are skewed near an edge and grow with size."""
        xp, domain = library(blended), domains.of(columns)
        centre, unit = blended.clip(domain.low, domain.high), domain.typical_error
        dominant = (domain.dominant - centre) / unit
        apart = members - members.sum(1)[:, None] / members.shape[1]
        features = zeros(blended, 6 + signals.shape[1], len(centre))
        features[0] = (centre - domain.median) / domain.spread
        features[1] = 10 * (centre - domain.least) / unit
        features[2] = 10 * abs(dominant) * domain.has_dominant
        features[:3] = xp.asinh(features[:3])
        features[3], features[4] = domains.rank(centre, columns), gap_share
        features[5] = xp.log(xp.square(apart / unit[:, None]).sum(1) / members.shape[1] + 1e-4)
        features[6:] = signals.T
        return cls(columns, domain, centre, features.T, dominant)

    def as_errors(self, low: Array, high: Array) -> Array:
        """[2, cells]: the errors that would give a value from `low` to `high`."""
        ends = zeros(low, 2, len(low))
        ends[0], ends[1] = self.domain.span(low, high)
        return (ends - self.centre) / self.domain.typical_error

    def take(self, at: np.ndarray) -> "NumberCells":
        domain = Domain(*(part[at] for part in self.domain))
        return NumberCells(self.columns[at], domain, self.centre[at], self.features[at], self.dominant[at])
