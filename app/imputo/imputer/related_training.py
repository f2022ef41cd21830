"""Trains the core of a table with groups or time."""

import numpy as np

from imputo.array_types import Floats, Mask
from imputo.calibration.assessment import assess
from imputo.calibration.evidence import Accuracy, Evidence, SeriesEvidence
from imputo.calibration.fitting import RELATED, Calibrator
from imputo.draws.chained import sampler_rows
from imputo.imputer.core import FilledColumn, FillRequest
from imputo.imputer.fingerprints import rare_and_common_rows
from imputo.imputer.related_core import RelatedCore
from imputo.methods.ensemble import Budget, Plan
from imputo.multilevel.sampler import MultilevelSampler, fit_multilevel_sampler
from imputo.numerics.fit_context import FitContext
from imputo.numerics.layout import Layout
from imputo.numerics.matrix import Matrix
from imputo.related.history import History
from imputo.related.sampling import sample_rows
from imputo.related.training import train_related

ROWS_FOR_EVIDENCE = 3000
SERIES_SHOWN, MOST_ROWS_SHOWN = 4, 120


def _shown_series(data: Matrix, layout: Layout, column: int, filled: FilledColumn) -> SeriesEvidence | None:
    """Takes the stretch in which gaps and values are most evenly matched."""
    assert layout.times is not None
    gaps, rows = np.isnan(data.values[:, column]), layout.order[~np.isnan(layout.times[layout.order])]
    series = layout.series[rows]
    stretches = np.cumsum((np.arange(len(rows)) - series.searchsorted(series)) % MOST_ROWS_SHOWN == 0)
    matched = np.minimum(np.bincount(stretches, gaps[rows]), np.bincount(stretches, ~gaps[rows]) / 2)
    if not len(rows) or matched.max() < 1:
        return None
    rows, fills = rows[stretches == matched.argmax()], np.full((len(gaps), 3), np.nan)
    fills[gaps] = np.column_stack([filled.fill, filled.intervals])
    return SeriesEvidence(column, layout.times[rows], data.values[rows, column], fills[rows, 0], fills[rows, 1:])


def _series_evidence(data: Matrix, layout: Layout, found: dict[int, FilledColumn]) -> list[SeriesEvidence]:
    """It shows the numbers that have the most gaps and that change in time."""
    if layout.times is None:
        return []
    numbers = [column for column in found if data.schema.variables[column].is_numeric]
    shown = []
    for column in sorted(numbers, key=lambda column: -len(found[column].fill)):
        series = _shown_series(data, layout, column, found[column])
        if series and np.nanmin(series.values) < np.nanmax(series.values):
            shown.append(series)
    return shown[:SERIES_SHOWN]


def _count_copies(accuracy: Accuracy, copied_share: float, certainty: float) -> None:
    """The held-out cells of a constant are those with nothing to copy from, but its real gaps may be of both kinds."""
    rest = 1 - copied_share
    accuracy.right = copied_share * certainty + rest * accuracy.right
    if accuracy.related_right is not None:
        accuracy.related_right = copied_share * certainty + rest * accuracy.related_right
    if accuracy.rmse is not None and accuracy.related_rmse is not None:
        accuracy.rmse, accuracy.related_rmse = accuracy.rmse * rest**0.5, accuracy.related_rmse * rest**0.5


def _fit_sampler(
    core: RelatedCore,
    data: Matrix,
    layout: Layout,
    gaps: Mask,
    found: dict[int, FilledColumn],
    budget: Budget,
    context: FitContext,
) -> MultilevelSampler:
    """`data` has the constants copied, and `found` has one draw for each of the `gaps` that it had before."""
    completed, constant_in = data.values.copy(), [-1] * gaps.shape[1]
    for column, filled in found.items():
        completed[gaps[:, column], column] = filled.draws[:, 0]
    for constant in core.related.constants:
        constant_in[constant.column] = constant.pool if constant.pool < layout.depth else -1
    return fit_multilevel_sampler(data, completed, layout, constant_in, budget.sampler_work, context)


def train_with_structure(plan: Plan, data: Matrix, layout: Layout, context: FitContext) -> tuple[RelatedCore, Evidence]:
    budget, has_sampler = plan.budget, plan.budget.sampler_rows > 0
    fits_end = 0.75 if has_sampler else 0.95
    trained = train_related(plan, data, layout, context.part(0, fits_end))
    calibrator = Calibrator(trained.data, trained.held_out, budget.calibration_steps, context, RELATED)
    history = History.of(trained.data.values, layout)
    core = RelatedCore(trained.ensemble, calibrator.calibration, None, trained.related, history)

    about = sampler_rows(budget, len(trained.held_out)) if has_sampler else ROWS_FOR_EVIDENCE
    rows = sample_rows(data, layout, about, context.random())
    sample, layout = data.take(rows), layout.take(rows)
    gaps, keys = np.isnan(sample.values), list(map(str, rows))
    request = FillRequest(draws=int(has_sampler), seed=context.seed(), keys=keys, device=context.device, layout=layout)
    found = core.fill(sample, gaps, request)
    none: Floats = np.zeros(0)
    columns = [
        assess(calibrator, column, found[column].fill if column in found else none, simple)
        for column, simple in enumerate(trained.simple_fills)
    ]
    for constant in trained.related.constants:
        sent, left = (np.isnan(own.values[:, constant.column]).sum() for own in (data, trained.data))
        _count_copies(columns[constant.column].accuracy, float(1 - left / sent) if sent else 0.0, constant.certainty)
    series = _series_evidence(sample, layout, found)
    evidence = Evidence(columns, dict(context.curves), *rare_and_common_rows(data.values), series)
    if has_sampler:
        core.multilevel = _fit_sampler(
            core, trained.data.take(rows), layout, gaps, found, budget, context.part(fits_end, 1)
        )
    return core, evidence
