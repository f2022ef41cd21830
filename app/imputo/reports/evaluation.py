"""The report on an evaluation: the ranking, and the figures behind it."""

from functools import partial

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from imputo.evaluation import Evaluation
from imputo.evaluation.options import BASELINE
from imputo.evaluation.results import Ranked
from imputo.reports.figures import GREY, calibration_axes, calibration_curve, label, picture
from imputo.reports.pages import render

MOST_COLUMNS = 100


def _draw(ranking: list[Ranked], errors: Axes, calibration: Axes) -> None:
    calibration_axes(calibration)
    for place, entry in enumerate(ranking):
        colour = GREY if entry.label == BASELINE else to_hex(colormaps["tab10"](place % 10))
        errors.barh(place, entry.overall.error, 0.6, color=colour, alpha=0.35)
        errors.plot(entry.error_by_repeat, [place] * len(entry.error_by_repeat), "o", color=colour, markersize=4)
        calibration_curve(calibration, entry.calibration, colour)
    errors.set_yticks(range(len(ranking)), [label(entry.label, 32) for entry in ranking])
    errors.invert_yaxis()
    errors.set(title="Error: lower is better", xlabel="A dot for each mask")


def evaluation_report(evaluation: Evaluation, dataset: str) -> str:
    ranking = evaluation.ranking
    return render(
        "evaluation",
        evaluation=evaluation,
        dataset=dataset,
        baseline=next(entry for entry in ranking if entry.label == BASELINE),
        most_columns=MOST_COLUMNS,
        plot=picture(partial(_draw, ranking), 2, (10, max(3.4, 0.35 * len(ranking)))),
    )
