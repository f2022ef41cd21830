"""The contract that every method keeps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import BaseModel, ConfigDict
from torch import Tensor

from imputo.numerics.matrix import Matrix, Run


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


@dataclass(frozen=True)
class Estimate:
    """What a method says of one column's gaps, in row order."""

    members: Tensor  # [gaps, members, 1 or levels]: a number, or the probability of each category
    signals: Tensor  # [gaps, signals]: anything that tells easy cells from hard ones
    raw: Tensor | None = None  # the paper's own uncalibrated output


class Predictor(Protocol):
    @property
    def member_names(self) -> list[str]:
        """The estimates that `predict` offers for each cell. Held-out cells decide their weights."""

    def predict(self, values: Tensor) -> list[Estimate]:
        """One estimate for each column. A row's result does not depend on the other rows."""


Fit = Callable[[Matrix, Run], Predictor]


def with_options(fit: Callable[[Matrix, Any, Run], Predictor]) -> Callable[[Matrix, Any], Fit]:
    """The `prepare` of a method that has nothing to decide from the whole table."""
    return lambda _, options: lambda data, run: fit(data, options, run)


@dataclass(frozen=True)
class Method:
    name: str
    summary: str
    options: type[Options]
    # From the whole table and the options, the function that fits each fold and then the final model.
    prepare: Callable[[Matrix, Any], Fit]
    # How many held-out cells to aim for. Each fifth of the rows that it takes costs one more fit.
    held_out_cells: Callable[[Any], int] = lambda _: 1000
    # True only for a method whose draws have passed the pooling check.
    draws_pool_validly: bool = False
    raw_output: str | None = None
