"""Turns estimates into the numbers that a person would have written: 1.8 for 1.79993, and 100 for 100.02."""

import math

import numpy as np

from imputo.array_types import Floats
from imputo.rules.finding.dependencies import SIGNIFICANT


def plainest(value: float, slack: float, is_factor: bool = True) -> float:
    """Gives the number within the slack that has the fewest digits. A factor may be like 1 / 2.54."""
    if abs(value) <= slack:
        return 0.0
    if abs(value) < 10 and abs(round(value) - value) <= slack:
        return float(round(value))
    for digits in range(1, 12):
        candidates = float(f"{value:.{digits}g}"), 1 / float(f"{1 / value:.{digits}g}")
        nearest = min(candidates, key=lambda own: abs(own - value)) if is_factor else candidates[0]
        if abs(nearest - value) <= slack:
            return nearest
    return value


def _is_round(number: float) -> bool:
    return math.isclose(number, float(f"{round(number):.2g}"), rel_tol=1e-9)


def count_fitted(factors: Floats) -> int:
    """Counts all but round numbers, such as 1, 12 and 100, and the fractions of a mean or a percentage."""
    fitted = 0
    for size in set(abs(factors[factors != 0]).tolist()):
        is_a_fraction = 1 / size < max(12, len(factors)) + 0.5 and _is_round(1 / size)
        is_a_power_of_ten = math.isclose(math.log10(size), round(math.log10(size)))
        if not (_is_round(size) or is_a_fraction or is_a_power_of_ten):
            fitted += 1
    return fitted


def plain_centre(values: Floats, float_error: float, rounding: float, is_factor: bool) -> float:
    """Values that differ at all were rounded, and perhaps all in one direction."""
    low, middle, high = np.sort(values)[[len(values) // 4, len(values) // 2, 3 * len(values) // 4]].tolist()
    if high - low <= float_error:
        return plainest(middle, float_error, is_factor)
    return plainest(middle, SIGNIFICANT * (high - low) / math.sqrt(len(np.unique(values))) + rounding, is_factor)
