"""The baseline: a number's mean, and a category's mode."""

from typing import ClassVar

from torch import Tensor

from imputo.methods.base import Estimate, Method, with_options
from imputo.methods.options import Options
from imputo.numerics.arrays import to_host
from imputo.numerics.matrix import Matrix, Run, centre_and_spread, frequencies
from imputo.stored import stored


@stored("mean")
class Mean:
    member_names: ClassVar[list[str]] = ["mean"]
    estimates: list[Tensor]

    def predict(self, values: Tensor) -> list[Estimate]:
        return [
            Estimate(estimate.expand(gaps, 1, -1), values.new_zeros(gaps, 0))
            for estimate, gaps in zip(self.estimates, values.isnan().sum(0).tolist(), strict=True)
        ]


def fit(data: Matrix, options: Options, run: Run) -> Mean:
    centre, _ = centre_and_spread(data.values)
    return Mean(
        [
            centre.new_tensor(frequencies(to_host(data.observed(column)), count)) if count else centre[column, None]
            for column, count in enumerate(data.levels)
        ]
    )


MEAN = Method("mean", "The column's mean or mode, as a baseline.", Options, with_options(fit))
