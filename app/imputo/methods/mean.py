"""The baseline: a number's mean, and a category's mode."""

from imputo.array_types import Floats
from imputo.methods.contract import Batch, Estimates
from imputo.methods.method import Method, Options, alone
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix, column_scales, frequencies, observed
from imputo.stored import stored


@stored("mean")
class Mean:
    estimates: list[Floats]

    def predict(self, batch: Batch) -> Estimates:
        return Estimates.by_column(batch, dict(enumerate(self.estimates)))


def fit(data: Matrix, options: Options, context: FitContext) -> Mean:
    columns = zip(data.values.T, data.schema.levels, column_scales(data.values)[:, :1], strict=True)
    return Mean([frequencies(observed(cells), levels) if levels else mean for cells, levels, mean in columns])


MEAN = Method("mean", "The column's mean or mode, as a baseline.", Options, alone("mean", fit), uses_context=False)
