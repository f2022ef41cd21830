"""What each `effort` of `auto` spends."""

from dataclasses import dataclass

from imputo.methods.auto.kernel_tuning import KernelBudget
from imputo.methods.base import Budget
from imputo.numerics.mixture_fitting import Schedule


@dataclass(frozen=True)
class Effort:
    budget: Budget
    rows: int  # the most that the mixtures, or one column's trees, learn from
    mixture_work: float  # roughly the operations that one mixture member may spend on a round of EM
    mixture_sizes: list[list[int]]  # the fits of the coarse, the fine and the untransformed member, on a short table
    schedule: Schedule
    passes: int  # over the rows, to complete them without each column; a wider table hides several columns in one
    kernel: KernelBudget
    tree_pace: float | None
    network_steps: int = 0
    papers: bool = False


_SIZES = [[4, 2, 6, 3], [12, 20, 8], [3, 6, 10]]
EFFORTS = {
    "fast": Effort(
        Budget(1000, 4000, folds=3, spare_share=0.1, calibration_steps=250, sampler_rows=10_000, sampler_work=3e5),
        rows=8_000,
        mixture_work=1.1e8,
        mixture_sizes=[[4, 2, 6], [16], [6]],
        schedule=Schedule(7, 2000, 2),
        passes=10,
        kernel=KernelBudget(1200, 160, 8),
        tree_pace=None,
    ),
    "balanced": Effort(
        Budget(3000, 9000, spare_share=0.05, sampler_rows=30_000),
        rows=20_000,
        mixture_work=3e8,
        mixture_sizes=_SIZES,
        schedule=Schedule(10, 2000, 4),
        passes=32,
        kernel=KernelBudget(3000, 300, 20),
        tree_pace=0.1,
    ),
    "best": Effort(
        Budget(9000, sampler_rows=30_000),
        rows=60_000,
        mixture_work=7e8,
        mixture_sizes=[sizes * 3 for sizes in _SIZES],
        schedule=Schedule(10, 2000, 5),
        passes=64,
        kernel=KernelBudget(6000, 500, 30),
        tree_pace=0.05,
        network_steps=2500,
        papers=True,
    ),
}
