"""A member that fits boosted trees for each column, with LightGBM where that is installed."""

from functools import cache, cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor

from imputo.errors import SetupError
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
    frequencies: Tensor | None

    @classmethod
    def fit(cls, inputs: Tensor, categorical: list[int], target: Tensor, levels: int, pace: float, run: Run) -> Self:
        """`pace` is the learning rate: slower is more accurate and takes more trees."""
        import lightgbm

        classes = min(levels, MOST_CLASSES)
        features, labels = inputs.cpu().numpy(), (target.clamp(max=classes - 1) if levels else target).cpu().numpy()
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
            "num_threads": 1 if len(labels) < 5000 else torch.get_num_threads(),
            "verbosity": -1,
        }
        everything = lightgbm.Dataset(features, labels, categorical_feature=categorical, params=settings)
        order = run.subset(len(labels), len(labels)).tolist()
        checked, learned = (
            everything.subset(sorted(rows)) for rows in (order[: len(order) // 6], order[len(order) // 6 :])
        )
        stopping = lightgbm.early_stopping(round(1 / pace), verbose=False)
        booster = lightgbm.train(settings, learned, round(25 / pace), [checked], callbacks=[stopping])
        booster = lightgbm.train(settings, everything, booster.best_iteration)
        return cls(booster.model_to_string(), frequencies(target, levels) if levels else None)

    @cached_property
    def booster(self) -> "lightgbm.Booster":
        if not trees_available():
            raise SetupError("This model has boosted trees. Install lightgbm, or train the model again here.")
        import lightgbm

        return lightgbm.Booster(model_str=self.booster_text)

    def predict(self, inputs: Tensor) -> Tensor:
        found = self.booster.predict(inputs.cpu().numpy(), num_threads=1)
        outputs = torch.as_tensor(found, device=inputs.device).view(len(inputs), -1)
        if self.frequencies is None:
            return outputs
        if outputs.shape[1] == 1:
            return torch.cat([1 - outputs, outputs], 1)
        rare = self.frequencies[outputs.shape[1] - 1 :]
        return torch.cat([outputs[:, :-1], outputs[:, -1:] * rare / rare.sum()], 1)
