"""A member that fits a Gaussian process to a skewed number's power transform (Snelson, Rasmussen and Ghahramani 2004).

On that scale a few large values no longer rule the fit. The estimate is the mean of inv(g)(m + e), where g is the
transform, m the posterior mean and e the normal noise, by Gauss-Hermite quadrature.
"""

from dataclasses import replace
from functools import partial

from imputo.array_types import Floats, Indices
from imputo.methods.auto.efforts import Effort
from imputo.methods.auto.kernel import GaussianProcess
from imputo.methods.auto.kernel_tuning import Hyperparameters, KernelBudget
from imputo.methods.contract import Batch
from imputo.methods.encoding import TRANSFORMED, UNTRANSFORMED
from imputo.methods.mixtures import NODES, WEIGHTS
from imputo.methods.regressions import RegressionPlan, RegressionTask
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix
from imputo.numerics.power_transform import PowerTransform
from imputo.stored import stored


@stored("warped-process")
class WarpedProcess:
    process: GaussianProcess
    noise: float  # a standard deviation
    power: PowerTransform
    standard: PowerTransform  # from the column's own scale to its standard scores

    def predict(self, batch: Batch, rows: Indices) -> Floats:
        nodes = self.process.predict(batch, rows) + self.noise * NODES
        return self.standard.forward(self.power.inverse(nodes)) @ WEIGHTS[:, None]


def _fit(task: RegressionTask, context: FitContext, budget: KernelBudget) -> WarpedProcess | None:
    tables = task.encoding.transforms.table[:, :, task.encoding.starts[task.column], 0]
    power, standard = PowerTransform(tables[:, TRANSFORMED]), PowerTransform(tables[:, UNTRANSFORMED])
    if task.encoding.levels[task.column] or power.is_straight:
        return None
    previous = task.previous.process if isinstance(task.previous, WarpedProcess) else None
    warped = replace(task, target=power.forward(standard.inverse(task.target)), previous=previous)
    process = GaussianProcess.fit(warped, context, budget)
    assert process.hyperparameters is not None
    *_, noises = Hyperparameters.from_logs(process.hyperparameters).values()
    return WarpedProcess(process, float(noises.sum() ** 0.5), power, standard)


def plan(data: Matrix, effort: Effort) -> list[RegressionPlan]:
    if not effort.warped_kernel:
        return []
    fit = partial(_fit, budget=effort.kernel)
    return [RegressionPlan("kernel-warped", fit, effort.kernel.rows, effort.repeats)]
