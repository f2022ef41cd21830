"""Chooses and fits the members of `auto`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from imputo.methods.auto.efforts import Effort
from imputo.methods.auto.ensemble import Ensemble
from imputo.methods.auto.kernel import KernelColumn
from imputo.methods.auto.mixtures import Mixtures, Recipe, recipes_for
from imputo.methods.auto.network import MaskedNetwork
from imputo.methods.auto.trees import FEWEST_ROWS, TreeColumn, trees_available
from imputo.methods.base import Fit, Predictor
from imputo.methods.by_cell import ByCell
from imputo.numerics.arrays import beside, converted, to_device, to_host
from imputo.numerics.matrix import Matrix, Run, holding_first_cells
from imputo.numerics.power import standard_scale
from imputo.numerics.threads import in_parallel, one_torch_thread

NETWORK_FROM_ROWS = 2000
NARROW_TABLE = 40  # columns; past that each column gets fewer rows, and trees read only the most telling inputs

_FitPapers = Callable[[Matrix, Run], dict[str, Predictor]]


@dataclass(frozen=True)
class _Plan:
    """Made once from the whole table, so that every fold has the same members."""

    effort: Effort
    recipes: dict[str, Recipe]
    tree_pace: float | None
    network: bool
    papers: _FitPapers | None

    def __call__(self, data: Matrix, run: Run) -> Ensemble:
        return _fit(self, data, run)

    def refit(self, earlier: Ensemble, data: Matrix, run: Run) -> Ensemble:
        return _fit(self, data, run, earlier)


def _tree_inputs_for(model: Ensemble, column: int, kernel: KernelColumn) -> dict[int, bool]:
    """The other columns' cells, and the completed slots of numbers and booleans, this column's among them."""
    space = model.mixtures.space
    levels, read = space.levels, list(range(len(space.levels)))
    if len(levels) > NARROW_TABLE:
        read = sorted({column, *to_host(space.owners)[to_host(kernel.chosen)].tolist()})
    cells = {other: levels[other] > 0 for other in read if other != column}
    return cells | {len(levels) + space.starts[other]: False for other in read if levels[other] <= 2}


def _fit_columns(model: Ensemble, sample: np.ndarray, columns: list[int], plan: _Plan, run: Run) -> None:
    """Each column is regressed on the rows as the first mixture completes them without it."""
    space, budget, seen = model.mixtures.space, plan.effort.kernel, ~np.isnan(sample[:, columns])
    needed = holding_first_cells(seen, plan.effort.rows if plan.tree_pace else budget.rows)
    sample, seen = sample[needed], seen[needed]
    values = to_device(sample, run.device)
    completed, variances = model.mixtures.without(values, columns)
    tree_inputs = to_host(model.tree_inputs(values, completed))
    for column, rows in zip(columns, (known.nonzero()[0] for known in seen.T), strict=True):
        if len(rows) < 5:
            continue
        levels, (centre, spread), own = space.levels[column], model.scales[column], space.slots(column)
        target = sample[rows, column] if levels else (sample[rows, column] - centre) / spread
        if not (kernel := model.kernels[column]):
            targets = target[: budget.rows, None] == np.arange(levels) if levels else target[: budget.rows, None]
            first, allowed = beside(rows[: budget.rows], values), np.delete(np.arange(space.starts[-1]), own)
            outputs, variance = beside(targets.astype(float), values), variances[first, own].sum(1)
            kernel = KernelColumn.fit(completed.transformed[first], allowed, outputs, variance, budget, run.random())
            model.kernels[column] = kernel
        if model.trees and plan.tree_pace and len(rows) >= FEWEST_ROWS:
            chosen = _tree_inputs_for(model, column, kernel)
            trees = TreeColumn.fit(tree_inputs[rows], chosen, target, levels, plan.tree_pace, run)
            model.trees[column] = converted(trees, lambda array: beside(array, values))


def _has_lasting_kernels(earlier: Ensemble, scales: list[list[float]], most_rows: int) -> bool:
    """Kernels that had all the rows they may take gain nothing from more, unless those put a column on a new scale."""
    spreads = np.array(scales)[:, 1] / np.array(earlier.scales)[:, 1]
    are_full = all(kernel and len(kernel.rows) == most_rows for kernel in earlier.kernels)
    return are_full and bool((abs(np.log10(spreads)) < 1).all())


def _fit(plan: _Plan, data: Matrix, run: Run, earlier: Ensemble | None = None) -> Ensemble:
    effort, columns = plan.effort, len(data.levels)
    ends = np.cumsum([0, 2, 5, 5 * plan.network, 8 * bool(plan.papers)])
    mixing, regressing, networking, papering = (run.part(*ends[at : at + 2] / ends[-1]) for at in range(4))
    sample = to_host(data.sample(effort.rows, run).values)
    scales = [list(standard_scale(cells[~np.isnan(cells)])) for cells in sample.T]
    kernels, powers = list[KernelColumn | None]([None] * columns), None
    if earlier and _has_lasting_kernels(earlier, scales, effort.kernel.rows):
        kernels, powers, scales = earlier.kernels, earlier.mixtures.space.powers, earlier.scales
    model = Ensemble(
        [*plan.recipes, "kernel", *["trees"] * bool(plan.tree_pace)],
        Mixtures.fit(sample, data.levels, list(plan.recipes.values()), effort.schedule, mixing, powers),
        scales,
        kernels,
        [None] * columns if plan.tree_pace else None,
        [],
    )
    passes = min(columns, effort.passes) if columns > 1 else 0
    pieces = [(list(range(first, columns, passes)), run.apart()) for first in range(passes)]
    with one_torch_thread():
        for done, _ in enumerate(
            in_parallel(lambda piece: _fit_columns(model, sample, piece[0], plan, piece[1]), pieces)
        ):
            regressing.report((done + 1) / passes)
    whole_row: dict[str, Predictor] = {}
    if plan.network:
        steps = round(effort.network_steps * min(3.0, len(data.values) / 6000))
        whole_row["network"] = MaskedNetwork.fit(data, 128, steps, networking)
    whole_row |= plan.papers(data, papering) if plan.papers else {}
    model.member_names += whole_row
    model.whole_row = [ByCell(predictor, data.levels) for predictor in whole_row.values()]
    return model


def _for_width(effort: Effort, columns: int) -> Effort:
    """Keeps a wide table's time and model size from growing much faster than its columns."""
    share = min(1.0, (NARROW_TABLE / columns) ** 0.5)
    kernel = replace(effort.kernel, rows=round(effort.kernel.rows * share))
    return replace(effort, rows=round(effort.rows * share), kernel=kernel)


def _papers_for(data: Matrix) -> _FitPapers | None:
    from imputo.methods.auto import papers  # their options need pydantic, and nothing else here does

    return papers.fit_papers if papers.are_affordable(data) else None


def prepare(data: Matrix, effort: Effort) -> Fit:
    effort, rows = _for_width(effort, len(data.levels)), len(data.values)
    gaps = to_host(data.take(np.linspace(0, rows - 1, min(rows, effort.rows)).astype(int)).values.isnan())
    return _Plan(
        effort,
        recipes_for(gaps, data.levels, effort.mixture_work, effort.mixture_sizes),
        tree_pace=effort.tree_pace if effort.tree_pace and trees_available() else None,
        network=effort.network_steps > 0 and rows >= NETWORK_FROM_ROWS,
        papers=_papers_for(data) if effort.papers else None,
    )
