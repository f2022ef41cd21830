"""Error and calibration on public tables, or on your own CSV files: python -m benchmarks.accuracy [TABLE ...]

Cells are hidden in two ways, and a method learns from the table and fills it. The peers' errors on the same cells come
from the file that benchmarks.peers writes. docs/benchmarks.md explains each figure.
"""

import time
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.markdown import print_table
from benchmarks.suite import Case, case_parser, cases, is_category, read_peer_errors, typical
from imputo import Imputer, ImputoWarning
from imputo.frames.filled import Filled

LEVEL, BINS = 0.9, 5
HEAVY_TIE = 0.1  # A value with this share of a column makes its intervals cover more than their level.


def interval_score(low, high, true: pd.Series) -> float:
    """Gneiting and Raftery's: the width, and a penalty for each miss by its distance."""
    return np.mean(high - low + 2 / (1 - LEVEL) * (np.maximum(low - true, 0) + np.maximum(true - high, 0)))


def interval_figures(case: Case, filled: Filled) -> dict[str, float]:
    inside, untied, score, plain_score = [], [], 0.0, 0.0
    for name in filled.low.columns.intersection(case.truth.select_dtypes("number").columns):
        truth, cells = case.truth[name], case.hidden[name] & filled.low[name].notna()
        if not cells.any():
            continue
        true, low, high = truth[cells], filled.low[name][cells].astype(float), filled.high[name][cells].astype(float)
        covered = true.between(low, high).tolist()
        inside += covered
        untied += covered if truth.value_counts(normalize=True).max() < HEAVY_TIE else []
        score += interval_score(low, high, true) / truth.std()
        quantiles = truth[~case.hidden[name]].quantile([0.5 - LEVEL / 2, 0.5 + LEVEL / 2])
        plain_score += interval_score(*quantiles, true) / truth.std()
    return {
        "Coverage": np.mean(untied) if untied else np.nan,
        "With ties": np.mean(inside) if inside else np.nan,
        "Interval score": score / plain_score if inside else np.nan,
    }


def certainty_figures(case: Case, filled: Filled, tolerances: dict[str, float]) -> dict[str, float]:
    columns = {}
    for name in filled.certainty:
        cells = case.hidden[name] & filled.certainty[name].notna()
        true, fills = case.truth[name][cells], filled.table[name][cells]
        right = fills.to_numpy() == true.to_numpy() if is_category(true) else (fills - true).abs() <= tolerances[name]
        columns[name] = pd.DataFrame({"stated": filled.certainty[name][cells], "right": right}, dtype=float)
    cells = pd.concat(columns)
    misses, bins = cells.stated - cells.right, (cells.stated * BINS).astype(int).clip(upper=BINS - 1)
    misses_of_a_constant = cells.right.groupby(level=0).transform("mean") - cells.right
    return {
        "ECE": misses.groupby(bins).sum().abs().sum() / len(cells),
        "Skill": 1 - (misses**2).sum() / (misses_of_a_constant**2).sum(),
    }


def measure(case: Case, method: str, peers: pd.DataFrame) -> dict[str, float]:
    name, _, effort = method.partition(":")
    holed, began = case.holed, time.process_time()
    imputer = Imputer(method=name, effort=effort or None, progress=False).fit(holed)
    filled, seconds = imputer.impute(holed, level=LEVEL), time.process_time() - began
    error, tolerances = case.error(filled.table), {own.name: own.tolerance for own in imputer.model_.schema.variables}
    return {
        "Error ratio": error / peers.error[peers.checksum == case.checksum].astype(float).min(),
        "Against the mean": error / case.error(holed.fillna({name: typical(holed[name]) for name in holed})),
        **interval_figures(case, filled),
        **certainty_figures(case, filled, tolerances),
        "CPU s": seconds,
    }


def geometric_mean(ratios: pd.Series) -> float:
    return float(np.exp(np.log(ratios).mean()))


def ratio_figures(ratios: pd.Series) -> dict[str, float]:
    return {"Error ratio": geometric_mean(ratios), "Median": ratios.median(), "Worst": ratios.max()}


def summary(found: pd.DataFrame) -> dict[str, object]:
    return {
        **ratio_figures(found["Error ratio"]),
        "Against the mean": geometric_mean(found["Against the mean"]),
        "Coverage": found["Coverage"].mean(),
        "Lowest": found["With ties"].min(),
        **found[["Interval score", "ECE", "Skill"]].mean(),
        "CPU s": f"{found['CPU s'].sum():.0f}",
    }


def peer_summaries(peers: pd.DataFrame) -> Iterator[dict[str, object]]:
    ratios = peers.error / peers.groupby("checksum").error.transform("min")
    for (peer, version), own in ratios.groupby([peers.peer, peers.version], sort=False):
        yield {"Peer": peer, "Package": version, **ratio_figures(own), "Best in": f"{sum(own == 1)} of {own.count()}"}


def main() -> None:
    parser = case_parser(__doc__)
    parser.add_argument("--methods", nargs="*", default=["auto"], help="such as auto:fast, mcd-ae or mean")
    parser.add_argument("--each", action="store_true", help="print each case's figures too")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ImputoWarning)
    wanted, peers, summaries = list(cases(arguments)), read_peer_errors(arguments.peer_errors), []
    peers = peers[peers.checksum.isin([case.checksum for case in wanted])]
    if lacking := len(wanted) - peers.checksum.nunique():
        print(f"{lacking} of {len(wanted)} cases have no error ratio. Run benchmarks.peers on the same tables first.\n")
    print_table(peer_summaries(peers))
    for method in arguments.methods:
        rows = [{"Table": case.table, "Gaps": case.gaps} | measure(case, method, peers) for case in wanted]
        if arguments.each:
            print_table({"Method": f"`{method}`"} | row for row in rows)
        summaries.append({"Method": f"`{method}`"} | summary(pd.DataFrame(rows)))
    print_table(summaries)


if __name__ == "__main__":
    main()
