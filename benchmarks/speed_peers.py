"""Times another package in process, for benchmarks/speed.py: python -m benchmarks.speed_peers PEER TABLE.csv"""

import json
import sys
import warnings
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.timing import holed, three_timings, training_part


def mice_forest(table: pd.DataFrame) -> dict[str, float]:
    """Four rounds, with no mean matching."""
    import miceforest

    kernels = []

    def train(rows: pd.DataFrame) -> None:
        kernels.append(miceforest.ImputationKernel(rows, mean_match_candidates=0, random_state=0))
        kernels[0].mice(4)

    def fill(rows: pd.DataFrame) -> pd.DataFrame:
        return kernels[0].impute_new_data(rows).complete_data()

    return three_timings(table, *(partial(partial, work) for work in (train, fill, fill)), rows=3)


def scikit_learn(table: pd.DataFrame) -> dict[str, float]:
    """IterativeImputer: with random forests to train and to fill the table, and with linear models for one row."""
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    trees = RandomForestRegressor(100, max_features=1 / 3, min_samples_leaf=2, n_jobs=-1, random_state=0)
    forest, linear = IterativeImputer(trees, max_iter=4), IterativeImputer().fit(training_part(table))
    return three_timings(
        table, *(partial(partial, work) for work in (forest.fit, linear.transform, forest.transform)), rows=200
    )


PEERS = {"miceforest": mice_forest, "scikit-learn": scikit_learn}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(PEERS[sys.argv[1]](holed(Path(sys.argv[2])))))
