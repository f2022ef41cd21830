"""Scores the kept results, prints the tables of docs/papers.md, and draws the error by cycle."""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from benchmarks.papers import published
from benchmarks.papers.cases import DROPOUT_PERCENTS, DROPOUT_TABLES, SUITES, UA_ADV_TABLES, Case, mae_and_rmse
from benchmarks.papers.runner import result_path
from imputo.evaluation.prediction import target_score

TITLES = {"wdbc": "WDBC", "wisc": "WISC", "pima": "PIMA"} | {name: name.title() for name in UA_ADV_TABLES[1:]}
UA_ADV = ["ua-adv-linear", "ua-adv-mlp"]
PAPER_PEERS = ["mean", "ICE", "SoftImpute", "Sinkhorn", "GAIN", "MIWAE"]
FORESTS = ["missForest", "miceforest", "HyperImpute"]
AUTOENCODERS = ["ae", "vae", "mcd-ae", "mcd-vae"]
LAMBDAS = ["0", "0.5", "1", "2", "3", "5"]


@dataclass(frozen=True)
class Result:
    case: Case
    filled: np.ndarray
    seconds: float
    by_cycle: np.ndarray


def mae(result: Result) -> float:
    return mae_and_rmse(result.case.errors(result.filled))[0]


def rmse(result: Result) -> float:
    return mae_and_rmse(result.case.errors(result.filled))[1]


def authors_rmse(result: Result) -> float:
    """Over all cells of the test rows, so that an observed cell counts as no error."""
    return mae_and_rmse((result.filled - result.case.truth)[result.case.is_test])[1]


def delta_acc(result: Result) -> float:
    case = result.case
    original, imputed = (
        target_score(values, [0] * values.shape[1], case.labels.astype(float), True, case.seed)
        for values in (case.truth, result.filled)
    )
    return original - imputed


def spread(values: list[float]) -> str:
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}" if len(values) > 1 else ""


def print_table(title: str, heads: Iterable[str], rows: dict[str, list[str]]) -> None:
    heads = ["Method", *heads]
    print(f"\n{title}\n\n| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for name, cells in rows.items():
        if any(cells):
            print(f"| {name} | {' | '.join(cells)} |")


@dataclass(frozen=True)
class Sheet:
    """Columns of cases, which the tables share."""

    folder: Path
    columns: dict[str, list[Case]]

    def results(self, method: str, cases: list[Case]) -> list[Result]:
        found = []
        for case in cases:
            if (path := result_path(self.folder, method, case)).exists():
                kept, filled = np.load(path), case.holed
                filled[case.hidden] = kept["fills"]
                found.append(Result(case, filled, float(kept["seconds"]), kept["by_cycle"]))
        return found

    def _print(self, title: str, methods: list[str], cell: Callable[[str, int, list[Result]], str]) -> None:
        found = {method: [self.results(method, cases) for cases in self.columns.values()] for method in methods}
        rows = {
            method: [cell(method, index, results) for index, results in enumerate(columns)]
            + ["/".join(dict.fromkeys(str(len(results)) for results in columns if results))]
            for method, columns in found.items()
        }
        print_table(title, [*self.columns, "Masks"], rows)

    def scores(
        self, title: str, methods: list[str], score: Callable[[Result], float], paper: dict | None = None
    ) -> None:
        """The mean and standard deviation over the masks, and the published figure in brackets."""

        def cell(method: str, index: int, results: list[Result]) -> str:
            printed = f" ({paper[method][index]:.3f})" if paper and method in paper else ""
            return (spread(list(map(score, results))) + printed).strip()

        self._print(title, methods, cell)

    def ratios(self, title: str, methods: list[str], score: Callable[[Result], float], to: str) -> None:
        """On the same masks: the geometric mean of the ratios, and its 95% margin."""

        def cell(_: str, __: int, results: list[Result]) -> str:
            pairs = [(one, other) for one in results for other in self.results(to, [one.case])]
            logs = [np.log(score(one) / score(other)) for one, other in pairs]
            if len(logs) < 2:
                return ""
            ratio = np.exp(np.mean(logs))
            return f"{ratio:.2f} ± {ratio * stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs):.2f}"

        self._print(title, methods, cell)

    def seconds(self, methods: list[str]) -> None:
        def cell(_: str, __: int, results: list[Result]) -> str:
            return f"{np.median([result.seconds for result in results]):.1f}" if results else ""

        self._print("Median CPU seconds", methods, cell)


def draw_cycles(sheet: Sheet, path: Path) -> None:
    figure = Figure((11, 5), layout="constrained")
    panels = figure.subplots(2, len(sheet.columns), sharex=True)
    for (row, score), (column, (title, cases)) in product(enumerate((mae, rmse)), enumerate(sheet.columns.items())):
        axes = panels[row, column]
        for method in UA_ADV:
            curve = np.mean([result.by_cycle[:, row] for result in sheet.results(method, cases)], 0)
            axes.plot(range(1, len(curve) + 1), curve, ".-", label=method)
        for method, style in (("ICE", "--"), ("SoftImpute", ":")):
            axes.axhline(np.mean(list(map(score, sheet.results(method, cases)))), c="grey", ls=style, label=method)
        axes.set(
            title="" if row else title, xlabel="Cycle" if row else "", ylabel=score.__name__.upper() * (not column)
        )
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=90)


def ua_adv_tables(cases: list[Case], folder: Path) -> Sheet:
    sheet = Sheet(folder, {TITLES[table]: [case for case in cases if case.table == table] for table in UA_ADV_TABLES})
    for name, score in (("MAE", mae), ("RMSE", rmse)):
        sheet.scores(name, ["auto", *UA_ADV, *PAPER_PEERS, "OT linear", "OT MLP"], score, published.UA_ADV[name])
        sheet.ratios(f"{name} relative to ICE", [*UA_ADV, "auto"], score, to="ICE")
        sheet.ratios(f"{name} relative to auto", FORESTS, score, to="auto")
    sheet.seconds([*UA_ADV, *PAPER_PEERS[1:], "auto", *FORESTS])
    variants = [*(f"ua-adv-mlp,lambda={weight}" for weight in LAMBDAS), "ua-adv-mlp,certainty_weighting=false"]
    small = Sheet(folder, {title: sheet.columns[title] for title in ("Parkinsons", "Yeast")})
    for name, score in (("MAE", mae), ("RMSE", rmse)):
        small.ratios(f"{name} relative to the default, lambda 0.1", variants, score, to="ua-adv-mlp")
    return sheet


def dropout_tables(cases: list[Case], folder: Path) -> None:
    def sheet(with_label: bool, percents: list[int]) -> Sheet:
        chosen = [case for case in cases if case.with_label == with_label]
        return Sheet(
            folder,
            {
                f"{TITLES[table]} {percent}%": [
                    case for case in chosen if (case.table, case.percent) == (table, percent)
                ]
                for table, percent in product(DROPOUT_TABLES, percents)
            },
        )

    methods = [*AUTOENCODERS, "mean", "auto", *FORESTS]
    labelled, unlabelled = sheet(True, DROPOUT_PERCENTS), sheet(False, DROPOUT_PERCENTS)
    labelled.scores("The authors' RMSE, with the label", methods, authors_rmse, published.DROPOUT_RMSE)
    unlabelled.scores("The authors' RMSE, without the label", methods, authors_rmse)
    for plain in ("ae", "vae"):
        labelled.ratios(f"With the label, relative to {plain}", [f"mcd-{plain}"], authors_rmse, to=plain)
    labelled.ratios("With the label, relative to auto", FORESTS, authors_rmse, to="auto")
    sheet(False, [10]).scores("Delta-acc", methods, delta_acc, published.DELTA_ACC)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--plot", type=Path, help="where to draw the error by cycle")
    arguments = parser.parse_args()
    first = ua_adv_tables(list(SUITES["ua-adv"](arguments.data)), arguments.results)
    dropout_tables(list(SUITES["dropout"](arguments.data)), arguments.results)
    if arguments.plot:
        draw_cycles(first, arguments.plot)
