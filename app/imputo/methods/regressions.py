"""Members with one regression for each column, on the other columns as the first mixture completes them.

While a column is learned, the mixture must not see it, or its completions would give the answer away.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from imputo.array_types import Floats, Indices
from imputo.methods.contract import Batch, Completed, Estimates
from imputo.methods.encoding import Encoding
from imputo.methods.mixtures import Mixtures
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix, column_scales, holding_first_cells
from imputo.numerics.threads import in_parallel, one_torch_thread
from imputo.stored import stored

FEWEST_ROWS = 5


class Regression(Protocol):
    def predict(self, batch: Batch, rows: Indices) -> Floats:
        """Gives a number's standard score as [rows, 1], or a category's probabilities."""


@dataclass(frozen=True)
class RegressionTask:
    """One column to learn. The rows come in random order."""

    column: int
    encoding: Encoding
    completed: Completed  # of all rows, without this column
    variances: Floats  # of the completed features
    rows: Indices  # those in which the column is observed
    target: Floats  # its standard scores or its codes there
    earlier: dict[str, Regression]  # what the members before this one made of the column


@dataclass(frozen=True)
class RegressionPlan:
    name: str
    fit: Callable[[RegressionTask, FitContext], Regression | None]
    most_rows: int
    is_complete: Callable[[Regression], bool] = lambda _: False  # whether more rows would teach it nothing


@stored("regressions")
class Regressions:
    by_column: list[Regression | None]
    scales: Floats  # [columns, 2]: the means and the standard deviations

    def predict(self, batch: Batch) -> Estimates:
        found = {}
        for column in batch.spans:
            if not (regression := self.by_column[column]):
                continue
            outputs = regression.predict(batch, batch.rows_of(column))
            if levels := batch.levels[column]:
                probabilities = np.maximum(outputs, 1e-4 / levels)
                found[column] = probabilities / probabilities.sum(1, keepdims=True)
            else:
                mean, deviation = self.scales[column].tolist()
                found[column] = outputs * deviation + mean
        return Estimates.by_column(batch, found)


def can_keep(plan: RegressionPlan, member: Regressions, sample: Matrix) -> bool:
    """Complete regressions gain nothing from more rows, unless those put a column on a new scale."""
    if not all(regression and plan.is_complete(regression) for regression in member.by_column):
        return False
    stretch = column_scales(sample.values)[:, 1] / member.scales[:, 1]
    return bool((abs(np.log10(stretch)) < 1).all())


def fit_regressions(
    plans: list[RegressionPlan],
    kept: Mapping[str, Regressions],
    mixtures: Mixtures,
    sample: Matrix,
    passes: int,
    context: FitContext,
) -> list[Regressions]:
    """Fits the members that are not `kept`. Each pass hides some columns, and learns them."""
    levels, scales = sample.schema.levels, column_scales(sample.values)
    members = {plan.name: kept.get(plan.name) or Regressions([None] * len(levels), scales) for plan in plans}
    if len(levels) == 1 or len(kept) == len(plans):
        return list(members.values())
    passes, most_rows = min(len(levels), passes), max(plan.most_rows for plan in plans)

    def run_pass(work: tuple[int, FitContext]) -> None:
        columns, own_context = list(range(work[0], len(levels), passes)), work[1]
        values = sample.values[holding_first_cells(~np.isnan(sample.values[:, columns]), most_rows)]
        completed, variances = mixtures.without(values, sample.schema.with_partners(columns), context.device)
        for column in columns:
            rows, (mean, deviation) = np.flatnonzero(~np.isnan(values[:, column])), scales[column]
            target = values[rows, column] if levels[column] else (values[rows, column] - mean) / deviation
            task = RegressionTask(column, mixtures.encoding, completed, variances, rows, target, {})
            for plan in plans:
                member = members[plan.name]
                if plan.name not in kept and len(rows) >= FEWEST_ROWS:
                    member.by_column[column] = plan.fit(task, own_context)
                if regression := member.by_column[column]:
                    task.earlier[plan.name] = regression

    with one_torch_thread():
        for done, _ in enumerate(in_parallel(run_pass, [(first, context.spawn()) for first in range(passes)]), 1):
            context.report(done / passes)
    return list(members.values())
