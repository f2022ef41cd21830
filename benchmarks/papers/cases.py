"""The two papers' protocols. Needs only NumPy and pandas, so that the peers' environment makes the same masks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

UA_ADV_TABLES = ["wdbc", "california", "parkinsons", "yeast"]
DROPOUT_TABLES = ["wisc", "pima"]
DROPOUT_PERCENTS = [10, 30, 50]


@dataclass(frozen=True)
class Case:
    name: str
    table: str
    truth: np.ndarray
    hidden: np.ndarray
    is_test: np.ndarray
    seed: int
    labels: np.ndarray
    percent: int = 50
    with_label: bool = False

    @property
    def holed(self) -> np.ndarray:
        return np.where(self.hidden, np.nan, self.truth)

    def errors(self, filled: np.ndarray) -> np.ndarray:
        """Of the hidden cells of the test rows."""
        return (filled - self.truth)[self.hidden & self.is_test[:, None]]


@dataclass(frozen=True)
class Outcome:
    filled: np.ndarray
    # The test rows' MAE and RMSE after each cycle, and the CPU time that measuring them took.
    by_cycle: list[list[float]] = field(default_factory=list)
    measuring_seconds: float = 0.0


def mae_and_rmse(errors: np.ndarray) -> list[float]:
    return [float(np.abs(errors).mean()), float(np.sqrt(np.square(errors).mean()))]


def _read(folder: Path, table: str) -> tuple[np.ndarray, np.ndarray]:
    frame = pd.read_csv(folder / f"{table}.csv").dropna()
    return frame.drop(columns="label").to_numpy(float), np.unique(frame["label"], return_inverse=True)[1]


def _test_rows(count: int, share: float, random: np.random.Generator) -> np.ndarray:
    return random.permutation(count) < round(share * count)


def ua_adv_cases(folder: Path, repeats: int = 10) -> Iterator[Case]:
    """Standardised columns, an 80/20 split, and half of the cells hidden in 30% of the columns."""
    tables = {table: _read(folder, table) for table in UA_ADV_TABLES}
    for seed, (table, (values, labels)) in product(range(repeats), tables.items()):
        random, (rows, columns) = np.random.default_rng([seed, *table.encode()]), values.shape
        hidden = np.zeros((rows, columns), dtype=bool)
        for column in random.permutation(columns)[: round(0.3 * columns)]:
            hidden[:, column] = random.permutation(rows) < rows // 2
        truth = (values - values.mean(0)) / values.std(0)
        yield Case(f"{table}-{seed}", table, truth, hidden, _test_rows(rows, 0.2, random), seed, labels)


def dropout_cases(folder: Path, repeats: int = 5) -> Iterator[Case]:
    """Complete rows, min-max scaled, and a 90/10 split. Cells are hidden with replacement, as the authors do."""
    tables = {table: _read(folder, table) for table in DROPOUT_TABLES}
    for seed, table, percent, with_label in product(range(repeats), tables, DROPOUT_PERCENTS, (True, False)):
        values, labels = tables[table]
        values, random = np.column_stack([values, labels]), np.random.default_rng([seed, percent, *table.encode()])
        hidden = np.zeros(values.shape, dtype=bool)
        hidden.flat[random.integers(values.size, size=values.size * percent // 100)] = True
        truth, kept = (values - values.min(0)) / np.ptp(values, axis=0), slice(None if with_label else -1)
        name = f"{table}-{percent}-{'label' if with_label else 'features'}-{seed}"
        is_test = _test_rows(len(values), 0.1, random)
        yield Case(name, table, truth[:, kept], hidden[:, kept], is_test, seed, labels, percent, with_label)


SUITES = {"ua-adv": ua_adv_cases, "dropout": dropout_cases}
