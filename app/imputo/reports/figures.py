"""Draws a plot into a data URL. As an image, it cannot affect the page whatever its labels hold."""

import base64
import io
import threading
import warnings
from collections.abc import Callable, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import blended_transform_factory

from imputo.array_types import Floats
from imputo.evaluation.results import CalibrationBin

BLUE, ORANGE, GREY, PALE = "#1f66b0", "#d9600f", "#5b6675", "#b6c2d1"
WIDTH, HEIGHT = 4.3, 3.0  # in inches
FAINTEST = 0.12
_STYLE = {
    "text.parse_math": False,  # a user's $ is a dollar
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "imputo",
    "font.size": 9,
    "font.family": "sans-serif",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titley": 1.02,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
}
# matplotlib's settings and fonts are shared by all threads.
_drawing = threading.Lock()
warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font|Matplotlib currently does not support")


def _data_url(media_type: str, content: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content.getvalue()).decode()}"


def picture(draw: Callable[[Axes], None], height: float = HEIGHT, margins: dict[str, float] | None = None) -> str:
    """Draws one panel, which fits a phone. Given `margins`, it takes half the time of fitting them."""
    drawn = io.BytesIO()
    with _drawing, matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((WIDTH, height), layout=None if margins else "constrained")
        draw(figure.subplots(gridspec_kw=margins))
        metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(drawn, format="svg", metadata=metadata, transparent=True)
    return _data_url("image/svg+xml", drawn)


def shaded_strip(shares: Floats) -> str:
    """Gives an image that is one pixel high, and as opaque as each share is large. No share above 0 is invisible."""
    pixels, drawn = np.tile(to_rgba(BLUE), (1, len(shares), 1)), io.BytesIO()
    pixels[0, :, 3] = np.where(shares > 0, FAINTEST + (1 - FAINTEST) * shares, 0)
    imsave(drawn, pixels, format="png", metadata={"Software": ""})
    return _data_url("image/png", drawn)


def legend_below_title(axes: Axes, title: str) -> None:
    """Both start at the figure's edge, since long labels can leave the axes too narrow for them."""
    figure = axes.figure
    figure.suptitle(title, x=0.01, horizontalalignment="left", fontsize=10)
    above_the_axes = blended_transform_factory(figure.transFigure, axes.transAxes)
    spacing = {"borderaxespad": 0, "borderpad": 0.2, "handlelength": 1, "handletextpad": 0.4, "columnspacing": 1}
    axes.legend(loc="lower left", bbox_to_anchor=(0.01, 1.02), bbox_transform=above_the_axes, ncols=3, **spacing)


def calibration_curve(axes: Axes, bins: Sequence[CalibrationBin], colour: str = BLUE) -> None:
    """A dot's area follows its number of cells, so that a thin bin's stray looks as small as it is."""
    stated, found, most = [b.certainty for b in bins], [b.right for b in bins], max(b.cells for b in bins)
    axes.plot(stated, found, color=colour, linewidth=1)
    axes.scatter(stated, found, [4 + 60 * b.cells / most for b in bins], color=colour, zorder=3, clip_on=False)


def calibration_axes(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Stated certainty", ylabel="Share right", title="Calibration")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
