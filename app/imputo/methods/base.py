"""The contract that every method keeps."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from torch import Tensor

from imputo.numerics.arrays import Array
from imputo.numerics.gaps import Gaps
from imputo.numerics.matrix import Matrix, Run

if TYPE_CHECKING:
    from imputo.methods.options import Options


@dataclass(frozen=True)
class Estimate:
    """What a method says of one column's gaps, in row order."""

    members: Tensor  # [gaps, members, 1 or levels]: a number, or the probability of each category
    signals: Tensor  # [gaps, signals]: anything that tells easy cells from hard ones
    raw: Tensor | None = None  # the paper's own uncalibrated output


class Predictor(Protocol):
    """The plain way to write a method: in torch, and column by column."""

    @property
    def member_names(self) -> list[str]:
        """The estimates that `predict` offers for each cell. Held-out cells decide their weights."""

    def predict(self, values: Tensor) -> list[Estimate]:
        """One estimate for each column. A row's result does not depend on the other rows."""


@dataclass(frozen=True)
class Estimates:
    """What a method says of the cells of some `Gaps`."""

    numbers: Array  # [numeric cells, members]
    categories: dict[int, Array]  # for each column [cells, members, levels]
    signals: Array  # [cells, signals]; the last is the log of the variance that a linear model leaves unexplained
    raw: dict[int, Array] = field(default_factory=dict)


@runtime_checkable
class Estimator(Protocol):
    """The fast way: all cells at once, in NumPy or in torch. Calibration adapts a `Predictor` to it."""

    @property
    def member_names(self) -> list[str]: ...

    def estimate(self, values: Array, gaps: Gaps) -> Estimates: ...


Fit = Callable[[Matrix, Run], Predictor | Estimator]


@runtime_checkable
class Refit(Protocol):
    """A `Fit` that can save work on the final model, given that of a fold. A fold must never start from another's."""

    def refit(self, earlier: Any, data: Matrix, run: Run) -> Predictor | Estimator: ...


def with_options(fit: Callable[[Matrix, Any, Run], Predictor]) -> Callable[[Matrix, Any], Fit]:
    """The `prepare` of a method that has nothing to decide from the whole table."""
    return lambda _, options: lambda data, run: fit(data, options, run)


@dataclass(frozen=True)
class Budget:
    """What calibration may spend."""

    held_out_cells: int = 1000  # how many to aim for; each fold that it takes costs one more fit
    most_held_out_cells: int = 30_000
    folds: int = 5
    spare_share: float = 0.02  # if no more of the rows than this were held out, the method is not fitted again
    calibration_steps: int = 600
    sampler_rows: int = 0  # with none, draws come from the calibrated distributions alone
    sampler_work: float = 2e6  # rows times regressions times rounds


@dataclass(frozen=True)
class Method:
    name: str
    summary: str
    options: type["Options"]
    # From the whole table and the options, the function that fits each fold and then the final model.
    prepare: Callable[[Matrix, Any], Fit]
    budget: Callable[[Any], Budget] = lambda _: Budget()
    # True only for a method whose draws have passed the pooling check.
    draws_pool_validly: bool = False
    raw_output: str | None = None
