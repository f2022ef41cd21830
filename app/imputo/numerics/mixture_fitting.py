"""Where EM starts, how its covariances are shrunk, and how many rows its rounds see."""

import math
from dataclasses import dataclass

import numpy as np

from imputo.numerics.arrays import Array, as_float32, beside, library, to_host, zeros
from imputo.numerics.conditioning import in_batches
from imputo.numerics.matrix import Run
from imputo.numerics.mixture import Mixture, Prior

CURVE = "Mixtures: negative log-likelihood of a row"


@dataclass(frozen=True)
class Schedule:
    """Early rounds see only the first rows, which come in random order."""

    early_rounds: int
    early_rows: int
    full_rounds: int


def _refine(mixture: Mixture, encoded: Array, prior: Prior, schedule: Schedule, run: Run) -> Mixture:
    encoded, rounds = as_float32(encoded), schedule.early_rounds + schedule.full_rounds
    batches = in_batches(encoded[:, :, : schedule.early_rows], len(mixture.means))
    for done in range(rounds):
        if done == schedule.early_rounds and encoded.shape[2] > schedule.early_rows:
            batches = in_batches(encoded, len(mixture.means))
        mixture, likelihood = mixture.improved(batches, prior)
        run.record(CURVE, -likelihood)
        run.report((done + 1) / rounds)
    return mixture


def fit_singles(encoded: Array, spaces: list[int], floor: np.ndarray, schedule: Schedule, run: Run) -> Mixture:
    """A one-component fit in each of the `spaces`. `floor` is the variance that each adds to each slot."""
    xp, (_, slots, rows) = library(encoded), encoded.shape
    width, chosen = slots - 1, beside(np.array(spaces), encoded)
    sample = encoded[:, :, : schedule.early_rows][chosen]
    seen = sample == sample
    means = xp.where(seen, sample, 0.0).sum(2) / seen.sum(2).clip(min=1)
    # Starting from the covariances of the mean-filled rows saves several rounds.
    centred = xp.where(seen, sample - means[..., None], 0.0)[:, :-1]
    identity = beside(np.eye(width), encoded)
    start = centred @ centred.mT / max(1, centred.shape[2]) + 0.05 * identity
    # Few rows for the width call for more shrinkage towards independent columns.
    prior_rows = zeros(encoded, len(spaces)) + min(3.0, 10 * (width / max(1, rows)) ** 2 + 0.01)
    mixture = Mixture.of([1] * len(spaces), chosen, zeros(encoded, len(spaces)) + 1, means, start)
    return _refine(mixture, encoded, Prior(identity, prior_rows, beside(floor, encoded)), schedule, run)


def fit_mixtures(
    encoded: Array,
    singles: Mixture,
    fits: list[tuple[int, int, float]],
    floor: np.ndarray,
    schedule: Schedule,
    run: Run,
) -> Mixture:
    """Each fit is (its single, its size, its shrinkage). It starts from random rows, shaped like that single."""
    xp, width = library(encoded), encoded.shape[1] - 1
    sizes = [size for _, size, _ in fits]
    single, size_of, shrinkage = (np.repeat(column, sizes) for column in zip(*fits, strict=True))
    own = beside(single, encoded)
    picked = encoded[:, :, beside(run.random().integers(encoded.shape[2], size=len(single)), encoded)]
    each = beside(np.arange(len(single)), encoded)
    expected = singles.posterior(picked, beside(np.eye(len(singles.sizes)), encoded)).means[each, :, own]
    cells = picked[singles.spaces[own], :, each]
    starts = xp.where(cells == cells, cells, expected)
    starts[:, -1] = 0
    overall = np.linalg.inv(to_host(singles.precisions)[:, :-1, :-1])[single]
    blurred = beside(overall * (0.7 + 0.3 * np.eye(width)), encoded)
    mixture = Mixture.of(sizes, singles.spaces[own], beside(1 / size_of, encoded), starts, blurred)
    shrunk = overall * (size_of ** -(1 / math.sqrt(width)))[:, None, None]
    prior = Prior(*(beside(part, encoded) for part in (shrunk, shrinkage * (width + 2), floor[single])))
    return _refine(mixture, encoded, prior, schedule, run)
