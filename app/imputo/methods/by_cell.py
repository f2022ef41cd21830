"""Runs a `Predictor` where an `Estimator` is needed."""

from functools import cached_property

from imputo.methods.base import Estimates, Predictor
from imputo.numerics.arrays import Array, beside, converted, library, to_tensor, zeros
from imputo.numerics.gaps import Gaps
from imputo.stored import stored


@stored("by-cell")
class ByCell:
    predictor: Predictor
    levels: list[int]

    @cached_property
    def _in_torch(self) -> Predictor:
        return converted(self.predictor, to_tensor)

    def estimate(self, values: Array, gaps: Gaps) -> Estimates:
        """The signals are only the predictor's own."""
        by_column, unknown = self._in_torch.predict(to_tensor(values)), values != values
        numbers, categories, signals, raw = [zeros(values, 0, len(self.predictor.member_names))], {}, [], {}
        for column, span in gaps.spans.items():
            estimate, wanted = by_column[column], unknown[:, column].cumsum(0)[gaps.rows[span]] - 1
            members = beside(estimate.members, values)[wanted]
            if self.levels[column]:
                categories[column] = members
            else:
                numbers.append(members[..., 0])
            signals.append(beside(estimate.signals, values)[wanted])
            if estimate.raw is not None:
                raw[column] = beside(estimate.raw, values)[wanted]
        xp = library(values)
        return Estimates(xp.concatenate(numbers), categories, xp.concatenate(signals), raw)
