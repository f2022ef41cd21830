"""The members of `auto`, which is a stacked ensemble (Wolpert 1992; Breiman 1996)."""

from collections.abc import Callable, Sequence

import numpy as np

from imputo.methods import mixtures
from imputo.methods.auto import cumulative, kernel, network, trees, variational, warped_kernel
from imputo.methods.auto.efforts import Effort
from imputo.methods.contract import MemberPlan
from imputo.methods.ensemble import Plan
from imputo.methods.regressions import RegressionPlan
from imputo.numerics.matrix import Matrix

# These follow the mixtures. From the whole table and the effort, each plans its members, or none if they would not pay.
MEMBERS: list[Callable[[Matrix, Effort], Sequence[MemberPlan | RegressionPlan]]] = [
    kernel.plan,
    warped_kernel.plan,
    trees.plan,
    cumulative.plan,
    network.plan,
    variational.plan,
]


def plan(data: Matrix, effort: Effort) -> Plan:
    effort, rows = effort.for_width(len(data.schema.levels)), len(data.values)
    gaps = np.isnan(data.values[np.linspace(0, rows - 1, min(rows, effort.rows)).astype(int)])
    recipes = mixtures.recipes_for(gaps, data.schema.levels, effort.mixture_work, effort.mixture_sizes)
    plans = [own for plan_members in MEMBERS for own in plan_members(data, effort)]
    members = [own for own in plans if isinstance(own, MemberPlan)]
    regressions = [own for own in plans if isinstance(own, RegressionPlan)]
    return Plan(members, regressions, recipes, effort.schedule, effort.budget, effort.rows, effort.passes)
