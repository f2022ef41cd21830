"""The sampler alone, which is much quicker to train than a model."""

import numpy as np
import torch
from scipy.spatial.distance import cdist

from imputo.draws.chained import fit_sampler
from imputo.draws.noise import RowNoise
from imputo.numerics.fit_context import FitContext


def drawn_tables(data, seed=0, count=20):
    """[draws, rows, columns]. Each gap starts from one of the ten rows that are nearest in the complete columns."""
    random, gaps = np.random.default_rng(seed), np.isnan(data.values)
    tables = np.tile(data.values, (count, 1, 1))
    complete = data.values[:, ~gaps.any(0)]
    for column, missing in enumerate(gaps.T):
        nearest = cdist(complete[missing], complete[~missing]).argsort()[:, :10]
        donors = np.take_along_axis(nearest, random.integers(10, size=(len(nearest), count)), 1)
        tables[:, missing, column] = data.values[~missing, column][donors.T]
    sampler = fit_sampler(data, tables[0], 3e5, FitContext(torch.Generator().manual_seed(seed)))
    sampler.refine(tables, gaps, RowNoise.of(seed, map(str, range(len(gaps))), data.values), data.schema.drawing_order)
    return tables
