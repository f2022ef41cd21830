"""Other packages' imputers on the papers' cases. Runs in an environment made from ../peers-requirements.txt."""

import math
import warnings

import miceforest
import numpy as np
import pandas as pd
import torch
from hyperimpute.plugins.imputers import plugin_gain, plugin_hyperimpute, plugin_miwae, plugin_sinkhorn
from hyperimpute.plugins.imputers.plugin_softimpute import SoftImpute
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from benchmarks.papers.cases import Case, Outcome
from benchmarks.papers.runner import main

MIWAE_STEPS = 1000
MIWAE_BATCH = 64


def _train_then_test(case: Case, imputer: IterativeImputer) -> Outcome:
    filled = case.holed
    filled[~case.is_test] = imputer.fit_transform(filled[~case.is_test])
    filled[case.is_test] = imputer.transform(filled[case.is_test])
    return Outcome(filled)


def _whole_table(case: Case, plugin) -> Outcome:
    """HyperImpute's imputers fill the table that they learn from, so they see the test rows' observed cells too."""
    return Outcome(plugin.fit_transform(pd.DataFrame(case.holed)).to_numpy(float))


def ice(case: Case) -> Outcome:
    imputer = IterativeImputer(random_state=case.seed, skip_complete=True)
    return _train_then_test(case, imputer)


def miss_forest(case: Case) -> Outcome:
    """scikit-learn's form of it, with the original's 100 trees and square root of the columns at each split."""
    forest = RandomForestRegressor(max_features="sqrt", random_state=case.seed)
    imputer = IterativeImputer(forest, max_iter=4, skip_complete=True, random_state=case.seed)
    return _train_then_test(case, imputer)


def mice_forest(case: Case) -> Outcome:
    """With no mean matching, which adds noise on purpose and would lose on the error of a single fill.

    It gets the whole table, since its impute_new_data filled the test rows worse than the mean does.
    """
    table = pd.DataFrame(case.holed).rename(columns=str)
    kernel = miceforest.ImputationKernel(table, mean_match_candidates=0, random_state=case.seed)
    kernel.mice(4, num_threads=1)
    return Outcome(kernel.complete_data().to_numpy(float))


def hyper_impute(case: Case) -> Outcome:
    return _whole_table(case, plugin_hyperimpute.plugin(random_state=case.seed))


def soft_impute(case: Case) -> Outcome:
    """The paper's grid of 15 penalties at full rank. The package's default is 3 penalties at rank 2."""
    np.random.seed(case.seed)
    centre = np.nanmean(case.holed, 0)
    return Outcome(SoftImpute(maxit=100, max_rank=0, cv_len=15).fit_transform(case.holed - centre) + centre)


def sinkhorn(case: Case) -> Outcome:
    """GeomLoss's own scaling, which is six times faster than the plugin's 0.9."""
    return _whole_table(case, plugin_sinkhorn.plugin(batch_size=128, scaling=0.5, random_state=case.seed))


def gain(case: Case) -> Outcome:
    """Its n_epochs counts steps, and the default is only 100."""
    return _whole_table(case, plugin_gain.plugin(n_epochs=1000, random_state=case.seed))


def miwae(case: Case) -> Outcome:
    """The default network has a single hidden unit."""
    epochs = 1 + math.ceil(MIWAE_STEPS / (len(case.truth) // MIWAE_BATCH))
    sizes = {"batch_size": MIWAE_BATCH, "latent_size": 10, "n_hidden": 64}
    return _whole_table(case, plugin_miwae.plugin(n_epochs=epochs, random_state=case.seed, **sizes))


PEERS = {
    "ICE": ice,
    "SoftImpute": soft_impute,
    "Sinkhorn": sinkhorn,
    "GAIN": gain,
    "MIWAE": miwae,
    "missForest": miss_forest,
    "miceforest": mice_forest,
    "HyperImpute": hyper_impute,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    main(__doc__, PEERS.__getitem__)
