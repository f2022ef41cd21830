"""The fitted members of `auto`, and how their estimates are gathered. The uncertainty layer weighs them."""

from functools import cached_property

import numpy as np

from imputo.methods.auto.kernel import KernelColumn
from imputo.methods.auto.mixtures import Completed, Mixtures
from imputo.methods.auto.trees import TreeColumn
from imputo.methods.base import Estimates
from imputo.methods.by_cell import ByCell
from imputo.numerics.arrays import Array, as_float32, beside, library, zeros
from imputo.numerics.gaps import Gaps
from imputo.stored import stored


@stored("auto")
class Ensemble:
    member_names: list[str]
    mixtures: Mixtures
    scales: list[list[float]]  # each numeric column's mean and standard deviation
    kernels: list[KernelColumn | None]
    trees: list[TreeColumn | None] | None
    whole_row: list[ByCell]

    @cached_property
    def _is_category(self) -> Array:
        return beside(np.array(self.mixtures.space.levels) > 0, self.mixtures.spaces)

    def tree_inputs(self, values: Array, completed: Completed) -> Array:
        """Each column's cell as it is, and then each slot as completed."""
        xp = library(values)
        cells = xp.where(self._is_category, values, completed.untransformed[:, self.mixtures.space.first_slots])
        return as_float32(xp.concatenate([cells, completed.transformed], 1))

    def estimate(self, values: Array, gaps: Gaps) -> Estimates:
        xp, levels = library(values), self.mixtures.space.levels
        mixed, completed = self.mixtures.predict(values, gaps)
        kernel, added = mixed.numbers.shape[1], 1 if self.trees is None else 2
        tree_inputs = None if self.trees is None else self.tree_inputs(values, completed)
        numbers, categories = zeros(values, gaps.number_count, kernel + added), {}
        # Where a column had too few cells for a member, the first mixture's estimate stands in.
        numbers[:, :kernel], numbers[:, kernel:] = mixed.numbers, mixed.numbers[:, :1]
        for column, span in gaps.spans.items():
            rows, found = gaps.rows[span], {}
            if regression := self.kernels[column]:
                found[kernel] = regression.predict(completed.transformed[rows])
            if self.trees and tree_inputs is not None and (trees := self.trees[column]):
                found[kernel + 1] = trees.predict(tree_inputs[rows])
            if levels[column]:
                members = mixed.categories[column]
                categories[column] = members = xp.concatenate([members, *[members[:, :1]] * added], 1)
                for member, chances in found.items():
                    chances = chances.clip(min=1e-4 / levels[column])
                    members[:, member] = chances / chances.sum(1)[:, None]
            else:
                centre, spread = self.scales[column]
                for member, standard in found.items():
                    numbers[span, member] = standard[:, 0] * spread + centre
        for predictor in self.whole_row:
            more = predictor.estimate(values, gaps)
            numbers = xp.concatenate([numbers, more.numbers], 1)
            categories = {j: xp.concatenate([members, more.categories[j]], 1) for j, members in categories.items()}
        return Estimates(numbers, categories, mixed.signals)
