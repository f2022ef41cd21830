"""The baselines of a table with groups or time. They are no methods, and state no certainty."""

import numpy as np

from imputo.array_types import Floats
from imputo.numerics.layout import Layout
from imputo.related.baselines import simple_fills
from imputo.related.panel import Panel
from imputo.schema.variables import Variable

INTERPOLATION, GROUP_MEAN = "interpolation", "group-mean"


def related_baselines(layout: Layout) -> list[str]:
    names = [GROUP_MEAN] if layout.depth else []
    return names if layout.times is None else [*names, INTERPOLATION]


def baseline_fills(baseline: str, values: Floats, variable: Variable, layout: Layout) -> Floats:
    """Gives the column with its gaps filled."""
    panel, gaps = Panel.of(layout, np.zeros(len(layout), bool)), np.flatnonzero(np.isnan(values[layout.order]))

    def estimates(cells: Floats) -> Floats:
        interpolated, group_means = simple_fills(cells[layout.order], variable.levels, panel, gaps)
        return interpolated if baseline == INTERPOLATION else group_means

    if circle := variable.circle:
        angles = circle.angles(values)
        fills = circle.direction(estimates(np.cos(angles)), estimates(np.sin(angles)))
    else:
        fills = estimates(values)
    filled = values.copy()
    filled[layout.order[gaps]] = fills if variable.kind == "number" else fills.round()
    return filled
