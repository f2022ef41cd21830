"""A hash of each training row, by which an evaluation knows the rows that would flatter the model.

It is of the cells as the model reads them, so order, spelling and file format do not matter.
"""

import numpy as np

from imputo.array_types import Floats

LARGEST = 1e38
RARE_BELOW = 0.01  # equal rows that a table of independent columns would have
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, as in Fibonacci hashing


def _bits(cells: Floats) -> np.ndarray:
    """Single precision is what survives every format. Adding zero turns -0 into 0."""
    rounded = np.nan_to_num(cells.clip(-LARGEST, LARGEST), nan=np.inf).astype(np.float32)
    return (rounded + np.float32(0)).view(np.uint32)


def fingerprints(values: Floats) -> np.ndarray:
    """Gives 32 bits for each row."""
    state = np.ones(len(values), np.uint64)
    for cells in values.T:
        state = (state ^ _bits(cells)) * MULTIPLIER
        state ^= state >> np.uint64(32)
    return state.astype(np.uint32)


def rare_and_common_rows(values: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Gives the sorted fingerprints of the rows that new data would hardly repeat by chance, and of the others."""
    expected_copies, values = np.full(len(values), float(len(values))), np.asfortranarray(values)
    for cells in values.T:
        if (expected_copies < RARE_BELOW).all():  # Further columns only make a row rarer.
            break
        _, value, counts = np.unique(_bits(cells), return_inverse=True, return_counts=True)
        expected_copies *= counts[value] / len(values)
    found, is_rare = fingerprints(values), expected_copies < RARE_BELOW
    return np.sort(found[is_rare]), np.sort(found[~is_rare])
