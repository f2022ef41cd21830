"""The multilevel sampler alone, which is much quicker to train than a model."""

import numpy as np
import pandas as pd
import torch

from imputo.draws.noise import RowNoise
from imputo.multilevel.sampler import fit_multilevel_sampler
from imputo.numerics.fit_context import FitContext
from imputo.numerics.layout import Layout
from imputo.numerics.matrix import Matrix
from imputo.schema.variables import Schema, Variable


class Related:
    """A frame as the sampler sees it. Booleans and texts are categories, and the groups are no columns."""

    def __init__(self, frame, groups=(), time=None, cycles=()):
        self.frame, self.labels, variables, columns = frame, {}, [], []
        for name, cells in frame.drop(columns=list(groups)).items():
            if cells.dtype.kind in "fi":
                is_whole = (cells.dropna() % 1 == 0).all()
                variables.append(Variable(name, "integer" if is_whole else "number"))
                columns.append(cells.to_numpy(float))
            else:
                codes, self.labels[name] = pd.factorize(cells, sort=True)
                variables.append(Variable(name, "category", levels=len(self.labels[name])))
                columns.append(np.where(codes < 0, np.nan, codes))
        self.data = Matrix(np.column_stack(columns), Schema(variables))
        keys = np.array([pd.factorize(frame[name], sort=True)[0] + 1 for name in groups], np.uint64)
        self.layout = Layout(keys.reshape(-1, len(frame)).T, frame[time].to_numpy(float) if time else None, cycles)
        self.constant_in = [
            next((at for at, name in enumerate(groups) if frame.groupby(name)[own.name].nunique().max() == 1), -1)
            for own in variables
        ]

    def first_draws(self, count, seed=0):
        """The poorest start: any observed value of the column."""
        random, tables = np.random.default_rng(seed), np.tile(self.data.values, (count, 1, 1))
        for column, gaps in enumerate(np.isnan(self.data.values).T):
            tables[:, gaps, column] = random.choice(self.data.values[~gaps, column], (count, gaps.sum()))
        return tables

    def fit(self, seed=0, work=2e6):
        context = FitContext(torch.Generator().manual_seed(seed))
        return fit_multilevel_sampler(self.data, self.first_draws(1)[0], self.layout, self.constant_in, work, context)

    def refined(self, sampler, tables, seed=0, rows=slice(None)):
        tables, values = tables[:, rows].copy(), self.data.values[rows]
        noise = RowNoise.of(seed, [""] * len(values), values)
        sampler.refine(tables, np.isnan(values), noise, self.layout.take(rows))
        return tables

    def draws(self, count=20, seed=0, work=2e6):
        """Gives completed frames."""
        tables = self.refined(self.fit(seed, work), self.first_draws(count, seed), seed)
        names = [variable.name for variable in self.data.schema.variables]
        return [self.frame.assign(**dict(map(self._column, names, table.T))) for table in tables]

    def _column(self, name, values):
        return name, np.asarray(self.labels[name])[values.astype(int)] if name in self.labels else values
