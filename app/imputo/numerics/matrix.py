"""A table as numbers: float64, NaN in the gaps, and a category as its code, 0 for the most frequent."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from imputo.numerics.arrays import to_host
from imputo.stored import stored

CELLS_KEPT_IN_A_SAMPLE = 300


def holding_first_cells(seen: np.ndarray, count: int) -> np.ndarray:
    """Which rows hold one of the first `count` observed cells of any column."""
    holding = np.zeros(len(seen), dtype=bool)
    for column in seen.T:
        holding[column.nonzero()[0][:count]] = True
    return holding


@dataclass(frozen=True)
class Matrix:
    values: Tensor
    levels: list[int]  # for each column, the number of categories; 0 for a number

    def take(self, rows: Tensor | np.ndarray) -> Self:
        return replace(self, values=self.values[torch.as_tensor(rows, device=self.values.device)])

    def sample(self, about: int, run: "Run") -> Self:
        """Rows in random order. Past `about` of them, only those that a sparse column cannot spare."""
        order = run.random().permutation(len(self.values))
        kept = holding_first_cells(to_host(~self.values.isnan())[order], CELLS_KEPT_IN_A_SAMPLE)
        kept[:about] = True
        return self.take(order[kept])

    @property
    def numeric(self) -> list[int]:
        return [column for column, count in enumerate(self.levels) if not count]

    def observed(self, column: int) -> Tensor:
        cells = self.values[:, column]
        return cells[~cells.isnan()]


@dataclass(frozen=True)
class Run:
    """The source of randomness for one fit, and where it reports the share of its work that is done."""

    generator: torch.Generator
    report: Callable[[float], None] = lambda _: None
    curves: dict[str, list[float]] = field(default_factory=dict)

    def record(self, curve: str, value: float) -> None:
        """Adds a point to a training curve of the model's report."""
        self.curves.setdefault(curve, []).append(value)

    @property
    def device(self) -> torch.device:
        return self.generator.device

    def part(self, start: float, end: float) -> Self:
        return replace(self, report=lambda done: self.report(start + done * (end - start)))

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.device)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device)

    def integers(self, below: int, *shape: int) -> Tensor:
        return torch.randint(below, shape, generator=self.generator, device=self.device)

    def seed(self) -> int:
        return int(self.integers(2**31 - 1))

    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed())

    def apart(self) -> "Run":
        """A silent run with randomness of its own, for work on another thread."""
        return Run(torch.Generator(self.device).manual_seed(self.seed()))


def centre_and_spread(values: Tensor) -> tuple[Tensor, Tensor]:
    """Column means and standard deviations, safe for the empty and constant columns that a fold can have."""
    centre = values.nanmean(0).nan_to_num()
    spread = (values - centre).square().nanmean(0).sqrt().nan_to_num()
    return centre, torch.where(spread > 1e-14 * centre.abs(), spread, 1.0)


def frequencies(codes: np.ndarray, levels: int) -> np.ndarray:
    counts = np.bincount(codes.astype(int), minlength=levels) + 1 / levels
    return counts / counts.sum()


def one_hot(codes: Tensor, width: int) -> Tensor:
    """Codes past the width share the last slot, and a gap is NaN in every slot."""
    slots = torch.arange(width, device=codes.device)
    hot = (codes.clamp(max=width - 1)[..., None] == slots).to(codes.dtype)
    return hot.masked_fill(codes.isnan()[..., None], torch.nan)


@stored("encoder")
class Encoder:
    """Spreads columns over slots: one for a number, shifted and scaled, and one for each category."""

    levels: list[int]
    widths: list[int]
    centre: Tensor
    spread: Tensor

    @classmethod
    def fit(cls, data: Matrix, most_slots: int | None = None) -> Self:
        widths = [min(count, most_slots or count) or 1 for count in data.levels]
        return cls(data.levels, widths, *centre_and_spread(data.values))

    @property
    def width(self) -> int:
        return sum(self.widths)

    @property
    def owners(self) -> Tensor:
        """The column of each slot."""
        owners = [column for column, width in enumerate(self.widths) for _ in range(width)]
        return torch.tensor(owners, device=self.centre.device)

    def slots(self, column: int) -> slice:
        start = sum(self.widths[:column])
        return slice(start, start + self.widths[column])

    def encode(self, values: Tensor) -> Tensor:
        # The clamp keeps an absurd input from overflowing float32.
        scaled = ((values - self.centre) / self.spread).clamp(-1e4, 1e4)
        blocks = [
            one_hot(values[:, column], width) if count else scaled[:, column, None]
            for column, (count, width) in enumerate(zip(self.levels, self.widths, strict=True))
        ]
        return torch.cat(blocks, 1)

    def decode(self, column: int, block: Tensor) -> Tensor:
        """A column's slots as an estimate: a number on its own scale, or the probabilities as they are."""
        return block.double() if self.levels[column] else block.double() * self.spread[column] + self.centre[column]
