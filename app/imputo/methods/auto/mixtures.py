"""The members that are mixtures. They run as one batch, and the first also completes the other members' inputs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from imputo.methods.auto.space import TRANSFORMED, UNTRANSFORMED, Space, slot_widths, spread_over_rare
from imputo.methods.base import Estimates
from imputo.numerics.arrays import Array, as_float32, beside, converted, library, to_device, zeros
from imputo.numerics.gaps import Gaps
from imputo.numerics.matrix import Run
from imputo.numerics.mixture import Mixture
from imputo.numerics.mixture_fitting import Schedule, fit_mixtures, fit_singles
from imputo.numerics.power import Power
from imputo.stored import stored

# Five-point Gauss-Hermite quadrature: it ends at 2.9 deviations, so no tail can run away on the way back.
QUADRATURE = np.array(
    [
        [-2.85697001, -1.35562618, 0.0, 1.35562618, 2.85697001],
        [0.01125741, 0.22207592, 0.53333334, 0.22207592, 0.01125741],
    ]
)


@dataclass(frozen=True)
class Recipe:
    sizes: list[int]
    shrinkage: float
    space: int = TRANSFORMED
    least_variance: float = 0.0


# Generous noise keeps this one from remembering its training rows, so it can say how unusual any row is.
LINEAR = Recipe([1], 0, UNTRANSFORMED, least_variance=0.02)


def recipes_for(gaps: np.ndarray, levels: list[int], work: float, sizes: list[list[int]]) -> dict[str, Recipe]:
    """More rows for each slot support more components; `work` bounds what a wide or gappy table may spend on them."""
    widths = np.array(slot_widths(levels), float)
    rows, width = len(gaps), widths.sum()
    growth = min(2.5, max(1.0, (rows / (100 * width)) ** 0.5))
    affordable = work / (rows * width**2 * (1 + width / 20) + 4 * ((gaps @ widths) ** 3).sum())

    def afforded(usual: list[int]) -> list[int]:
        wanted = [max(1, min(round(size * growth), rows // 12)) for size in usual]
        kept = [size for index, size in enumerate(wanted) if sum(wanted[: index + 1]) <= affordable]
        return [size for size in kept or [min(wanted[0], int(affordable))] if size > 1] or [1]

    coarse, fine, untransformed = map(afforded, sizes)
    recipes = {
        "mixture": Recipe(coarse, shrinkage=0.5),
        "mixture-fine": Recipe(fine, shrinkage=0.2),
        "mixture-untransformed": Recipe(untransformed, shrinkage=0.3, space=UNTRANSFORMED),
    }
    return {name: recipe for name, recipe in recipes.items() if name != "mixture-fine" or fine != coarse}


@dataclass(frozen=True)
class Completed:
    """Some rows in slots, [rows, slots]."""

    transformed: Array  # with the first member's expected value in the gaps
    untransformed: Array  # with NaN in the gaps


@stored("mixtures")
class Mixtures:
    """The last member is LINEAR, and gives only signals: one outlier in a row can throw its estimate far off."""

    space: Space
    mixture: Mixture
    fit_counts: list[int]  # of each member
    spaces: Array

    @classmethod
    def fit(
        cls,
        values: np.ndarray,
        levels: list[int],
        recipes: list[Recipe],
        schedule: Schedule,
        run: Run,
        powers: Power | None = None,
    ) -> Self:
        """`values` has its rows in random order. `powers` overrides the transforms. The result is on the device."""
        recipes = [*recipes, LINEAR]
        kinds = sorted({(recipe.space, recipe.least_variance) for recipe in recipes})
        single = [kinds.index((recipe.space, recipe.least_variance)) for recipe in recipes]
        widths = slot_widths(levels) if len(recipes) > 1 else slot_widths(levels, most=4)
        space, floor = Space.fit(values, levels, widths, transform=kinds[0][0] == TRANSFORMED)
        space = converted(replace(space, powers=powers or space.powers), lambda array: to_device(array, run.device))
        encoded = space.encode(to_device(values, run.device))
        floors = np.array([np.full_like(floor, least) if least else floor for _, least in kinds])
        fits = [(at, size, r.shrinkage) for at, r in zip(single, recipes, strict=True) for size in r.sizes if size > 1]
        # Singles that only start the mixtures off need not see every row.
        needed_whole = any(recipe.sizes == [1] for recipe in recipes[:-1])
        seen = encoded if needed_whole else encoded[:, :, : 2 * schedule.early_rows]
        singles = fit_singles(seen, [kind[0] for kind in kinds], floors, schedule, run.apart() if fits else run)
        if fits:
            mixed = fit_mixtures(encoded, singles, fits, floors, schedule, run)
        parts, start = [], 0
        for at, recipe in zip(single, recipes, strict=True):
            if recipe.sizes == [1]:
                parts.append(singles.fits(at, at + 1))
            else:
                parts.append(mixed.fits(start, start := start + len(recipe.sizes)))
        spaces = to_device(np.array([recipe.space for recipe in recipes]), run.device)
        return cls(space, Mixture.joined(parts), [len(recipe.sizes) for recipe in recipes], spaces)

    @cached_property
    def _members(self) -> Array:
        """[components, members]: each member is the mean of its fits."""
        by_fit = np.repeat(np.diag(1 / np.array(self.fit_counts)), self.fit_counts, 0)
        return beside(np.repeat(by_fit, self.mixture.sizes, 0), self.spaces)

    @cached_property
    def _back(self) -> tuple[Array, Array]:
        """Each member's way back to each slot's own scale, [..., members, slots], and the quadrature."""
        return self.space.powers.table[..., 0][:, self.spaces], beside(QUADRATURE, self.spaces)

    def predict(self, values: Array, gaps: Gaps) -> tuple[Estimates, Completed]:
        xp, space = library(values), self.space
        encoded = space.encode(values)
        posterior = self.mixture.posterior(encoded, self._members, space.bounds if any(space.levels) else None)
        rows, slots = gaps.rows[gaps.numbers], space.first_slots[gaps.columns[gaps.numbers]]
        table, (nodes, weights) = self._back
        mean, deviation = posterior.means[rows, slots].T, xp.sqrt(posterior.variances[rows, slots].T)
        powers = table[:, :, slots]
        points = Power(powers).inverse(mean + deviation * nodes[:, None, None]).reshape(len(nodes), -1)
        numbers = weights @ points
        doubts = [(weights @ xp.square(points - numbers)).reshape(mean.shape).T / xp.square(powers[2, -1])[:, None]]
        categories = {}
        for column, span in gaps.spans.items():
            if space.levels[column]:
                others = posterior.means[gaps.rows[span], space.slots(column)].mT
                chances = xp.concatenate([(1 - others.sum(-1)).clip(min=1e-3)[..., None], others], -1)
                chances = spread_over_rare(chances / chances.sum(-1)[..., None], space.frequencies[column])
                categories[column] = chances[:, :-1]
                doubts.append(1 - xp.square(chances).sum(-1))
        surprise = posterior.surprise[gaps.rows]
        # A mixture finds its own training rows unsurprising, and is no more right about their gaps for that.
        signals = xp.log(xp.concatenate([surprise[:, -1:], xp.concatenate(doubts) / surprise + 1e-8], 1))
        estimates = Estimates(numbers.reshape(mean.shape)[:-1].T, categories, signals)
        return estimates, _completed(encoded, posterior.means)

    def without(self, values: Array, columns: list[int]) -> tuple[Completed, Array]:
        """The rows completed as if these columns were gaps, and the variance of each slot."""
        encoded = self.space.encode(values)
        for column in columns:
            encoded[:, self.space.slots(column)] = np.nan
        first = self.mixture.fits(0, self.fit_counts[0]).in_float32()
        members = zeros(first.means, len(first.means), 1) + 1 / self.fit_counts[0]
        posterior = first.posterior(as_float32(encoded), members, as_float32(self.space.bounds))
        return _completed(encoded, posterior.means), posterior.variances[..., 0]


def _completed(encoded: Array, means: Array) -> Completed:
    cells = encoded[TRANSFORMED].T
    return Completed(library(cells).where(cells == cells, cells, means[..., 0]), encoded[UNTRANSFORMED].T)
