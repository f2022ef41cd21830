"""Draws a plot into a data URL. As an image, it cannot affect the page whatever its labels hold."""

import base64
import io
import threading
import warnings
from collections.abc import Callable, Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from imputo.evaluation.results import CalibrationBin

BLUE, ORANGE, GREY, PALE = "#1f66b0", "#d9600f", "#5b6675", "#dfe5ec"
LONGEST_LABEL = 24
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


def label(text: object, longest: int = LONGEST_LABEL) -> str:
    """Short, and without the control characters that SVG forbids."""
    shown = "".join(letter if letter.isprintable() else " " for letter in str(text)[: longest + 1])
    return shown if len(shown) <= longest else f"{shown[: longest - 1]}\N{HORIZONTAL ELLIPSIS}"


def picture(
    draw: Callable[..., None],
    panels: int = 1,
    size: tuple[float, float] = (10, 3),
    margins: dict[str, float] | None = None,
) -> str:
    """`draw` is called with the axes of each panel. Given `margins`, it takes half the time of fitting them."""
    drawn = io.BytesIO()
    with _drawing, matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(size, layout=None if margins else "constrained")
        draw(*figure.subplots(1, panels, squeeze=False, gridspec_kw=margins)[0])
        figure.savefig(drawn, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return f"data:image/svg+xml;base64,{base64.b64encode(drawn.getvalue()).decode()}"


def legend_below_title(axes: Axes, title: str) -> None:
    axes.set_title(title, y=1.12)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0, borderpad=0.2, handlelength=1)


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
