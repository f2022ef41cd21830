"""The distribution of a number's error: logistics on a scale that compresses far errors, and a point mass."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from imputo.numerics.arrays import Array, beside, elements_at_once, library, positions

TAIL_START = 3.0  # errors beyond this many scales are compressed, which gives the mixture heavy tails
# Quantiles are read off these points, in asinh(error / scale). They lie closest where the distribution does.
GRID = 0.5 * np.sinh(np.linspace(-3.8, 3.8, 64))


@dataclass(frozen=True)
class Errors:
    """Each cell's distribution, by each copy of the network that gives it."""

    scale: Array  # [copies, cells]
    weights: Array  # [components + 1, copies, cells]; the point mass comes last
    locations: Array  # [components, copies, cells]
    widths: Array
    dominant: Array  # [cells]: where the point mass lies

    def standardised(self, error: Array) -> Array:
        """[..., components, copies, cells], of errors given as [..., 1 or copies, cells]."""
        squeezed = library(error).asinh(error / (TAIL_START * self.scale))
        return (TAIL_START * squeezed[..., None, :, :] - self.locations) / self.widths

    def _smooth_below(self, error: Array) -> Array:
        xp, weights = library(error), self.weights[:-1]
        slopes = xp.tanh(0.5 * self.standardised(error[..., None, :]))
        return 0.5 * (weights * (slopes + 1)).sum(-3)

    def below(self, error: Array) -> Array:
        """[..., copies, cells], of errors given as [..., cells]."""
        return self._smooth_below(error) + self.weights[-1] * (self.dominant <= error)[..., None, :]

    def quantile(self, level: Array) -> Array:
        """Of the mean of the copies. `level` is [levels, cells]."""
        count, step = level.shape[1], max(1, elements_at_once(level) // (64 * len(GRID)))
        if count > step:
            parts = (slice(start, start + step) for start in range(0, count, step))
            found = [Errors(*(part[..., at] for part in vars(self).values())).quantile(level[:, at]) for at in parts]
            return library(level).concatenate(found, 1)
        xp, copies, grid = library(level), len(self.scale), beside(GRID, level)
        scale, mass = self.scale.sum(0) / copies, self.weights[-1].sum(0) / copies
        points = xp.concatenate([xp.sinh(grid)[:, None] * scale, self.dominant[None]])
        smooth = self._smooth_below(points).sum(1) / copies
        # What is left of the level once the point mass has had its share is a level of the smooth part.
        in_mass = (level - smooth[-1]).clip(min=0)
        left = level - xp.minimum(in_mass, mass)
        chances = xp.concatenate([smooth[:-1], left]).clip(min=1e-13)
        logits = xp.log(chances / (1 - mass - chances).clip(min=1e-13))
        known, wanted, cells = logits[: len(GRID)], logits[len(GRID) :], positions(count, level)
        above = (known[1:-1] < wanted[:, None]).sum(1) + 1
        start = known[above - 1, cells]
        share = ((wanted - start) / (known[above, cells] - start + 1e-12)).clip(0, 1)
        found = scale * xp.sinh(grid[above - 1] * (1 - share) + grid[above] * share)
        return xp.where((in_mass > 0) & (in_mass < mass), self.dominant, found)

    def widened(self, extra_scale: Array, excess: Array) -> Self:
        """For rows outside the training range, of which held-out cells can tell nothing."""
        xp = library(excess)
        faded = xp.concatenate([self.weights[:-1], self.weights[-1:] * xp.exp(-excess)])
        scale = xp.hypot(self.scale, extra_scale)
        # Where the network saw a sharp peak, the added doubt must not inherit that shape.
        kept = self.scale / scale
        widths = xp.hypot(self.widths * kept, 0.55 * xp.sqrt((1 - kept * kept).clip(min=0)))
        return replace(self, scale=scale, weights=faded / faded.sum(0), locations=self.locations * kept, widths=widths)
