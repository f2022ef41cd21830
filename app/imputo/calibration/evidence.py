"""What a model keeps from its training, so that it can say and show how it did."""

from dataclasses import field

import numpy as np

from imputo.array_types import Floats, Mask
from imputo.stored import stored

SAMPLE_CELLS = 400


@stored("accuracy")
class Accuracy:
    """It is measured on held-out cells, hidden as the table's own gaps are."""

    cells: int
    right: float  # the share of fills that were equal, or within the tolerance
    baseline_right: float  # the same for the mean or the mode
    rmse: float | None = None
    baseline_rmse: float | None = None
    # These are of the better of interpolation and the group's mean, in a table with groups or time.
    related_right: float | None = None
    related_rmse: float | None = None


@stored("column-evidence")
class ColumnEvidence:
    """Each array has at most SAMPLE_CELLS entries, in an order that no other column shares. A category is its code."""

    accuracy: Accuracy
    observed: Floats
    imputed: Floats  # fills of the training table's own gaps
    truth: Floats  # of held-out cells, which the remaining arrays describe
    fill: Floats
    certainty: Floats
    right: Mask
    interval: Floats | None  # [cells, 2], at the level 0.9


@stored("series-evidence")
class SeriesEvidence:
    """A stretch of one column in one group of the training table, with the model's fills."""

    column: int
    times: Floats
    values: Floats  # NaN in the gaps
    fills: Floats  # NaN where observed, as the intervals are
    intervals: Floats  # [rows, 2], at the level 0.9


@stored("evidence")
class Evidence:
    columns: list[ColumnEvidence]
    curves: dict[str, list[float]]  # what the method recorded during its last fit
    # These are the training rows' sorted fingerprints. Files of format 1 have none.
    rare_rows: np.ndarray | None = None
    common_rows: np.ndarray | None = None
    series: list[SeriesEvidence] = field(default_factory=list)
