"""A table of any size, for benchmarks of time and memory."""

import numpy as np

LEVELS = 4


def simulated(rows: int, columns: int, gap_share: float = 0.2) -> tuple[np.ndarray, list[int]]:
    """Five hidden factors drive all columns. Of each ten, one is a category and three are skewed. Gives the levels."""
    random = np.random.default_rng(0)
    slopes, factors = random.normal(size=(5, columns)) / 5**0.5, random.normal(size=(rows, 5))
    values, levels = np.empty((rows, columns)), [LEVELS * (column % 10 == 9) for column in range(columns)]
    for column, cells in enumerate(values.T):
        signal = factors @ slopes[:, column]
        cells[:] = signal + 0.3 * np.sin(3 * signal) + random.normal(0, 0.4, rows)
        if levels[column]:
            cells[:] = np.digitize(cells, [0, 0.6, 1.2])
        elif column % 10 < 3:
            cells[:] = np.exp(cells / 2)
        cells[random.random(rows) < gap_share] = np.nan
    return values, levels
