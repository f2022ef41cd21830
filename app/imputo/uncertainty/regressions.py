"""Regressions of one column on the others, and how each draws a value.

A regression's parameters are one flat vector. `draw` takes [draws, terms, rows], and one such vector for each draw.
"""

from imputo.numerics.arrays import Array, interpolate, library, normal_score, sigmoid
from imputo.numerics.power import Power
from imputo.stored import stored


@stored("continuous-regression")
class Continuous:
    """A transformed number, with noise whose size follows the mean and whose shape is that of the residuals."""

    power: Power
    noise_shape: Array  # [2, knots]: normal scores, and the residual at each
    low: float
    high: float

    def draw(self, design: Array, parameters: Array, uniform: Array) -> Array:
        mean = (parameters[:, None, :-3] @ design)[:, 0]
        held, (level, slope, bend) = mean.clip(-2, 2), parameters[:, -3:, None].swapaxes(0, 1)
        deviation = library(mean).exp(((level + held * (slope + held * bend)) / 2).clip(-300, 1))
        noise = interpolate(normal_score(uniform), *self.noise_shape)
        return self.power.inverse(mean + deviation * noise).clip(self.low, self.high)


@stored("class-regression")
class Classes:
    """A chain of logistic regressions: the first value or a later one, then the next, and so on.

    With `rest`, the last class stands for all other numbers: a column with a spike at zero, say, has two parts.
    """

    values: Array
    rest: Continuous | None

    def draw(self, design: Array, parameters: Array, uniform: Array) -> Array:
        steps, terms = len(self.values) - 1, design.shape[1]
        slopes = parameters[:, : steps * terms].reshape(len(parameters), steps, terms)
        later = sigmoid(-slopes @ design).cumprod(1)
        drawn = self.values[(later > uniform[:, None]).sum(1)]
        if self.rest is None:
            return drawn
        # Within the last class, the same random number is again uniform.
        within = (uniform / later[:, -1].clip(min=1e-30)).clip(1e-9, 1 - 1e-9)
        return library(drawn).where(
            drawn == drawn, drawn, self.rest.draw(design, parameters[:, steps * terms :], within)
        )


Regression = Continuous | Classes
