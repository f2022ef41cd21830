"""The calibrated distribution of a number around its fill, learned from held-out errors.

A small network, shared by all numeric columns so that short tables lend each other strength, reads a cell's
features and gives a mixture of logistic distributions for its error, plus a point mass where a column has a
dominant value. Three copies each leave out a third of the rows. The rows left out decide when a copy stops
training, and give the final correction that makes a stated level hold.
"""

from dataclasses import dataclass, fields, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from imputo.numerics.matrix import Run, centre_and_spread, interpolate
from imputo.numerics.networks import descend
from imputo.stored import stored
from imputo.uncertainty.context import UNEXPLAINED

COPIES = 3
COMPONENTS = 3
HIDDEN_UNITS = 32
OUTPUTS = 3 * COMPONENTS + 2
TAIL_START = 3.0  # errors beyond this many scales are compressed, which gives the mixture heavy tails
MOST_CELLS = 120_000
CHECK_EVERY = 20
LEAST_SPREAD = 0.05


@dataclass(frozen=True)
class NumberCells:
    """Cells of any numeric columns. Lengths are in units of the column's typical error, counted from the fill."""

    column: Tensor
    features: Tensor
    dominant: Tensor  # where the column's dominant value lies; NaN if it has none

    def take(self, at: Tensor) -> Self:
        return replace(self, **{field.name: getattr(self, field.name)[at] for field in fields(self)})


@dataclass(frozen=True)
class Errors:
    """The distribution of each cell's error, by each copy: [copies, cells, ...]."""

    scale: Tensor
    log_weights: Tensor  # the point mass comes last
    locations: Tensor
    widths: Tensor
    dominant: Tensor

    def _standardised(self, error: Tensor) -> Tensor:
        squeezed = TAIL_START * (error / self.scale / TAIL_START).asinh()
        return (squeezed[..., None] - self.locations) / self.widths

    def below(self, error: Tensor) -> Tensor:
        weights = self.log_weights.exp()
        smooth = (weights[..., :-1] * self._standardised(error).sigmoid()).sum(-1)
        return smooth + weights[..., -1] * (self.dominant <= error)

    def log_chance(self, low: Tensor, high: Tensor) -> Tensor:
        start, end = self._standardised(low), self._standardised(high)
        between = (-(start - end).clamp(max=-1e-6).expm1()).log()
        smooth = functional.logsigmoid(end) + functional.logsigmoid(-start) + between
        mass = torch.where((low <= self.dominant) & (self.dominant <= high), 0.0, -60.0).to(smooth.dtype)
        return (self.log_weights + torch.cat([smooth, mass.expand(smooth.shape[:-1])[..., None]], -1)).logsumexp(-1)

    def widened(self, extra_scale: Tensor, excess: Tensor) -> Self:
        """For rows outside the training range, of which held-out cells can tell nothing."""
        faded = torch.cat([self.log_weights[..., :-1], self.log_weights[..., -1:] - excess[:, None]], -1)
        scale = self.scale.hypot(extra_scale)
        # Where the network saw a sharp peak, the added doubt must not inherit that shape.
        kept = (self.scale / scale)[..., None]
        widths = (self.widths * kept).hypot(0.55 * (1 - kept.square()).sqrt())
        return replace(
            self, scale=scale, log_weights=faded.log_softmax(-1), locations=self.locations * kept, widths=widths
        )


@dataclass(frozen=True)
class CalibratedErrors:
    errors: Errors
    stated: Tensor
    actual: Tensor

    def _mean_below(self, error: Tensor) -> Tensor:
        """`error` is [cells], or [draws, cells]."""
        return self.errors.below(error[..., None, :]).mean(-2)

    def below(self, error: Tensor) -> Tensor:
        return interpolate(self._mean_below(error), self.stated, self.actual)

    def quantile(self, level: Tensor) -> Tensor:
        target = interpolate(level, self.actual, self.stated)
        scale = self.errors.scale.mean(0)
        position, step = torch.zeros_like(target), 6.0
        for _ in range(26):  # bisection on a logarithmic scale
            short = self._mean_below(scale * position.sinh()) < target
            position = position + torch.where(short, step, -step)
            step /= 2
        found = scale * position.sinh()
        return torch.where(
            (found - self.errors.dominant).abs() < 1e-5 * scale.hypot(found), self.errors.dominant, found
        )


@stored("number-calibration")
class NumberCalibration:
    centres: Tensor  # [columns, features]
    spread: Tensor
    layers: dict[str, Tensor]  # the copies lie along the first axis
    stated: Tensor
    actual: Tensor

    def errors(self, cells: NumberCells) -> Errors:
        """The cells are the same for all copies, or have the copies as their first axis."""
        dtype = cells.features.dtype
        layers = {name: layer.to(dtype) for name, layer in self.layers.items()}
        features = ((cells.features - self.centres[cells.column]) / self.spread).clamp(-5, 5).to(dtype)
        by_column = layers["columns"].gather(1, cells.column[..., None].expand(COPIES, -1, HIDDEN_UNITS + OUTPUTS))
        hidden = functional.silu(features @ layers["first"] + by_column[..., :HIDDEN_UNITS])
        hidden = functional.silu(hidden @ layers["second"])
        outputs = hidden @ layers["last"] + features @ layers["direct"] + by_column[..., HIDDEN_UNITS:] + layers["bias"]
        log_scale, logits, locations, log_widths = outputs.split([1, COMPONENTS + 1, COMPONENTS, COMPONENTS], -1)
        no_mass = functional.pad(cells.dominant.isnan()[..., None], (COMPONENTS, 0))
        log_weights = logits.masked_fill(no_mass, -60).log_softmax(-1)
        scale, widths = log_scale[..., 0].clamp(-8, 6).exp(), log_widths.clamp(-3, 1).exp()
        return Errors(scale, log_weights, locations, widths, cells.dominant)

    def apply(self, cells: NumberCells, extra_scale: Tensor, excess: Tensor) -> CalibratedErrors:
        return CalibratedErrors(self.errors(cells).widened(extra_scale, excess), self.stated, self.actual)


def _untrained(cells: NumberCells, columns: int, run: Run) -> NumberCalibration:
    width = cells.features.shape[1]
    centres = torch.stack([centre_and_spread(cells.features[cells.column == j])[0] for j in range(columns)])
    _, spread = centre_and_spread(cells.features - centres[cells.column])
    # Scaling up a feature that barely varies would make the final fit's slightly different fills look like outliers.
    spread = torch.where(spread < LEAST_SPREAD, 1.0, spread)
    zeros = cells.features.float().new_zeros
    bell = [0.0, 0.0, 0.0, -1.0, -0.5, -0.4, 0.4, 0.0, -0.6, -0.6, -0.1]
    layers = {
        "first": run.normal(COPIES, width, HIDDEN_UNITS) / width**0.5,
        "second": run.normal(COPIES, HIDDEN_UNITS, HIDDEN_UNITS) / HIDDEN_UNITS**0.5,
        "last": zeros(COPIES, HIDDEN_UNITS, OUTPUTS),
        "direct": zeros(COPIES, width, OUTPUTS),
        "columns": zeros(COPIES, columns, HIDDEN_UNITS + OUTPUTS),
        "bias": zeros(COPIES, 1, OUTPUTS) + torch.tensor(bell, device=run.device),
    }
    # A table too short to teach the network anything still gets wider intervals for rows that say less.
    layers["direct"][:, UNEXPLAINED, 0] = 0.35 * spread[UNEXPLAINED]
    stated = torch.special.ndtr(torch.linspace(-2.8, 2.8, 15, dtype=torch.float64, device=run.device))
    stated = torch.cat([stated.new_zeros(1), stated, stated.new_ones(1)])
    return NumberCalibration(centres, spread, layers, stated, stated)


def _train(model: NumberCalibration, cells: NumberCells, low: Tensor, high: Tensor, part: Tensor, run: Run) -> None:
    cells = replace(cells, features=cells.features.float(), dominant=cells.dominant.float())
    low, high = low.float(), high.float()

    def pick(allowed: list[Tensor], count: int) -> Tensor:
        return torch.stack([at[run.integers(len(at), count)] for at in allowed])

    def losses(at: Tensor) -> Tensor:
        return -model.errors(cells.take(at)).log_chance(low[at], high[at]).mean(1)

    learning = [(part != copy).nonzero()[:, 0] for copy in range(COPIES)]
    checking = [(part == copy).nonzero()[:, 0] for copy in range(COPIES)]
    if not all(len(at) for at in checking):
        return
    checked = pick(checking, min(4000, len(part) // 2))
    best, least, last_gain = {name: layer.clone() for name, layer in model.layers.items()}, losses(checked), 0
    optimiser = torch.optim.AdamW([layer.requires_grad_() for layer in model.layers.values()], fused=True)
    steps = min(600, 80 + len(part) // 50)
    for step in range(1, steps + 1):
        descend(optimiser, losses(pick(learning, 256)).sum(), 0.012 * min(1.0, 2 * (1.01 - step / steps)))
        if step % CHECK_EVERY == 0 or step in (5, 10):
            with torch.no_grad():
                loss = losses(checked)
                better = loss < least
                for name, layer in model.layers.items():
                    best[name][better] = layer[better]
            least, last_gain = torch.minimum(least, loss.nan_to_num(torch.inf)), step if better.any() else last_gain
            if step - last_gain > 5 * CHECK_EVERY:
                break
    model.layers = best


def fit_numbers(
    cells: NumberCells, low: Tensor, high: Tensor, group: Tensor, repeats: float, run: Run
) -> tuple[NumberCalibration, Tensor]:
    """Learn from errors known to lie between `low` and `high`. Also gives each error's rank in its distribution."""
    model = _untrained(cells, int(cells.column.max()) + 1, run)
    part = group % COPIES
    some = run.subset(len(part), MOST_CELLS)
    _train(model, cells.take(some), low[some], high[some], part[some], run)
    ranks = []
    for at in torch.arange(len(part), device=run.device).split(MOST_CELLS):
        errors = model.errors(cells.take(at))
        by_copy = torch.lerp(errors.below(low[at]), errors.below(high[at]), run.uniform(len(at)).double())
        ranks.append(by_copy.gather(0, part[at][None])[0])
    rank = torch.cat(ranks)
    found = torch.stack([(rank <= level).double().mean() for level in model.stated])
    trust = len(rank) / repeats / (len(rank) / repeats + 100)
    model.actual = torch.lerp(model.stated, found, trust)
    model.actual[0], model.actual[-1] = 0, 1
    return model, rank
