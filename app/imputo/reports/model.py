"""The report on a model: how well it fills its table's gaps, and whether its certainty holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from imputo.array_types import Floats
from imputo.calibration.evidence import ColumnEvidence
from imputo.errors import InvalidInputError, quoted
from imputo.evaluation.scores import calibration_error
from imputo.imputer.model import FittedModel
from imputo.parsing.columns import Column
from imputo.reports import model_plots
from imputo.reports.pages import render
from imputo.reports.verdicts import Baseline, Verdict, judge, stronger_baseline
from imputo.schema.variables import Variable

MOST_PLOTTED = 16
MOST_SERIES = 6
MOST_CURVES = 4


@dataclass(frozen=True)
class _Tested:
    """What the held-out cells showed of a column."""

    evidence: ColumnEvidence
    baseline: Baseline
    verdict: Verdict

    @property
    def coverage(self) -> float | None:
        inside = model_plots.holds_the_truth(self.evidence)
        return float(inside.mean()) if len(inside) else None


@dataclass(frozen=True)
class _Column:
    variable: Variable
    spelled: Column
    gaps: int  # in the training table
    not_applicable: int  # These cells are empty too, and are no gaps.
    tested: _Tested | None

    @property
    def name(self) -> str:
        return self.variable.name


class _Outlook(NamedTuple):
    """What to expect of the fills of the table's own gaps."""

    right: float | None
    baseline_right: float | None
    certainty: float
    coverage: float | None
    calibration_error: float
    pictures: model_plots.Pictures


def _row_count(variables: list[Variable]) -> int:
    """A model keeps each column's values and share of gaps. A typo counts as neither, so the largest total is right."""
    return max((round(own.observed_count / (1 - own.gap_share)) for own in variables if own.gap_share < 1), default=0)


def _columns(model: FittedModel, structure: dict[str, Any]) -> list[_Column]:
    """Those with the most gaps come first."""
    tested = {}
    for position, evidence in zip(model.schema.used_positions, model.evidence.columns, strict=True):
        baseline = stronger_baseline(evidence.accuracy, bool(structure["groups"]), structure["time"] is not None)
        tested[position] = _Tested(evidence, baseline, judge(evidence, baseline))
    rows = _row_count(model.schema.variables)
    columns = []
    for position, variable in enumerate(model.schema.variables):
        empty, not_applicable = round(variable.gap_share * rows), round(variable.not_applicable_share * rows)
        columns.append(
            _Column(variable, model.columns[position], empty - not_applicable, not_applicable, tested.get(position))
        )
    return sorted(columns, key=lambda column: -column.gaps)


def _outlook(columns: list[_Column]) -> _Outlook | None:
    """Each column counts by its gaps, since those that are easy to predict often have none. Without any, all do."""
    fillable = [(column.tested, column.gaps) for column in columns if column.tested and column.variable.fillable]
    with_gaps = [(tested, gaps) for tested, gaps in fillable if gaps] or [(tested, 1) for tested, _ in fillable]
    weighed = [(tested, gaps) for tested, gaps in with_gaps if len(tested.evidence.right)]
    if not weighed:
        return None

    def mean(figure: Callable[[_Tested], float | None]) -> float | None:
        known = [(value, gaps) for tested, gaps in weighed if (value := figure(tested)) is not None]
        return fmean([value for value, _ in known], [gaps for _, gaps in known]) if known else None

    certainty = np.concatenate([tested.evidence.certainty for tested, _ in weighed])
    right = np.concatenate([tested.evidence.right for tested, _ in weighed])
    sampled = np.array([len(tested.evidence.right) for tested, _ in weighed])
    weights: Floats = np.repeat(np.array([gaps for _, gaps in weighed]) / sampled, sampled)
    weights /= weights.mean()
    return _Outlook(
        right=mean(lambda tested: tested.evidence.accuracy.right),
        baseline_right=mean(lambda tested: tested.baseline.right),
        certainty=float(np.average(certainty, weights=weights)),
        coverage=mean(lambda tested: tested.coverage),
        calibration_error=calibration_error(certainty, right, weights),
        pictures=model_plots.calibration_pictures(certainty, right, weights),
    )


def _plots(columns: list[_Column], wanted: Sequence[str]) -> dict[str, model_plots.Pictures]:
    tested = {column.name: (column.spelled, column.tested.evidence) for column in columns if column.tested}
    if unknown := [name for name in wanted if name not in tested]:
        raise InvalidInputError(f"The report has no plot of {quoted(unknown[0])}. Name some of {quoted(list(tested))}.")
    if len(wanted) > MOST_PLOTTED:
        raise InvalidInputError(f"A report plots at most {MOST_PLOTTED} columns. Ask for the rest in another request.")
    chosen = list(dict.fromkeys(wanted or tested))[:MOST_PLOTTED]
    return {name: model_plots.column_pictures(*tested[name]) for name in chosen}


def _series_plots(model: FittedModel) -> model_plots.Pictures:
    used, structure = model.schema.used_positions, model.structure
    time = model.columns[structure.time] if structure and structure.time is not None else None
    stretches = [(series, model.columns[used[series.column]]) for series in model.evidence.series[:MOST_SERIES]]
    return model_plots.series_pictures(stretches, time)


def model_report(model: FittedModel, record: dict[str, Any], plotted: Sequence[str] = ()) -> str:
    """`record` is as in the API, with no id in the library. Without `plotted`, those with the most gaps are drawn."""
    summary = model.summary()
    columns = _columns(model, summary["structure"])
    return render(
        "model",
        model=record,
        structure=summary["structure"],
        rules=summary["rules"],
        columns=columns,
        plots=_plots(columns, plotted),
        outlook=_outlook(columns),
        series=_series_plots(model),
        curves=model_plots.curve_pictures(dict(islice(model.evidence.curves.items(), MOST_CURVES))),
    )
