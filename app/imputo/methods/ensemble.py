"""The members of a method, fitted and run together. Calibration then weighs their estimates."""

from dataclasses import dataclass, field, replace

import numpy as np

from imputo.array_types import Floats
from imputo.methods.circular import in_the_plane, on_the_circle
from imputo.methods.contract import Batch, Estimates, Member, MemberPlan
from imputo.methods.mixtures import Mixtures, Recipe
from imputo.methods.regressions import RegressionPlan, Regressions, can_build_on, fit_regressions
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix
from imputo.numerics.mixture_fitting import Schedule
from imputo.stored import stored


@dataclass(frozen=True)
class Budget:
    """What calibration and the sampler may spend."""

    held_out_cells: int = 1000  # how many to aim for; each fold that it takes costs one more fit
    most_held_out_cells: int = 30_000
    folds: int = 5
    spare_share: float = 0.02  # If no more of the rows than this were held out, the method is not fitted again.
    calibration_steps: int = 600
    sampler_rows: int = 0  # With none, draws come from the calibrated distributions alone.
    sampler_work: float = 2e6  # rows times regressions times rounds
    lesson_rows: int = 60_000  # in the copies of a table with groups or time, from which related rows are weighed
    lesson_learning_rate: float | None = 0.1  # of the trees that learn from those


@dataclass(frozen=True)
class Plan:
    """Every method starts with mixtures. Without recipes they are one linear model, which only gives signals."""

    members: list[MemberPlan]
    regressions: list[RegressionPlan] = field(default_factory=list)
    recipes: dict[str, Recipe] = field(default_factory=dict)
    schedule: Schedule = field(default_factory=lambda: Schedule(6, 2000, 2))
    budget: Budget = field(default_factory=Budget)
    sample_rows: int = 4000
    passes: int = 32  # over the rows, to complete them without each column; a wider table hides several in one


def _side_by_side(estimates: list[Floats]) -> Floats:
    """Where a member has no estimate, as for a column with too few cells, the first one stands in."""
    joined = np.concatenate(estimates, 1)
    return np.where(lacking, joined[:, :1], joined) if np.count_nonzero(lacking := np.isnan(joined)) else joined


@stored("ensemble")
class Ensemble:
    names: list[str]  # of the estimates
    members: list[Member]

    def predict(self, batch: Batch) -> Estimates:
        return on_the_circle(self._predict, batch) if batch.schema.circles else self._predict(batch)

    def _predict(self, batch: Batch) -> Estimates:
        found = [member.predict(batch) for member in self.members]
        return Estimates(
            _side_by_side([own.numbers for own in found]),
            {column: _side_by_side([own.categories[column] for own in found]) for column in found[0].categories},
            # The mixtures' signals come last, since calibration starts from the very last: what a line leaves open.
            np.concatenate([own.signals for own in reversed(found)], 1),
            found[-1].raw,
        )


def fit_ensemble(plan: Plan, data: Matrix, context: FitContext, earlier: Ensemble | None = None) -> Ensemble:
    """The final fit may build on the `earlier` fit of a fold. A fold must never start from another."""
    data = in_the_plane(data)
    sample, previous, transforms = data.sample(plan.sample_rows, context), {}, None
    first, *later = earlier.members if earlier else [None]
    for own, member in zip(plan.regressions, later, strict=False):
        if isinstance(first, Mixtures) and isinstance(member, Regressions) and can_build_on(member, sample):
            previous[own.name], transforms = member, first.encoding.transforms
    # These are rough shares of the time, for the progress.
    costs = [len(plan.recipes), 3 * len(plan.regressions)] + [5] * len(plan.members)
    mixing, regressing, *others = context.split(costs)
    mixtures = Mixtures.fit(sample, list(plan.recipes.values()), plan.schedule, mixing, transforms)
    # A fold only weighs and calibrates the members, and one fit of each does for that.
    plans = plan.regressions if earlier else [replace(own, repeats=1) for own in plan.regressions]
    regressions = fit_regressions(plans, previous, mixtures, sample, plan.passes, regressing)
    members = [own.fit(data, part) for own, part in zip(plan.members, others, strict=True)]
    names = [*plan.recipes, *(own.name for own in plan.regressions), *(own.name for own in plan.members)]
    return Ensemble(names, [mixtures, *regressions, *members])
