"""The report on an evaluation: the ranking, and the figures behind it."""

import textwrap
from functools import partial

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from imputo.evaluation import Evaluation
from imputo.evaluation.options import BASELINE
from imputo.evaluation.results import Ranked
from imputo.reports.figures import GREY, HEIGHT, calibration_axes, calibration_curve, picture
from imputo.reports.pages import labels, render

MOST_COLUMNS = 100
LONGEST_LABEL = 44


def _colour(entry: Ranked, place: int) -> str:
    return GREY if entry.is_baseline or entry.label == BASELINE else to_hex(colormaps["tab10"](place % 10))


def _draw_errors(ranking: list[Ranked], axes: Axes) -> None:
    for place, entry in enumerate(ranking):
        colour = _colour(entry, place)
        axes.barh(place, entry.overall.error, 0.6, color=colour, alpha=0.35)
        axes.plot(entry.error_by_repeat, [place] * len(entry.error_by_repeat), "o", color=colour, markersize=4)
    names = labels([entry.label for entry in ranking], LONGEST_LABEL)
    axes.set_yticks(range(len(ranking)), [textwrap.fill(name, LONGEST_LABEL // 2) for name in names])
    axes.invert_yaxis()
    axes.set(title="Error: lower is better", xlabel="A dot for each mask")


def _draw_calibration(ranking: list[Ranked], axes: Axes) -> None:
    calibration_axes(axes)
    for place, entry in enumerate(ranking):
        if entry.calibration:
            calibration_curve(axes, entry.calibration, _colour(entry, place))


def evaluation_report(evaluation: Evaluation, dataset: str) -> str:
    ranking = evaluation.ranking
    errors = picture(partial(_draw_errors, ranking), height=max(HEIGHT, 0.45 * len(ranking)))
    calibration = picture(partial(_draw_calibration, ranking))
    return render(
        "evaluation",
        evaluation=evaluation,
        dataset=dataset,
        most_columns=MOST_COLUMNS,
        plots={"Each method's error": errors, "Each method's right fills against its certainty": calibration},
    )
