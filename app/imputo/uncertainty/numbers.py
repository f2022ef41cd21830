"""The calibrated distribution of a number around its fill.

A small network, shared by all numeric columns so that short tables lend each other strength, reads a cell's features
and gives the distribution of its error. Three copies each left out a third of the held-out rows.
"""

from dataclasses import dataclass

from imputo.numerics.arrays import Array, interpolate, library
from imputo.stored import stored
from imputo.uncertainty.errors import Errors
from imputo.uncertainty.features import NumberCells

COPIES = 3
COMPONENTS = 3
HIDDEN_UNITS = 32
# The outputs: logits of the components and of the point mass, locations, and logs of the widths and of the scale.
LOGITS, LOCATIONS, LOG_WIDTHS = slice(0, 4), slice(4, 7), slice(7, 10)
OUTPUTS = 11
LOGIT_RANGE, LOG_WIDTH_RANGE, LOG_SCALE_RANGE = (-30, 30), (-3, 1), (-8, 6)


@dataclass(frozen=True)
class Pass:
    """The network's values on the way, which its gradient needs."""

    first: Array
    second: Array
    outputs: Array  # [outputs, copies, cells]


@stored("error-network")
class ErrorNetwork:
    """The copies lie along each layer's first axis. The first two feed the first hidden layer and the outputs."""

    by_feature: Array
    by_column: Array
    second: Array
    last: Array
    bias: Array

    def run(self, features: Array, by_column: Array) -> Pass:
        entry = features @ self.by_feature + by_column
        first = entry[..., :HIDDEN_UNITS].clip(0, 1e6)
        second = (first @ self.second).clip(0, 1e6)
        outputs = (second @ self.last + entry[..., HIDDEN_UNITS:] + self.bias).swapaxes(0, 2).swapaxes(1, 2)
        return Pass(first, second, outputs.reshape(-1).reshape(outputs.shape))


def errors_from(outputs: Array, has_dominant: Array, dominant: Array) -> Errors:
    xp = library(outputs)
    weights = xp.exp(outputs[LOGITS].clip(*LOGIT_RANGE))
    weights[-1] *= has_dominant
    scale, widths = xp.exp(outputs[-1].clip(*LOG_SCALE_RANGE)), xp.exp(outputs[LOG_WIDTHS].clip(*LOG_WIDTH_RANGE))
    return Errors(scale, weights / weights.sum(0), outputs[LOCATIONS], widths, dominant)


@stored("number-calibration")
class NumberCalibration:
    centres: Array  # [columns, features]
    spread: Array
    network: ErrorNetwork
    # The final correction, which makes a stated level hold.
    stated: Array
    actual: Array

    def standardised(self, features: Array, columns: Array) -> Array:
        return ((features - self.centres[columns]) / self.spread).clip(-5, 5)

    def outputs(self, features: Array, columns: Array) -> Array:
        return self.network.run(self.standardised(features, columns), self.network.by_column[:, columns]).outputs

    def errors(self, cells: NumberCells) -> Errors:
        return errors_from(self.outputs(cells.features, cells.columns), cells.domain.has_dominant, cells.dominant)


@dataclass(frozen=True)
class NumberForecast:
    calibration: NumberCalibration
    cells: NumberCells
    errors: Errors

    def quantiles(self, levels: Array) -> Array:
        """`levels` is [levels, cells]."""
        errors = self.errors.quantile(interpolate(levels, self.calibration.actual, self.calibration.stated))
        return self.cells.domain.snap(self.cells.centre + self.cells.domain.typical_error * errors)

    def chance_right(self, fills: Array) -> Array:
        tolerance = self.cells.domain.tolerance
        below = self.errors.below(self.cells.as_errors(fills - tolerance, fills + tolerance)).sum(1) / COPIES
        low, high = interpolate(below, self.calibration.stated, self.calibration.actual)
        return (high - low).clip(0, 1)
