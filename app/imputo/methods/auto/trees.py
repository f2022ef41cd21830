"""A member that fits gradient-boosted trees for each column, with LightGBM (Ke et al. 2017) where that is installed.

The loss is the squared error of a number, and the cross-entropy of a category. Held-back rows say when to stop.
"""

from functools import cache, partial
from importlib import import_module

import numpy as np

from imputo.array_types import Floats, Indices
from imputo.methods.auto.efforts import NARROW_TABLE, Effort
from imputo.methods.auto.kernel import GaussianProcess
from imputo.methods.contract import Batch, Completed
from imputo.methods.encoding import split_rare
from imputo.methods.regressions import RegressionPlan, RegressionTask
from imputo.numerics.fit_context import FitContext
from imputo.numerics.forest import Forest, arrays_from_lightgbm
from imputo.numerics.matrix import Matrix, frequencies
from imputo.stored import stored

FEWEST_ROWS = 40
MOST_CLASSES = 30
REPEATABLE = {"deterministic": True, "force_col_wise": True, "num_threads": 1, "verbosity": -1}


@cache
def trees_available() -> bool:
    try:
        import_module("lightgbm")
    except (ImportError, OSError):  # The second comes where its OpenMP library is missing.
        return False
    return True


def _inputs(completed: Completed, rows: Indices, chosen: Indices) -> np.ndarray:
    """`chosen` counts each column's cell as it is, and then each feature as completed."""
    both = np.concatenate([completed.cells.take(rows, 0), completed.features.take(rows, 0)], 1, dtype=np.float32)
    return both.take(chosen, 1)


@stored("boosted-trees")
class BoostedTrees:
    forest: Forest
    chosen: Indices
    frequencies: Floats | None  # of a category

    def predict(self, batch: Batch, rows: Indices) -> Floats:
        sums = self.forest.predict(_inputs(batch.completed, rows, self.chosen))
        if self.frequencies is None:
            return sums
        logits = np.concatenate([np.zeros_like(sums), sums], 1) if sums.shape[1] == 1 else sums
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return split_rare(odds / odds.sum(1, keepdims=True), self.frequencies)


def _choose_inputs(task: RegressionTask) -> dict[int, bool]:
    """Takes the other columns' cells, and the completed numbers and booleans, this column's among them.

    It says of each whether it is a category. In a wide table it takes only the columns that the kernel found telling.
    """
    encoding, levels = task.encoding, task.encoding.levels
    read = list(range(len(levels)))
    if len(levels) > NARROW_TABLE and isinstance(kernel := task.earlier.get("kernel"), GaussianProcess):
        read = sorted({task.column, *encoding.owners[kernel.chosen].tolist()})
    cells = {other: levels[other] > 0 for other in read if other != task.column}
    return cells | {len(levels) + encoding.starts[other]: False for other in read if levels[other] <= 2}


def grow(inputs: Floats, is_category: list[bool], labels: Floats, classes: int, learning_rate: float, seed: int) -> str:
    """Gives LightGBM's text. The rows come in random order. A slower rate is more accurate and takes more trees."""
    import lightgbm

    settings = {
        "objective": {0: "l2", 2: "binary"}.get(classes, "multiclass"),
        "num_class": classes if classes > 2 else 1,
        "learning_rate": learning_rate,
        "num_leaves": int(np.clip(len(labels) ** 0.5 / (4 if classes else 2.5), 4, 63)),
        "min_data_in_leaf": 8,
        "min_sum_hessian_in_leaf": 0.3,
        "lambda_l2": 3.0,
        "feature_fraction": 0.5,
        "max_bin": 63,
        "cat_smooth": 20,
        "min_data_per_group": 30,
        "max_cat_to_onehot": 8,
        "seed": seed,
    } | REPEATABLE
    split, categorical = len(labels) // (6 if len(labels) < 3000 else 10), np.flatnonzero(is_category).tolist()
    learned = lightgbm.Dataset(inputs[split:], labels[split:], categorical_feature=categorical, params=settings)
    checked = learned.create_valid(inputs[:split], labels[:split])
    rounds, stopping = round(25 / learning_rate), lightgbm.early_stopping(round(1 / learning_rate), verbose=False)
    booster = lightgbm.train(settings, learned, rounds, [checked], callbacks=[stopping], keep_training_booster=True)
    return booster.model_to_string()


def _fit(task: RegressionTask, context: FitContext, learning_rate: float) -> BoostedTrees | None:
    if isinstance(task.previous, BoostedTrees):
        return task.previous  # A sixth more rows would hardly improve them.
    if len(task.rows) < FEWEST_ROWS:
        return None
    levels, is_category = task.encoding.levels[task.column], _choose_inputs(task)
    chosen, classes = np.array(list(is_category)), min(levels, MOST_CLASSES)
    inputs, labels = _inputs(task.completed, task.rows, chosen), task.target
    if levels:
        labels = labels.clip(max=classes - 1)
    text = grow(inputs, list(is_category.values()), labels, classes, learning_rate, context.seed())
    forest = Forest(**arrays_from_lightgbm(text))
    return BoostedTrees(forest, chosen, frequencies(task.target, levels) if levels else None)


def plan(data: Matrix, effort: Effort) -> list[RegressionPlan]:
    if not effort.tree_learning_rate or not trees_available():
        return []
    fit = partial(_fit, learning_rate=effort.tree_learning_rate)
    return [RegressionPlan("trees", fit, effort.rows, effort.repeats)]
