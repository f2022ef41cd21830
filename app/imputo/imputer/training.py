"""Trains a core from arrays and a schema: it fits the method, calibrates it on held-out cells, and fits the sampler."""

import numpy as np

from imputo.array_types import Floats
from imputo.calibration.assessment import assess
from imputo.calibration.evidence import Evidence
from imputo.calibration.fitting import Calibrator
from imputo.calibration.holdout import cross_validate
from imputo.calibration.pruning import prune
from imputo.draws.chained import fit_sampler, sampler_rows
from imputo.imputer.core import Core, FillRequest
from imputo.imputer.fingerprints import rare_and_common_rows
from imputo.methods.ensemble import Plan
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix
from imputo.numerics.threads import in_parallel

ROWS_FOR_EVIDENCE = 1000


def _fill_own_gaps(core: Core, data: Matrix, draw: bool, context: FitContext) -> tuple[list[Floats], Floats]:
    """Gives each column's fills, and the rows with a draw in their gaps."""
    gaps, keys = np.isnan(data.values), list(map(str, range(len(data.values))))
    request = FillRequest(level=None, draws=int(draw), seed=context.seed(), keys=keys, device=context.device)
    completed, fills = data.values.copy(), list[Floats]([np.zeros(0)] * gaps.shape[1])
    for column, filled in core.fill(data, gaps, request).items():
        fills[column] = filled.fill
        if draw:
            completed[gaps[:, column], column] = filled.draws[:, 0]
    return fills, completed


def train(plan: Plan, data: Matrix, context: FitContext) -> tuple[Core, Evidence]:
    budget, has_sampler = plan.budget, plan.budget.sampler_rows > 0
    fits_end = 0.8 if has_sampler else 0.95
    ensemble, held_out = cross_validate(plan, data, context.part(0, fits_end))
    prune(ensemble, held_out, data.schema)
    calibrator = Calibrator(data, held_out, budget.calibration_steps, context)
    core = Core(ensemble, calibrator.calibration, None)
    sample = data.sample(sampler_rows(budget, len(held_out)) if has_sampler else ROWS_FOR_EVIDENCE, context)
    fills, completed = _fill_own_gaps(core, sample, has_sampler, context)
    columns = list(in_parallel(lambda column: assess(calibrator, column, fills[column]), range(len(fills))))
    evidence = Evidence(columns, dict(context.curves), *rare_and_common_rows(data.values))
    if has_sampler:
        core.sampler = fit_sampler(sample, completed, budget.sampler_work, context.part(fits_end, 1))
    return core, evidence
