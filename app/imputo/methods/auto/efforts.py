"""What each `effort` of `auto` spends."""

from dataclasses import dataclass, replace

from imputo.methods.auto.kernel_tuning import KernelBudget
from imputo.methods.ensemble import Budget
from imputo.numerics.mixture_fitting import Schedule

NARROW_TABLE = 40  # Past so many columns each gets fewer rows, and trees read only the most telling inputs.


@dataclass(frozen=True)
class Effort:
    budget: Budget
    rows: int  # the most that the mixtures, or one column's trees, learn from
    mixture_work: float  # roughly the operations that one mixture recipe may spend on a round of EM
    mixture_sizes: list[list[int]]  # the fits of the coarse, the fine and the untransformed recipe, on a short table
    schedule: Schedule
    passes: int
    kernel: KernelBudget
    tree_learning_rate: float | None
    repeats: int = 1  # how many kernels, and how many sets of trees, are averaged for a column
    network_steps: int = 0
    variational: bool = False
    warped_kernel: bool = False

    def for_width(self, columns: int) -> "Effort":
        """Keeps a wide table's time and model size from growing much faster than its columns."""
        share = min(1.0, (NARROW_TABLE / columns) ** 0.5)
        rows, kept_rows = round(self.kernel.rows * share), round(self.kernel.kept_rows * share)
        kernel = replace(self.kernel, rows=rows, kept_rows=kept_rows)
        return replace(self, rows=round(self.rows * share), kernel=kernel)


_SIZES = [[4, 2, 6, 3], [12, 20, 8], [3, 6, 10]]
EFFORTS = {
    "fast": Effort(
        Budget(
            1000,
            4000,
            folds=3,
            spare_share=0.1,
            calibration_steps=250,
            sampler_rows=10_000,
            sampler_work=3e5,
            lesson_rows=30_000,
            lesson_learning_rate=None,
        ),
        rows=8_000,
        mixture_work=1.1e8,
        mixture_sizes=[[4, 2, 6], [16], [6]],
        schedule=Schedule(7, 2000, 2),
        passes=10,
        kernel=KernelBudget(3000, 256, 160, 8),
        tree_learning_rate=None,
    ),
    "balanced": Effort(
        Budget(3000, 9000, spare_share=0.05, sampler_rows=30_000),
        rows=20_000,
        mixture_work=3e8,
        mixture_sizes=_SIZES,
        schedule=Schedule(10, 2000, 4),
        passes=32,
        kernel=KernelBudget(6000, 512, 300, 20),
        tree_learning_rate=0.1,
    ),
    "best": Effort(
        Budget(9000, sampler_rows=30_000, lesson_rows=200_000, lesson_learning_rate=0.05),
        rows=60_000,
        mixture_work=7e8,
        mixture_sizes=[sizes * 3 for sizes in _SIZES],
        schedule=Schedule(10, 2000, 5),
        passes=64,
        kernel=KernelBudget(20_000, 1200, 500, 30),
        tree_learning_rate=0.05,
        repeats=4,
        network_steps=2500,
        variational=True,
        warped_kernel=True,
    ),
}
