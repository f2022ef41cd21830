"""A member that fits boosted trees for each column, with LightGBM where that is installed."""

from functools import cache, cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Self

import numpy as np

from imputo.errors import SetupError
from imputo.methods.auto.space import spread_over_rare
from imputo.numerics.arrays import Array, beside, library, to_host
from imputo.numerics.matrix import Run, frequencies
from imputo.stored import stored

if TYPE_CHECKING:
    import lightgbm

FEWEST_ROWS = 40
MOST_CLASSES = 30


@cache
def trees_available() -> bool:
    try:
        import_module("lightgbm")
    except (ImportError, OSError):  # the second where its OpenMP library is missing
        return False
    return True


@stored("tree-column")
class TreeColumn:
    booster_text: str
    chosen: list[int]
    frequencies: Array | None

    @classmethod
    def fit(
        cls, inputs: np.ndarray, chosen: dict[int, bool], target: np.ndarray, levels: int, pace: float, run: Run
    ) -> Self:
        """`chosen` says of each input to read whether it is a category. The rows come in random order.

        `pace` is the learning rate: slower is more accurate and takes more trees.
        """
        import lightgbm

        classes = min(levels, MOST_CLASSES)
        features, labels = inputs[:, list(chosen)], target.clip(max=classes - 1) if levels else target
        categorical = [position for position, is_category in enumerate(chosen.values()) if is_category]
        settings = {
            "objective": "l2" if not levels else "binary" if classes == 2 else "multiclass",
            "num_class": classes if classes > 2 else 1,
            "learning_rate": pace,
            "num_leaves": int(np.clip(len(labels) ** 0.5 / (4 if levels else 2.5), 4, 63)),
            "min_data_in_leaf": 8,
            "min_sum_hessian_in_leaf": 0.3,
            "lambda_l2": 3.0,
            "feature_fraction_bynode": 0.5,
            "max_bin": 127,
            "cat_smooth": 20,
            "min_data_per_group": 30,
            "max_cat_to_onehot": 8,
            "seed": run.seed(),
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": 1,
            "verbosity": -1,
        }
        split = len(labels) // (6 if len(labels) < 3000 else 10)
        learned = lightgbm.Dataset(features[split:], labels[split:], categorical_feature=categorical, params=settings)
        checked = learned.create_valid(features[:split], labels[:split])
        stopping = lightgbm.early_stopping(round(1 / pace), verbose=False)
        booster = lightgbm.train(
            settings, learned, round(25 / pace), [checked], callbacks=[stopping], keep_training_booster=True
        )
        return cls(booster.model_to_string(), list(chosen), frequencies(target, levels) if levels else None)

    @cached_property
    def booster(self) -> "lightgbm.Booster":
        if not trees_available():
            raise SetupError("This model has boosted trees. Install lightgbm, or train the model again here.")
        import lightgbm

        return lightgbm.Booster(model_str=self.booster_text)

    def predict(self, inputs: Array) -> Array:
        found = self.booster.predict(to_host(inputs[:, self.chosen]), num_threads=1)
        outputs = beside(found, inputs).reshape(len(inputs), -1)
        if self.frequencies is None:
            return outputs
        if outputs.shape[1] == 1:
            return library(inputs).concatenate([1 - outputs, outputs], 1)
        return spread_over_rare(outputs, self.frequencies)
