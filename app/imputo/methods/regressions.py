"""Members with one regression for each column, on the other columns as the first mixture completes them.

While a column is learned, the mixture must not see it, or its completions would give the answer away.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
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
FEWEST_ROWS_TO_BUILD_ON = 1500
TUNING_SHARE_OF_A_REPEAT = 0.6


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
    previous: Regression | None = None  # For the final fit, this is what the member learned in a large fold.
    tuning_share: float = 1.0  # Fits that are averaged tune on different rows, so that their errors differ.


@dataclass(frozen=True)
class RegressionPlan:
    name: str
    fit: Callable[[RegressionTask, FitContext], Regression | None]
    most_rows: int
    repeats: int = 1  # The final fit averages so many fits.


@stored("averaged-regression")
class Averaged:
    parts: list[Regression]

    def predict(self, batch: Batch, rows: Indices) -> Floats:
        return np.mean([part.predict(batch, rows) for part in self.parts], 0)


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


def can_build_on(member: Regressions, sample: Matrix) -> bool:
    """What a fold learned of a long table still holds for all rows, unless those put a column on a new scale."""
    stretch = column_scales(sample.values)[:, 1] / member.scales[:, 1]
    return len(sample.values) >= FEWEST_ROWS_TO_BUILD_ON and bool((abs(np.log10(stretch)) < 0.3).all())


def _with_repeats(first: Regression, plan: RegressionPlan, task: RegressionTask, context: FitContext) -> Regression:
    """Each repeat takes the rows in another order, which chooses those that it tunes on and those that it keeps."""
    parts = [first]
    for _ in range(plan.repeats - 1):
        order = context.random().permutation(len(task.rows))
        shuffled = replace(task, rows=task.rows[order], target=task.target[order])
        if part := plan.fit(replace(shuffled, tuning_share=TUNING_SHARE_OF_A_REPEAT), context):
            parts.append(part)
    return Averaged(parts) if len(parts) > 1 else first


def fit_regressions(
    plans: list[RegressionPlan],
    previous: Mapping[str, Regressions],
    mixtures: Mixtures,
    sample: Matrix,
    passes: int,
    context: FitContext,
) -> list[Regressions]:
    """Each pass hides some columns, and learns them. A member may build on its `previous` fit."""
    levels = sample.schema.levels
    scales = next(iter(previous.values())).scales if previous else column_scales(sample.values)
    members = {plan.name: Regressions([None] * len(levels), scales) for plan in plans}
    if len(levels) == 1 or not plans:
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
                is_long = plan.name in previous and len(rows) >= FEWEST_ROWS_TO_BUILD_ON
                own = replace(task, previous=previous[plan.name].by_column[column]) if is_long else task
                if len(rows) >= FEWEST_ROWS and (regression := plan.fit(own, own_context)):
                    task.earlier[plan.name] = regression
                    members[plan.name].by_column[column] = _with_repeats(regression, plan, task, own_context)

    with one_torch_thread():
        for done, _ in enumerate(in_parallel(run_pass, [(first, context.spawn()) for first in range(passes)]), 1):
            context.report(done / passes)
    return list(members.values())
