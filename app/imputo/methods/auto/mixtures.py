"""Members that model the whole row with Student-t mixtures. They also complete the other members' inputs."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from imputo.numerics.conditioning import GappedRows
from imputo.numerics.matrix import Encoder, Matrix, Run, frequencies
from imputo.numerics.mixture import Mixture, Posterior, fit_mixtures, fit_single
from imputo.numerics.power import Power, transform
from imputo.stored import stored

SLOT_BUDGET = 60  # the cost of a fit grows with the cube of the width
ROWS_AT_ONCE = 2048
EM_ROUNDS = 14
# Five-point Gauss-Hermite quadrature: it ends at 2.9 deviations, so no tail can run away on the way back.
NODES = [-2.85697001, -1.35562618, 0.0, 1.35562618, 2.85697001]
NODE_WEIGHTS = [0.01125741, 0.22207592, 0.53333334, 0.22207592, 0.01125741]


@dataclass(frozen=True)
class Recipe:
    sizes: list[int]
    shrinkage: float
    transformed: bool = True


def _slots_for_a_category(levels: list[int]) -> int:
    for most in range(12, 2, -1):
        if sum(min(count, most) or 1 for count in levels) <= max(SLOT_BUDGET, len(levels) + 12):
            return most
    return 2


def recipes_for(rows: int, levels: list[int], work: float, repeats: int) -> dict[str, Recipe]:
    """More rows for each slot support more components; `work` bounds what a wide table may spend on them."""
    slots = _slots_for_a_category(levels)
    width = sum(min(count, slots) or 1 for count in levels)
    growth = min(2.5, max(1.0, (rows / (100 * width)) ** 0.5))
    affordable = work / (rows * width**2 * (1 + width / 10))

    def sizes(usual: list[int]) -> list[int]:
        wanted = [max(1, min(round(size * growth), rows // 12)) for size in usual] * repeats
        kept = [size for index, size in enumerate(wanted) if sum(wanted[: index + 1]) <= affordable]
        return kept or [max(1, min(wanted[0], int(affordable)))]

    return {
        "mixture": Recipe(sizes([4, 2, 6, 3]), shrinkage=0.5),
        "mixture-fine": Recipe(sizes([12, 20, 8]), shrinkage=0.2),
        "mixture-untransformed": Recipe(sizes([3, 6, 10]), shrinkage=0.3, transformed=False),
    }


@stored("mixture-space")
class Space:
    """Transformed, standardised numbers and one-hot categories."""

    powers: list[Power]
    encoder: Encoder
    frequencies: list[Tensor | None]

    @classmethod
    def fit(cls, data: Matrix, transformed: bool) -> Self:
        powers = [
            Power.fit(data.observed(column)) if transformed and not count else Power()
            for column, count in enumerate(data.levels)
        ]
        encoder = Encoder.fit(Matrix(transform(data.values, powers), data.levels), _slots_for_a_category(data.levels))
        shares = [frequencies(data.observed(j), count) if count else None for j, count in enumerate(data.levels)]
        return cls(powers, encoder, shares)

    def encode(self, values: Tensor) -> Tensor:
        return self.encoder.encode(transform(values, self.powers))

    def floor(self, data: Matrix) -> Tensor:
        """The least variance of each slot. Without it a component would collapse onto tied values."""
        encoded, floors = self.encode(data.values), []
        for column, count in enumerate(data.levels):
            if count:
                floors += [0.02] * self.encoder.widths[column]
            else:
                cells = encoded[:, self.encoder.slots(column).start]
                _, ties = cells[~cells.isnan()].unique(return_counts=True)
                floors.append(
                    1e-4 + 0.2 * float((ties / ties.sum()).square().sum()) ** 2 + 0.1 / max(1, len(ties)) ** 2
                )
        return encoded.new_tensor(floors)

    def number(self, column: int, shares: Tensor, means: Tensor, variances: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the variance on the column's own scale, given those of each component in this space."""
        nodes = means + variances.clamp(min=0).sqrt() * means.new_tensor(NODES)
        values = self.powers[column].inverse(self.encoder.decode(column, nodes))
        weights = shares[..., None] * means.new_tensor(NODE_WEIGHTS)
        mean = (weights * values).sum((0, 2))
        return mean[:, None], (weights * (values - mean[:, None]).square()).sum((0, 2))

    def category(self, overall: Tensor, shares: Tensor, means: Tensor) -> tuple[Tensor, Tensor]:
        """The probabilities, and their Gini impurity. Rare categories split the last slot by their frequency."""
        slots = (shares[..., None] * means.clamp(1e-4, 1)).sum(0)
        rare = overall[slots.shape[1] - 1 :]
        probabilities = torch.cat([slots[:, :-1], slots[:, -1:] * rare / rare.sum()], 1) / slots.sum(1, keepdim=True)
        return probabilities, 1 - probabilities.square().sum(1)


@dataclass(frozen=True)
class MixtureAnswer:
    estimates: list[Tensor]
    variances: list[Tensor]
    completed: Tensor
    surprise: Tensor


@stored("mixture-member")
class MixtureMember:
    space: Space
    mixture: Mixture

    @classmethod
    def fit(cls, data: Matrix, recipe: Recipe, run: Run) -> Self:
        space = Space.fit(data, recipe.transformed)
        encoded, floor = space.encode(data.values), space.floor(data)
        mixture = fit_single(encoded, floor, run.part(0, 0.1))
        if sizes := [size for size in recipe.sizes if size > 1]:
            mixture = fit_mixtures(encoded, mixture, sizes, recipe.shrinkage, floor, EM_ROUNDS, run.part(0.1, 1))
        return cls(space, mixture)

    def _estimate(self, posterior: Posterior, column: int, gaps: Tensor | slice) -> tuple[Tensor, Tensor]:
        slots, overall = self.space.encoder.slots(column), self.space.frequencies[column]
        shares, means = posterior.shares[:, gaps].double(), posterior.means[:, gaps, slots].double()
        if overall is None:
            return self.space.number(column, shares, means, posterior.variances[:, gaps, slots].double())
        return self.space.category(overall, shares, means)

    def predict(self, values: Tensor) -> MixtureAnswer:
        posterior = self.mixture.posterior(GappedRows(self.space.encode(values)))
        found = [self._estimate(posterior, column, gaps) for column, gaps in enumerate(values.isnan().T)]
        estimates, variances = map(list, zip(*found, strict=True))
        return MixtureAnswer(estimates, variances, posterior.mean, posterior.surprise)

    def without(self, values: Tensor, column: int) -> tuple[Tensor, Tensor, Tensor]:
        """The rows completed as if this column were a gap, and the estimate and variance of that gap."""
        hidden = values.index_fill(1, torch.tensor([column], device=values.device), torch.nan)
        parts = []
        for chunk in self.space.encode(hidden).float().split(ROWS_AT_ONCE):
            posterior = self.mixture.posterior(GappedRows(chunk))
            parts.append((posterior.mean.double(), *self._estimate(posterior, column, slice(None))))
        completed, estimate, variance = map(torch.cat, zip(*parts, strict=True))
        return completed, estimate, variance
