"""Fits mixtures by EM: where it starts, its M-step, and how many rows its rounds see.

A component with n rows and the scatter W gets the covariance (W + n0 S0) / (n + n0), as if n0 more rows had the
covariance S0. That is an inverse-Wishart prior, which keeps small components from collapsing (Fraley and Raftery 2007).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imputo.array_types import Floats
from imputo.numerics.backend import CPU
from imputo.numerics.fit_context import FitContext
from imputo.numerics.mixture import Mixture, Statistics, e_step
from imputo.numerics.threads import in_parallel


@dataclass(frozen=True)
class Schedule:
    """Early rounds see only the first rows, which come in random order."""

    early_rounds: int
    early_rows: int
    full_rounds: int


class Start(NamedTuple):
    """A fit of `size` components starts from random rows, and is shaped like one of the single-component fits."""

    single: int
    size: int
    shrinkage: float


class _Prior(NamedTuple):
    covariances: Floats  # S0, without the spare feature
    rows: Floats  # n0 of each component
    floor: Floats  # [components, features]: a variance that is added at the end


def _m_step(mixture: Mixture, statistics: Statistics, rows: int, prior: _Prior) -> Mixture:
    moments, counts, _ = statistics
    total = moments[:, -1:, -1] + 1e-3
    step = moments[:, -1] / total
    step[:, -1] = 0
    scatter = (moments - total[..., None] * step[:, :, None] * step[:, None])[:, :-1, :-1]
    covariances = (scatter + prior.rows[:, None, None] * prior.covariances) / (counts + prior.rows)[:, None, None]
    covariances = (covariances + covariances.mT) / 2
    # The relative ridge outweighs the rounding of float32 sums, so the result is positive definite.
    diagonal = np.einsum("kss->ks", covariances)
    diagonal += prior.floor + 1e-5 * diagonal
    return Mixture.of(mixture.sizes, mixture.encodings, (counts + 0.5) / rows, mixture.means + step, covariances)


def _run_em(mixture: Mixture, encoded: Floats, prior: _Prior, schedule: Schedule, context: FitContext) -> Mixture:
    rounds, rows, batches = schedule.early_rounds + schedule.full_rounds, 0, []
    for done in range(rounds):
        step = e_step(mixture, context.device, np.float32)
        seen = encoded[:, :, : schedule.early_rows] if done < schedule.early_rounds else encoded
        if seen.shape[2] > rows:
            rows, batches = seen.shape[2], step.batches(seen)
        parts = in_parallel(step.statistics, batches)
        statistics = next(parts)
        for part in parts:
            statistics = Statistics(*map(np.add, statistics, part))
        mixture = _m_step(mixture, statistics, rows, prior)
        context.record("Mixtures: negative log-likelihood of a row", -float(statistics.log_likelihood) / rows)
        context.report((done + 1) / rounds)
    return mixture


def fit_singles(
    encoded: Floats, encodings: list[int], floor: Floats, schedule: Schedule, context: FitContext
) -> Mixture:
    """Fits one component in each of the `encodings`. `floor` is the variance that each adds to each feature."""
    width, rows, count = encoded.shape[1] - 1, encoded.shape[2], len(encodings)
    sample = encoded[encodings, :, : schedule.early_rows]
    means = np.nansum(sample, 2) / (~np.isnan(sample)).sum(2).clip(min=1)
    # Starting from the covariances of the mean-filled rows saves several rounds.
    centred = np.nan_to_num(sample - means[..., None])[:, :-1]
    start = centred @ centred.mT / max(1, centred.shape[2]) + 0.05 * np.eye(width)
    # Few rows for the width call for more shrinkage towards independent columns.
    prior_rows = np.full(count, min(3.0, 10 * (width / max(1, rows)) ** 2 + 0.01))
    mixture = Mixture.of([1] * count, np.array(encodings), np.ones(count), means, start)
    return _run_em(mixture, encoded, _Prior(np.eye(width), prior_rows, floor), schedule, context)


def fit_mixtures(
    encoded: Floats, singles: Mixture, starts: list[Start], floor: Floats, schedule: Schedule, context: FitContext
) -> Mixture:
    width, sizes = encoded.shape[1] - 1, [start.size for start in starts]
    single, size, shrinkage = (np.repeat(column, sizes) for column in zip(*starts, strict=True))
    each, picked = np.arange(len(single)), encoded[:, :, context.random().integers(encoded.shape[2], size=len(single))]
    expected = e_step(singles, CPU, np.float64).posterior(picked, [1] * len(singles.sizes)).means[each, :, single]
    cells = picked[singles.encodings[single], :, each]
    means = np.where(np.isnan(cells), expected, cells)
    means[:, -1] = 0
    overall = np.linalg.inv(singles.precisions[:, :-1, :-1])[single]
    mixture = Mixture.of(sizes, singles.encodings[single], 1 / size, means, overall * (0.7 + 0.3 * np.eye(width)))
    shrunk = overall * (size ** -(1 / math.sqrt(width)))[:, None, None]
    return _run_em(mixture, encoded, _Prior(shrunk, shrinkage * (width + 2), floor[single]), schedule, context)
