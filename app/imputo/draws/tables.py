"""Draws completed tables: first from the predictive distributions, and then through the sampler if there is one.

A row's numbers take their levels from the Gaussian copula, u = Phi(L z) with z standard normal, and their values from
each one's quantile function.
"""

import numpy as np
from scipy.special import ndtr

from imputo.array_types import Floats
from imputo.calibration.predictive import PredictiveDistribution
from imputo.calibration.training_range import FAR_OUTSIDE
from imputo.draws.chained import ChainedSampler
from imputo.draws.noise import RowNoise, choose


def _refine(tables: Floats, distribution: PredictiveDistribution, sampler: ChainedSampler, noise: RowNoise) -> None:
    """The regressions know nothing of a cell far outside the training range.

    So the gaps that depend on one keep their wide draws, and the others are redrawn as if it all lay within the range.
    """
    seen, gaps = distribution.calibration.range, np.isnan(distribution.batch.values)
    gaps &= ~distribution.batch.schema.anchored(gaps)
    for column, circle in distribution.batch.schema.circles.items():
        # A regression on a line cannot draw a direction, but reads one well enough.
        tables[..., column], gaps[:, column] = circle.centred(tables[..., column]), False
    far, order = distribution.outside > FAR_OUTSIDE, distribution.batch.schema.drawing_order
    if not far.any():
        sampler.refine(tables, gaps, noise, order)
        return
    kept = far | (gaps & seen.follows(far))
    within = np.where(kept, tables.clip(seen.low, seen.high), tables)
    sampler.refine(within, gaps & ~kept, noise, order)
    np.copyto(tables, within, where=~kept)
    sampler.confine(tables, gaps)


def draw_tables(
    distribution: PredictiveDistribution, sampler: ChainedSampler | None, count: int, noise: RowNoise
) -> Floats:
    """[draws, rows, columns]"""
    batch = distribution.batch
    tables = np.tile(batch.values, (count, 1, 1))
    for column, probabilities in distribution.probabilities.items():
        at = batch.rows_of(column)
        tables[:, at, column] = choose(probabilities, noise.uniform(at, count, column, stage=0))
    numeric = slice(None), batch.rows[batch.numbers], batch.columns[batch.numbers]
    if batch.number_count:
        scores = np.tensordot(distribution.calibration.copula, noise.normal(count, tables.shape[2], stage=0), 1)
        levels = ndtr(scores.transpose(1, 2, 0)[numeric])
        # The far tail of the calibrated distribution is conjecture, and one draw from it could swamp a mean.
        tables[numeric] = distribution.quantiles(levels.clip(1e-3, 1 - 1e-3))
    if sampler:
        _refine(tables, distribution, sampler, noise)
    if batch.number_count:
        tables[numeric] = distribution.calibration.domains.of(batch.columns[batch.numbers]).snap(tables[numeric])
    return tables
