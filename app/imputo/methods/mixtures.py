"""The member that estimates a gap by its conditional mean under Student-t mixtures (Ghahramani and Jordan 1994).

Each of its estimates averages several fits of one recipe. A number's conditional distribution is taken back through
its power transform by Gauss-Hermite quadrature, and a category's probabilities are its indicators' expected values.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch

from imputo.array_types import Floats, Indices, Mask
from imputo.methods.contract import Batch, Completed, Estimates
from imputo.methods.encoding import TRANSFORMED, UNTRANSFORMED, Encoding, feature_widths, split_rare
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix
from imputo.numerics.mixture import EStep, Mixture, Posterior, e_step
from imputo.numerics.mixture_fitting import Schedule, Start, fit_mixtures, fit_singles
from imputo.numerics.power_transform import PowerTransform
from imputo.numerics.twins import twin_of
from imputo.stored import stored

# The five nodes end at 2.9 standard deviations, so no tail can run away on the way back.
NODES = np.array([-2.85697001, -1.35562618, 0.0, 1.35562618, 2.85697001])
WEIGHTS = np.array([0.01125741, 0.22207592, 0.53333334, 0.22207592, 0.01125741])
LEAST_FIRST_PROBABILITY = 1e-3
LEAST_DOUBT = 1e-8


@dataclass(frozen=True)
class Recipe:
    sizes: list[int]  # the number of components in each fit
    shrinkage: float
    encoding: int = TRANSFORMED
    least_variance: float = 0.0


# Generous noise keeps this one from remembering its training rows, so it can say how unusual any row is.
LINEAR = Recipe([1], 0, UNTRANSFORMED, least_variance=0.02)


def recipes_for(gaps: Mask, levels: list[int], work: float, sizes: list[list[int]]) -> dict[str, Recipe]:
    """More rows for each feature support more components. `work` bounds what a wide or gappy table may spend."""
    widths = np.array(feature_widths(levels), float)
    rows, width = len(gaps), widths.sum()
    plenty = max(1.0, rows / (100 * width))
    component_work = rows * width**2 * (1 + width / 20) + 4 * ((gaps @ widths) ** 3).sum()

    def afforded(usual: list[int], growth: float, work: float) -> list[int]:
        affordable = work / component_work
        wanted = [max(1, min(round(size * growth), rows // 12)) for size in usual]
        kept = [size for index, size in enumerate(wanted) if sum(wanted[: index + 1]) <= affordable]
        kept = kept or [min(wanted[0], int(affordable))]
        return [size for size in kept if size > 1] or [1]

    coarse, untransformed = (afforded(usual, min(2.5, plenty**0.5), work) for usual in sizes[::2])
    # It is the fine recipe that gains from a long table, so it grows faster and may spend more.
    fine = afforded(sizes[1], min(8, plenty**0.85), work * min(3, plenty))
    recipes = {"mixture": Recipe(coarse, shrinkage=0.5)}
    if fine != coarse:
        recipes["mixture-fine"] = Recipe(fine, shrinkage=0.2)
    return recipes | {"mixture-untransformed": Recipe(untransformed, shrinkage=0.3, encoding=UNTRANSFORMED)}


@stored("mixtures")
class Mixtures:
    """The last recipe is LINEAR. It gives only signals, since one outlier in a row can throw its estimate far off."""

    encoding: Encoding
    mixture: Mixture
    fit_counts: list[int]  # of each recipe
    recipe_encodings: Indices

    @classmethod
    def fit(
        cls, data: Matrix, recipes: list[Recipe], schedule: Schedule, context: FitContext, kept: PowerTransform | None
    ) -> Self:
        """The rows come in random order. `kept` overrides the transforms."""
        values, levels, recipes = data.values, data.schema.levels, [*recipes, LINEAR]
        # Each kind of recipe gets one single-component fit, which is its model or else starts its mixtures off.
        kinds = sorted({(recipe.encoding, recipe.least_variance) for recipe in recipes})
        single_of = [kinds.index((recipe.encoding, recipe.least_variance)) for recipe in recipes]
        widths = feature_widths(levels) if len(recipes) > 1 else feature_widths(levels, most=4)
        encoding, floor = Encoding.fit(values, levels, widths, transform=kinds[0][0] == TRANSFORMED)
        encoding.transforms = kept or encoding.transforms
        encoded = encoding.encode(values)
        floors = np.array([np.full_like(floor, least) if least else floor for _, least in kinds])
        pairs = list(zip(single_of, recipes, strict=True))
        starts = [Start(single, size, own.shrinkage) for single, own in pairs for size in own.sizes if size > 1]
        needs_all_rows = any(recipe.sizes == [1] for recipe in recipes[:-1])
        seen = encoded if needs_all_rows else encoded[:, :, : 2 * schedule.early_rows]
        # The progress and the curve are those of the fits that give estimates.
        for_singles = context if needs_all_rows and not starts else context.spawn()
        singles = fit_singles(seen, [kind[0] for kind in kinds], floors, schedule, for_singles)
        mixed = fit_mixtures(encoded, singles, starts, floors, schedule, context) if starts else singles
        parts, first = [], 0
        for single, recipe in pairs:
            if recipe.sizes == [1]:
                parts.append(singles.fits(single, single + 1))
            else:
                parts.append(mixed.fits(first, first + len(recipe.sizes)))
                first += len(recipe.sizes)
        fit_counts, encodings = [len(recipe.sizes) for recipe in recipes], [recipe.encoding for recipe in recipes]
        return cls(encoding, Mixture.joined(parts), fit_counts, np.array(encodings))

    @cached_property
    def _e_steps(self) -> dict[torch.device, EStep]:
        return {}

    def _numbers(self, batch: Batch, posterior: Posterior) -> tuple[Floats, Floats]:
        """Each recipe's means, and its variances as shares of the column's, both [cells, recipes]."""
        rows, features = batch.rows[batch.numbers], np.array(self.encoding.starts)[batch.columns[batch.numbers]]
        table = self.encoding.transforms.table[:, self.recipe_encodings, features[:, None], 0]
        nodes = posterior.means[rows, features] + np.sqrt(posterior.variances[rows, features]) * NODES[:, None, None]
        points = PowerTransform(table).inverse(nodes)
        means, deviations = np.tensordot(WEIGHTS, points, 1), table[2, :, -1:]
        return means, np.tensordot(WEIGHTS, np.square(points - means), 1) / np.square(deviations)

    def _probabilities(self, column: int, rows: Indices, posterior: Posterior) -> Floats:
        """[cells, recipes, levels]"""
        others, overall = posterior.means[rows, self.encoding.features(column)].mT, self.encoding.frequencies[column]
        first = (1 - others.sum(-1, keepdims=True)).clip(min=LEAST_FIRST_PROBABILITY)
        shares = np.concatenate([first, others], -1)
        assert overall is not None
        return split_rare(shares / shares.sum(-1, keepdims=True), overall)

    def _encode(self, values: Floats) -> Floats:
        return (twin_of(self) or self.encoding).encode(values)

    def _completed(self, values: Floats, encoded: Floats, posterior: Posterior) -> Completed:
        if twin := twin_of(self):
            return twin.completed(values, encoded, posterior)
        transformed, scores = encoded[TRANSFORMED].T, encoded[UNTRANSFORMED, self.encoding.starts[:-1]].T
        features = np.where(np.isnan(transformed), posterior.means[..., 0], transformed)
        return Completed(features, np.where(np.array(self.encoding.levels) > 0, values, scores))

    def predict(self, batch: Batch) -> Estimates:
        """The signals are the logs of how unusual the row is, and of each recipe's doubt."""
        if batch.device not in self._e_steps:
            self._e_steps[batch.device] = e_step(self.mixture, batch.device, np.float64)
        encoded, bounds = self._encode(batch.values), self.encoding.bounds if any(batch.levels) else None
        posterior = self._e_steps[batch.device].posterior(encoded, self.fit_counts, bounds)
        batch.completed = self._completed(batch.values, encoded, posterior)
        if twin := twin_of(self):
            return twin.estimates(batch, posterior)
        numbers, variances = self._numbers(batch, posterior)
        categories, doubts = {}, [variances]
        for column in batch.spans:
            if batch.levels[column]:
                probabilities = self._probabilities(column, batch.rows_of(column), posterior)
                categories[column] = probabilities[:, :-1]
                doubts.append(1 - np.square(probabilities).sum(-1))
        # A mixture finds its own training rows unsurprising, and is no more right about their gaps for that.
        surprise = posterior.surprise[batch.rows]
        signals = np.concatenate([surprise[:, -1:], np.concatenate(doubts) / surprise + LEAST_DOUBT], 1)
        return Estimates(numbers[:, :-1], categories, np.log(signals))

    def without(self, values: Floats, columns: list[int], device: torch.device) -> tuple[Completed, Floats]:
        """Completes the rows as if these columns were gaps. Also gives the variance of each feature."""
        values = values.copy()
        values[:, columns] = np.nan
        encoded, first = self._encode(values), self.mixture.fits(0, self.fit_counts[0])
        posterior = e_step(first, device, np.float32).posterior(encoded, self.fit_counts[:1], self.encoding.bounds)
        return self._completed(values, encoded, posterior), posterior.variances[..., 0]
