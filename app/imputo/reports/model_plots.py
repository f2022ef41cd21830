"""The figures of a model's report."""

import math
import re
import textwrap
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator, PercentFormatter

from imputo.array_types import Floats, Mask
from imputo.calibration.evidence import ColumnEvidence, SeriesEvidence
from imputo.evaluation.scores import calibration_bins
from imputo.parsing.category_column import CategoryColumn
from imputo.parsing.columns import Column
from imputo.parsing.date_column import DateColumn
from imputo.reports.figures import (
    BLUE,
    GREY,
    ORANGE,
    PALE,
    calibration_axes,
    calibration_curve,
    legend_below_title,
    picture,
)
from imputo.reports.pages import labels

MOST_POINTS = 150
MOST_CATEGORIES = 8
LONGEST_CATEGORY = 16
FEWEST_KEPT = 10
BINS = 24
MARGINS = {"left": 0.16, "right": 0.96, "top": 0.82, "bottom": 0.15}

Pictures = dict[str, str]  # each under its description


def holds_the_truth(evidence: ColumnEvidence) -> Mask:
    """It has an entry for each held-out interval, and a category has none."""
    if evidence.interval is None:
        return np.zeros(0, dtype=bool)
    low, high = evidence.interval.T
    return (low <= evidence.truth) & (evidence.truth <= high)


def _range(values: Floats) -> tuple[float, float]:
    """Of nearly all values, so that an outlier does not squeeze the rest into a corner."""
    low, high = np.quantile(values, [0.01, 0.99])
    margin = (high - low) / 2 or np.inf
    low, high = max(values.min(), low - margin), min(values.max(), high + margin)
    return (low, high) if high > low else (low - abs(low) / 10 - 1, high + abs(high) / 10 + 1)


def _compared_fills(evidence: ColumnEvidence) -> tuple[Floats, str]:
    if count := len(evidence.imputed):
        return evidence.imputed, f"Imputed ({count} sampled)"
    return evidence.fill, "Held-out fills (no gap sampled)"


def _mark(axis: Axis, column: Column, low: float, high: float) -> None:
    if isinstance(column, DateColumn):
        ticks = np.linspace(low, high, 7)[1::2]
        cells = [labels([cell], 40)[0] for cell in column.cells(ticks)]
        axis.set_ticks(ticks, [textwrap.fill(re.sub(r"(?<=\d)T(?=\d)", " ", cell), 12) for cell in cells])
    else:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=column.type == "integer"))


def _draw_histograms(column: Column, evidence: ColumnEvidence, axes: Axes) -> None:
    observed, (fills, name) = evidence.observed, _compared_fills(evidence)
    low, high = _range(np.concatenate([observed, fills]))
    edges = np.linspace(low, high, BINS + 1)
    if column.type != "number" and abs(high) < 1e15:  # each bin holds equally many whole numbers
        step = np.ceil((high - low + 1) / BINS)
        edges = np.arange(np.floor(low) - 0.5, high + step, step)
    seen, filled = (np.histogram(part.clip(low, high), edges)[0] / max(1, len(part)) for part in (observed, fills))
    axes.stairs(seen, edges, fill=True, color=PALE, label="Observed")
    axes.stairs(filled, edges, color=BLUE, linewidth=1.5, label=name)
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    _mark(axes.xaxis, column, low, high)
    legend_below_title(axes, "Observed against imputed")


def _draw_intervals(column: Column, evidence: ColumnEvidence, axes: Axes) -> None:
    shown = slice(None, None, max(1, math.ceil(len(evidence.truth) / MOST_POINTS)))
    assert evidence.interval is not None
    truth, fill, interval = evidence.truth[shown], evidence.fill[shown], evidence.interval[shown]
    low, high = _range(np.concatenate([evidence.observed, truth]))
    margin = (high - low) / 20
    if column.type == "integer":  # tied truths are spread sideways, so that they can be counted
        truth, margin = truth + np.random.default_rng(0).uniform(-0.25, 0.25, len(truth)), max(margin, 0.4)
    for inside, colour, words in ((True, BLUE, "Interval holds the truth"), (False, ORANGE, "Interval misses")):
        at = holds_the_truth(evidence)[shown] == inside
        # One path for all the intervals keeps the image small.
        ends = np.column_stack([interval[at], np.full(at.sum(), np.nan)])
        axes.plot(truth[at].repeat(3), ends.ravel(), color=colour, alpha=0.25, linewidth=1)
        axes.plot(truth[at], fill[at], ".", color=colour, markersize=4, label=words)
    corners = (low - margin, high + margin)
    axes.plot(corners, corners, color=GREY, linestyle=":", linewidth=1)
    axes.set(xlim=corners, ylim=corners, xlabel="Truth", ylabel="Fill, with its 90% interval")
    for axis in (axes.xaxis, axes.yaxis):
        _mark(axis, column, low, high)
    legend_below_title(axes, "Held-out truth against fill")


def _category_names(column: CategoryColumn) -> list[str]:
    """The rarer categories share the last name."""
    if len(column.spellings) <= MOST_CATEGORIES:
        return labels(column.spellings, LONGEST_CATEGORY)
    named = labels(column.spellings[: MOST_CATEGORIES - 1], LONGEST_CATEGORY)
    return [*named, f"({len(column.spellings) - len(named):,} others)"]


def _draw_shares(names: list[str], evidence: ColumnEvidence, axes: Axes) -> None:
    places, (fills, name) = np.arange(len(names)), _compared_fills(evidence)
    for shift, codes, colour, words in ((-0.2, evidence.observed, PALE, "Observed"), (0.2, fills, BLUE, name)):
        shares = np.bincount(codes.astype(int).clip(max=len(names) - 1), minlength=len(names)) / max(1, len(codes))
        axes.barh(places + shift, shares, 0.4, color=colour, label=words)
    axes.set_yticks(places, names)
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    legend_below_title(axes, "Observed against imputed")


def _draw_confusion(names: list[str], has_others: bool, evidence: ColumnEvidence, axes: Axes) -> None:
    places, counts = np.arange(len(names)), np.zeros((len(names), len(names)), dtype=int)
    fill, truth = (codes.astype(int).clip(max=len(names) - 1) for codes in (evidence.fill, evidence.truth))
    np.add.at(counts, (fill, truth), 1)
    texts = counts.astype(str).astype(object)
    if has_others:  # Two rare categories need not be the same one, though they meet on the diagonal.
        texts[-1, -1] = f"{np.count_nonzero(evidence.right & (truth == places[-1]))} of\n{counts[-1, -1]}"
    axes.pcolormesh(places, places, counts, cmap="Blues", vmin=0, vmax=max(1, 1.8 * counts.max()))
    for row, across in zip(*counts.nonzero(), strict=True):
        axes.text(across, row, texts[row, across], ha="center", va="center", fontsize=8, linespacing=0.9)
    axes.set_xticks(places, names)
    if len(names) * max(map(len, names)) > 32:
        axes.set_xticks(places, names, rotation=35, horizontalalignment="right", rotation_mode="anchor")
    axes.set_yticks(places, names)
    axes.invert_yaxis()
    axes.set(xlabel="Truth", ylabel="Fill", title="Held-out truth against fill")


def column_pictures(column: Column, evidence: ColumnEvidence) -> Pictures:
    if isinstance(column, CategoryColumn):
        names, has_others = _category_names(column), len(column.spellings) > MOST_CATEGORIES
        spread = picture(partial(_draw_shares, names, evidence))
        fit = picture(partial(_draw_confusion, names, has_others, evidence))
    else:
        # Dates and large numbers have long labels, which the usual margins would cut off.
        is_short = column.type != "datetime" and 0.1 < abs(evidence.observed).max() < 2000
        spread = picture(partial(_draw_histograms, column, evidence), margins=MARGINS if is_short else None)
        fit = picture(partial(_draw_intervals, column, evidence), margins=MARGINS if is_short else None)
    return {f"{column.name}: observed against imputed values": spread, f"{column.name}: truth against fill": fit}


def _draw_series(series: SeriesEvidence, column: Column, time: Column | None, axes: Axes) -> None:
    filled, observed = ~np.isnan(series.fills), ~np.isnan(series.values)
    # A band starts and ends at the observed values beside it, so that a lone gap has one too.
    low, high = (np.where(filled, end, series.values) for end in series.intervals.T)
    axes.plot(series.times, series.values, ".-", color=GREY, linewidth=1, markersize=3, label="Observed")
    axes.plot(series.times, np.where(observed, series.values, series.fills), color=BLUE, linewidth=1, zorder=1)
    axes.plot(series.times[filled], series.fills[filled], ".", color=BLUE, markersize=5, label="Fill")
    axes.fill_between(series.times, low, high, color=BLUE, alpha=0.2, linewidth=0, label="90% interval")
    _mark(axes.yaxis, column, *axes.get_ylim())
    if time:
        _mark(axes.xaxis, time, *axes.get_xlim())
    axes.set_xlabel(labels([time.name], 50)[0] if time else "Row")


def series_pictures(stretches: list[tuple[SeriesEvidence, Column]], time: Column | None) -> Pictures:
    def draw(series: SeriesEvidence, column: Column, title: str, axes: Axes) -> None:
        _draw_series(series, column, time, axes)
        legend_below_title(axes, title)

    names = list(dict.fromkeys(column.name for _, column in stretches))
    titles = dict(zip(names, labels(names, 44), strict=True))
    return {
        f"Series {number}, of {column.name}": picture(partial(draw, series, column, titles[column.name]))
        for number, (series, column) in enumerate(stretches, 1)
    }


def _draw_calibration(certainty: Floats, right: Mask, weights: Floats, axes: Axes) -> None:
    calibration_axes(axes)
    calibration_curve(axes, calibration_bins(certainty, right, weights=weights))


def _draw_thresholds(certainty: Floats, right: Mask, weights: Floats, axes: Axes) -> None:
    thresholds = [threshold for threshold in np.linspace(0, 0.95, 20) if (certainty >= threshold).sum() >= FEWEST_KEPT]
    kept = [weights * (certainty >= threshold) for threshold in thresholds]
    axes.plot(thresholds, [np.average(right, weights=own) for own in kept], color=BLUE, label="Right, of those kept")
    axes.plot(thresholds, [own.sum() / weights.sum() for own in kept], color=ORANGE, label="Fills kept")
    axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="min_certainty")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend_below_title(axes, "What a threshold buys")


def calibration_pictures(certainty: Floats, right: Mask, weights: Floats) -> Pictures:
    curve, thresholds = (partial(draw, certainty, right, weights) for draw in (_draw_calibration, _draw_thresholds))
    return {
        "The share of right fills against their stated certainty": picture(curve),
        "The share of fills kept, and of right ones among them, against a threshold": picture(thresholds),
    }


def _draw_curve(name: str, points: list[float], axes: Axes) -> None:
    axes.plot(range(1, len(points) + 1), points, ".-", color=BLUE, markersize=3)
    axes.set(title=textwrap.fill(name, 44), xlabel="Stage of training")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))


def curve_pictures(curves: dict[str, list[float]]) -> Pictures:
    return {name: picture(partial(_draw_curve, name, points), height=2.4) for name, points in curves.items()}
