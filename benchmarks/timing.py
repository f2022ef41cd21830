"""What the benchmarks of speed share. It needs only pandas, so the peers' environment can import it too."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

MOST_ROWS = 10_000


def seconds_of_each(work: Callable, items: Iterable) -> list[float]:
    seconds = []
    for item in items:
        began = time.perf_counter()
        work(item)
        seconds.append(time.perf_counter() - began)
    return seconds


def holed(path: Path) -> pd.DataFrame:
    """The table's complete rows, shuffled, with a fifth of the cells hidden. A column named label is left out."""
    table = pd.read_csv(path).drop(columns="label", errors="ignore").dropna()
    table = table.sample(min(len(table), MOST_ROWS), random_state=0).reset_index(drop=True)
    table.columns = [f"c{position}" for position in range(table.shape[1])]  # LightGBM refuses some characters
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.2)


def training_part(table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[: int(0.8 * len(table))]


def single_rows(table: pd.DataFrame, count: int) -> list[pd.DataFrame]:
    """Each has two gaps, or as few as the table offers."""
    order = (table.isna().sum(axis=1) - 2).abs().argsort(kind="stable")
    return [table.iloc[[row]].reset_index(drop=True) for row in np.resize(order[: len(table) // 5], count)]


def three_timings(
    table: pd.DataFrame, train: Callable, fill_row: Callable, fill_table: Callable, rows: int
) -> dict[str, float]:
    """In seconds. Each callable is made ready outside the timing: it takes a frame, and gives the work to time."""

    def median(prepare: Callable, frames: list[pd.DataFrame]) -> float:
        return float(np.median(seconds_of_each(lambda work: work(), list(map(prepare, frames)))))

    return {
        "train": median(train, [training_part(table)]),
        "row": median(fill_row, single_rows(table, rows)),
        "table": median(fill_table, [table] * 3),
    }
