"""Trains the error network by maximum likelihood on held-out cells, whose errors are censored to an interval.

The loss is -log(F(high) - F(low)), so that whole numbers, bounds and the point mass all have a chance and no density.
The rows that a copy leaves out decide when it stops training, and give the final correction. The gradient is worked
out by hand: for so small a network, autograd takes ten times as long.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from imputo.array_types import Floats, Indices
from imputo.calibration.error_distribution import TAIL_START, truncated
from imputo.calibration.error_network import (
    LOG_SCALE_RANGE,
    LOG_WIDTH_RANGE,
    ErrorNetwork,
    NumberCalibration,
    distribution_from,
    split_outputs,
)
from imputo.calibration.features import NumberCells
from imputo.numerics.adam import Adam
from imputo.numerics.fit_context import FitContext
from imputo.numerics.threads import in_parallel
from imputo.numerics.twins import twin_of
from imputo.stored import stored_fields

COPIES = 3
HIDDEN_UNITS = 32
BATCH = 256
CHECK_EVERY = 20
CHECKED_CELLS = 3000
CELLS_AT_ONCE = 2048
LEAST_DEVIATION = 0.05
BELL = [0.0, 0.0, -1.0, -0.5, -0.4, 0.4, 0.0, -0.6, -0.6, -0.1, 0.0]  # the outputs before training
OUTPUTS = len(BELL)


def _network_in(flat: Floats, features: int, columns: int) -> ErrorNetwork:
    """Makes layers that are views of `flat`, [copies, parameters]."""
    shapes = _shapes(features, columns)
    layers = np.split(flat, np.cumsum([rows * width for rows, width in shapes[:-1]]), 1)
    return ErrorNetwork(*(layer.reshape(COPIES, *shape) for layer, shape in zip(layers, shapes, strict=True)))


def _shapes(features: int, columns: int) -> list[tuple[int, int]]:
    both = HIDDEN_UNITS + OUTPUTS
    return [(features, both), (columns, both), (HIDDEN_UNITS, HIDDEN_UNITS), (HIDDEN_UNITS, OUTPUTS), (1, OUTPUTS)]


def _likelihood(
    outputs: Floats, has_dominant: Floats, dominant: Floats, ends: Floats, with_gradient: bool
) -> tuple[Floats, Floats]:
    """Gives the chance of each error, and the gradient of its negative logarithm by the outputs."""
    errors = distribution_from(outputs, has_dominant, dominant)
    standard = errors.standardised(ends)
    low, high = standard
    # The difference of two sigmoids is taken as a product, which keeps its digits far out in either tail.
    above_low, below_high = 1 / (1 + np.exp(low.clip(-80, 80))), 1 / (1 + np.exp(-high.clip(-80, 80)))
    between = -np.expm1((low - high).clip(-80, -1e-6))
    shares = errors.weights.copy()
    shares[:-1] *= above_low * below_high * between
    shares[-1] *= (ends[0] <= dominant) & (dominant <= ends[1])
    chance = shares.sum(0) + 1e-300
    gradient = np.empty_like(outputs)
    if with_gradient:
        shares /= chance
        by_ends = shares[:-1] * np.array([1 / between - above_low, below_high - 1 / between])
        by_logits, by_locations, by_log_widths, by_log_scale = split_outputs(gradient)
        by_logits[:] = errors.weights - shares
        by_locations[:] = -by_ends.sum(0) / errors.widths
        by_log_widths[:] = -(by_ends * standard).sum(0)
        relative = ends / (TAIL_START * errors.scale)
        by_log_scale[:] = -TAIL_START * ((by_ends / errors.widths).sum(1) * relative / np.sqrt(1 + relative**2)).sum(0)
        _, _, log_widths, log_scale = split_outputs(outputs)
        by_log_widths *= log_widths == log_widths.clip(*LOG_WIDTH_RANGE)
        by_log_scale *= log_scale == log_scale.clip(*LOG_SCALE_RANGE)
    return chance, gradient


@dataclass
class Lessons:
    """The held-out cells as the network reads them, with their errors' ends as [2, cells]."""

    features: Floats
    columns: Indices
    has_dominant: Floats
    dominant: Floats
    ends: Floats

    def losses(self, network: ErrorNetwork, at: Indices, gradient: ErrorNetwork | None = None) -> Floats:
        """Gives each copy's mean loss on its own cells, [copies, cells]. Its gradient is written into `gradient`."""
        if self.features.dtype == np.float32 and (twin := twin_of(self)):
            return twin.losses(network, at, gradient)
        features, columns = self.features[at], self.columns[at]
        passed = network.run(features, network.by_column[np.arange(COPIES)[:, None], columns])
        errors = self.has_dominant[at], self.dominant[at], self.ends[:, at]
        chance, by_outputs = _likelihood(passed.outputs.astype(float), *errors, gradient is not None)
        if gradient:
            by_outputs = (by_outputs / chance.shape[1]).transpose(1, 2, 0).astype(features.dtype, order="C")
            by_second = by_outputs @ network.last.mT * (passed.second > 0)
            by_entry = np.concatenate([by_second @ network.second.mT * (passed.first > 0), by_outputs], 2)
            in_column = np.arange(network.by_column.shape[1])[:, None] == columns[:, None]
            gradient.by_feature[:] = features.mT @ by_entry
            gradient.by_column[:] = in_column.astype(by_entry.dtype) @ by_entry
            gradient.second[:] = passed.first.mT @ by_second
            gradient.last[:] = passed.second.mT @ by_outputs
            gradient.bias[:] = gradient.by_column[..., HIDDEN_UNITS:].sum(1, keepdims=True)
        return -np.log(chance).mean(1)


def _untrained(
    cells: NumberCells, columns: int, random: np.random.Generator, slope: float
) -> tuple[NumberCalibration, Floats]:
    width = cells.features.shape[1]
    totals = np.array([np.bincount(cells.columns, feature, columns) for feature in cells.features.T])
    means = (totals / np.bincount(cells.columns, minlength=columns).clip(min=1)).T
    deviations = (cells.features - means[cells.columns]).std(0)
    # Scaling up a feature that barely varies would make the final fit's slightly different fills look like outliers.
    deviations[deviations < LEAST_DEVIATION] = 1
    flat = np.zeros((COPIES, sum(rows * size for rows, size in _shapes(width, columns))), np.float32)
    network = _network_in(flat, width, columns)
    network.by_feature[..., :HIDDEN_UNITS] = random.normal(0, 0.7 / width**0.5, (COPIES, width, HIDDEN_UNITS))
    network.second[:] = random.normal(0, 0.7 / HIDDEN_UNITS**0.5, network.second.shape)
    network.bias[:] = BELL
    # A table too short to teach the network anything still gets wider intervals for rows that say less.
    network.by_feature[:, -1, -1] = slope * deviations[-1]
    stated = np.concatenate([[0], ndtr(np.linspace(-2.8, 2.8, 15)), [1]])
    return NumberCalibration(means, deviations, network, stated, stated), flat


def _level_scales(model: NumberCalibration, cells: NumberCells, ends: Floats) -> None:
    """Starts each column's scale where its errors put it.

    The unit is their mean size, which the hardest cells decide. A cell with usual features may lie far below that, and
    training is too short to get there.
    """
    sizes, columns = abs(np.clip(0, *ends)), len(model.means)
    sizes = sizes.clip(max=np.quantile(sizes, 0.99))
    scales = np.exp(model.standardised(cells.features, cells.columns)[:, -1] * model.network.by_feature[0, -1, -1])
    scaled, plain = (np.bincount(cells.columns, own, columns) + 1 for own in (sizes / scales, sizes))
    model.network.by_column[..., -1] = np.log(scaled / plain)


def _train(
    model: NumberCalibration,
    flat: Floats,
    cells: NumberCells,
    ends: Floats,
    part: Indices,
    most_steps: int,
    context: FitContext,
) -> None:
    """Leaves in `flat` the parameters with which each copy did best on its own part."""
    features = model.standardised(cells.features, cells.columns).astype(flat.dtype)
    network, random = model.network, context.random()
    lessons = Lessons(features, cells.columns, cells.domain.has_dominant, cells.dominant, ends)
    if len(np.unique(part)) < COPIES:
        return
    steps = min(most_steps, 80 + len(part) // 50)
    learning = np.stack([random.choice(np.flatnonzero(part != copy), (steps, BATCH)) for copy in range(COPIES)], 1)
    count = min(CHECKED_CELLS, 5 * most_steps, int(np.bincount(part).max()))
    checked = np.array([np.resize(random.permutation(np.flatnonzero(part == c)), count) for c in range(COPIES)])
    best, least, last_gain = flat.copy(), lessons.losses(network, checked), 0
    optimiser, slopes = Adam(flat), np.zeros_like(flat)
    gradient = _network_in(slopes, features.shape[1], len(model.means))
    for step, at in enumerate(learning, 1):
        lessons.losses(network, at, gradient)
        optimiser.step(slopes, 0.012 * min(1.0, 2 * (1.01 - step / steps)))
        if step % CHECK_EVERY == 0 or step in (5, 10, steps):
            loss = lessons.losses(network, checked)
            context.record("Calibration: loss on left-out cells", float(loss.mean()))
            if (better := loss < least).any():
                best[better], least[better], last_gain = flat[better], loss[better], step
            if step - last_gain > 5 * CHECK_EVERY:
                break
    flat[:] = best


def _levels(model: NumberCalibration, copy: int, cells: NumberCells, ends: Floats) -> Floats:
    """Gives the levels of the errors' two ends, in the distributions that one copy gives them."""
    alone = replace(model, network=ErrorNetwork(*(layer[[copy]] for layer in stored_fields(model.network).values())))
    below = alone.errors(cells).below(np.concatenate([ends, cells.edges(of_truth=True)]))[:, 0]
    return truncated(below[:2], *below[2:])


def fit_numbers(
    cells: NumberCells,
    ends: Floats,
    columns: int,
    group: Indices,
    repeats: float,
    most_steps: int,
    context: FitContext,
    slope: float,
) -> tuple[NumberCalibration, Floats]:
    """Learns from errors known to lie between the two `ends`. Also gives each error's rank in its distribution.

    Before training, the log of an error's scale has this `slope` in the last feature.
    """
    model, flat = _untrained(cells, columns, context.random(), slope)
    _level_scales(model, cells, ends)
    part = group % COPIES
    _train(model, flat, cells, ends, part, most_steps, context)
    model.network = _network_in(flat.astype(float), cells.features.shape[1], columns)
    rank = context.random().random(len(part))
    by_copy = (np.flatnonzero(part == copy) for copy in range(COPIES))
    pieces = [own[start : start + CELLS_AT_ONCE] for own in by_copy for start in range(0, len(own), CELLS_AT_ONCE)]
    levels = in_parallel(lambda at: _levels(model, part[at[0]], cells.take(at), ends[:, at]), pieces)
    for at, (low, high) in zip(pieces, levels, strict=True):
        rank[at] = low + rank[at] * (high - low)
    found = np.searchsorted(np.sort(rank), model.stated, side="right") / len(rank)
    trust = len(rank) / repeats / (len(rank) / repeats + 100)
    model.actual = model.stated + trust * (found - model.stated)
    model.actual[[0, -1]] = 0, 1
    return model, rank
