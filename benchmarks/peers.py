"""Other packages' errors on the cases of benchmarks.accuracy: PEERS/bin/python -m benchmarks.peers [TABLE ...]

It runs in an environment made from peers-requirements.txt. Each error is written at once, and one that the file has is
not measured again, so a run can stop and go on. Every peer is told which columns are categories.
"""

import time
import warnings
from importlib.metadata import version

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

from benchmarks.suite import Case, as_codes, case_parser, cases, is_category, read_peer_errors, typical

ROUNDS = 4


def _from_codes(codes: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    filled = codes.set_axis(like.columns, axis=1)
    for name in like.select_dtypes("category"):
        filled[name] = pd.Categorical.from_codes(filled[name].astype(int), dtype=like[name].dtype)
    return filled


def _on_dummies(table: pd.DataFrame, imputer: IterativeImputer | KNNImputer) -> pd.DataFrame:
    """These take only numbers. They get standardised ones, and a column for each level, of which the greatest wins."""
    blocks = {}
    for name, cells in table.items():
        block = pd.get_dummies(cells, dtype=float) if is_category(cells) else (cells - cells.mean()) / cells.std()
        blocks[name] = pd.DataFrame(block).where(cells.notna(), axis=0)
    wide, filled = pd.concat(blocks, axis=1), {}
    wide[:] = np.clip(imputer.fit_transform(wide.to_numpy()), wide.min().to_numpy(), wide.max().to_numpy())
    for name, cells in table.items():
        own = wide[name]
        filled[name] = own.idxmax(axis=1) if is_category(cells) else own[name] * cells.std() + cells.mean()
    return pd.DataFrame(filled).astype(table.dtypes)


def iterative_imputer(table: pd.DataFrame) -> pd.DataFrame:
    return _on_dummies(table, IterativeImputer(skip_complete=True, random_state=0))


def knn_imputer(table: pd.DataFrame) -> pd.DataFrame:
    return _on_dummies(table, KNNImputer(n_neighbors=10))


def miss_forest(table: pd.DataFrame) -> pd.DataFrame:
    """Stekhoven and Bühlmann's: 100 trees that try the square root of the columns, the fullest column first."""
    gaps, codes = table.isna(), as_codes(table.fillna({name: typical(cells) for name, cells in table.items()}))
    for _ in range(ROUNDS):
        for name in gaps.sum().loc[gaps.any()].sort_values(kind="stable").index:
            kind = RandomForestClassifier if is_category(table[name]) else RandomForestRegressor
            inputs, wanted = codes.drop(columns=name).to_numpy(), gaps[name].to_numpy()
            forest = kind(100, max_features="sqrt", random_state=0).fit(inputs[~wanted], codes[name][~wanted])
            codes.loc[wanted, name] = forest.predict(inputs[wanted])
    return _from_codes(codes, table)


def mice_forest(table: pd.DataFrame) -> pd.DataFrame:
    """With no mean matching, which adds noise on purpose and would lose on the error of a single fill."""
    import miceforest

    plain = table.set_axis([f"c{at}" for at in range(table.shape[1])], axis=1)  # LightGBM refuses some characters.
    kernel = miceforest.ImputationKernel(plain, mean_match_candidates=0, random_state=0)
    kernel.mice(ROUNDS, num_threads=1)
    return kernel.complete_data().set_axis(table.columns, axis=1)


def hyper_impute(table: pd.DataFrame) -> pd.DataFrame:
    from hyperimpute.plugins.imputers import plugin_hyperimpute

    codes, plugin = as_codes(table), plugin_hyperimpute.plugin(random_state=0)
    categories = np.array([is_category(cells) for _, cells in table.items()])
    centre, scale = np.where(categories, 0, codes.mean()), np.where(categories, 1, codes.std())
    # It has no option for the columns' types, and would regress on the codes of five or more levels.
    plugin.model._is_categorical = lambda _, column: categories[int(column)]
    return _from_codes(plugin.fit_transform(pd.DataFrame((codes.to_numpy() - centre) / scale)) * scale + centre, table)


PEERS = {
    "IterativeImputer": (iterative_imputer, "scikit-learn"),
    "KNNImputer": (knn_imputer, "scikit-learn"),
    "missForest": (miss_forest, "scikit-learn"),
    "miceforest": (mice_forest, "miceforest"),
    "HyperImpute": (hyper_impute, "hyperimpute"),
}


def measure(peer: str, case: Case) -> dict:
    """A peer that fails on a case has no error there."""
    fill, package = PEERS[peer]
    found = {"table": case.table, "gaps": case.gaps, "checksum": case.checksum, "peer": peer}
    found["version"], began = f"{package} {version(package)}", time.process_time()
    try:
        error = case.error(fill(case.holed))
    except Exception as failure:
        print(f"{peer} failed on {case.table}: {failure!r}")
        error = np.nan
    return found | {"error": round(error, 5), "cpu_s": round(time.process_time() - began, 1)}


def main() -> None:
    parser = case_parser(__doc__)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    rows, wanted = read_peer_errors(arguments.peer_errors).to_dict("records"), list(cases(arguments))
    for peer in arguments.peers:
        for case in wanted:
            if not any((row["checksum"], row["peer"]) == (case.checksum, peer) for row in rows):
                rows.append(measure(peer, case))
                pd.DataFrame(rows).to_csv(arguments.peer_errors, index=False)
                print(*rows[-1].values(), flush=True)


if __name__ == "__main__":
    main()
