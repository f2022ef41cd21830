"""What the search for rules gives. A column is its position in the `Matrix` that was searched.

Sums, products and orders speak of amounts: a number as it is, a datetime in days since 1970 (or since midnight), a
boolean as 0 or 1, and an ordinal with numbers for labels as its label. All else speaks of the matrix's own values, in
which a category is its code and a datetime a count of its steps.
"""

import math
from dataclasses import dataclass, field

from imputo.array_types import Floats, Indices


@dataclass(frozen=True)
class Record:
    tested: int  # the rows that could have broken the rule
    obeyed: int


@dataclass(frozen=True)
class Sum:
    """target = constant + the sum of coefficient * column, give or take the tolerance."""

    target: int
    coefficients: dict[int, float]
    constant: float
    tolerance: float
    record: Record


@dataclass(frozen=True)
class Product:
    """target = factor * the product of column ** power, give or take tolerance + relative_tolerance * |target|."""

    target: int
    powers: dict[int, float]
    factor: float
    tolerance: float  # for the rounding of the target
    relative_tolerance: float  # for that of the other columns
    record: Record


@dataclass(frozen=True)
class Order:
    """lower <= upper, or lower < upper if it is strict."""

    lower: int
    upper: int
    strict: bool
    record: Record


@dataclass(frozen=True, eq=False)
class Lookup:
    """One or two keys determine the target. Its record tests each row against the other rows with the same keys."""

    keys: tuple[int, ...]
    target: int
    entries: Floats  # [entries, keys], in ascending order
    values: Floats  # the target's commonest value in each entry
    counts: Indices  # the rows that had that value
    record: Record


@dataclass(frozen=True)
class Condition:
    """The column has one of these values. It is a category, a boolean or a number with two values."""

    column: int
    values: tuple[float, ...]


@dataclass(frozen=True)
class Range:
    """Where the condition holds, low <= target <= high. With equal ends it fixes a number or a category."""

    condition: Condition
    target: int
    record: Record
    low: float = -math.inf
    high: float = math.inf
    strict: bool = False  # The target never equals its one finite end, as in pay > 0.


@dataclass(frozen=True)
class Skip:
    """Where the condition holds, the target does not apply. A row obeys by leaving it empty."""

    condition: Condition
    target: int
    record: Record
    blank_codes: tuple[float, ...] = ()  # the target's categories, such as "Not applicable", that count as empty


@dataclass
class Findings:
    """Within each list, the better founded rules come first. A column may have several skips."""

    sums: list[Sum] = field(default_factory=list)
    products: list[Product] = field(default_factory=list)
    orders: list[Order] = field(default_factory=list)
    lookups: list[Lookup] = field(default_factory=list)
    ranges: list[Range] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
