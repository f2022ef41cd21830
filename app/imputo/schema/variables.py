"""What a table's columns are, apart from how any file spells them. The statistical code knows no more than this."""

import math
from dataclasses import field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.schema.circle import Circle
from imputo.stored import stored

Kind = Literal["number", "integer", "category", "ordinal", "boolean", "datetime", "text"]
Role = Literal["fill", "predictor", "ignore", "group", "time"]
MOST_CORE_LEVELS = 300  # A category with more is a key, which the methods see only through its encodings.
LIKELIEST_LEVELS = 10  # A key's probabilities are the codes of so many levels, and then their chances.


@stored("variable")
class Variable:
    """A category's values are codes, 0 for the most frequent. A datetime's are whole steps, such as days."""

    name: str
    kind: Kind
    role: Role = "fill"
    levels: int = 0  # how many categories there are
    order: list[int] | None = None  # an ordinal's codes, the lowest first
    low: float = -math.inf
    high: float = math.inf
    tolerance: float = 0.0  # A fill this close to the truth is right.
    decimals: int = 0  # Digits past these mean nothing.
    declared: dict[str, Any] = field(default_factory=dict)  # the column's options, as far as the user set them
    observed_count: int = 0
    observed_range: list[float] | None = None
    gap_share: float = 0.0
    constant: float | None = None  # the fill of a column that had a single value
    reason: str | None = None  # why the column is not used
    support: list[float] | None = None  # the only values of a number that has few, in ascending order
    step: float = 0.0  # Fills are multiples of it, as of 0.01 in a column with two decimals.
    least_positive: float = 0.0  # No fill of a column that was always positive is lower.
    circle: Circle | None = None  # of a direction or a time of day, which has no bounds
    not_applicable_share: float = 0.0  # of the training rows. These gaps count in `gap_share` too.
    # The core's variables say how rules tie them. Each list names columns that together determine this one.
    determined_by: list[list[str]] = field(default_factory=list)
    is_passive: bool = False  # It follows from the first of those lists, whose columns are drawn without it.

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("number", "integer", "datetime")

    @property
    def is_key(self) -> bool:
        return self.levels > MOST_CORE_LEVELS

    @property
    def used(self) -> bool:
        return self.reason is None

    @property
    def fillable(self) -> bool:
        return (self.used or self.constant is not None) and self.role in ("fill", "group", "time")

    @property
    def constant_certainty(self) -> float:
        """This is Laplace's rule of succession: a value that never varied may still do so."""
        return (self.observed_count + 1) / (self.observed_count + 2)

    def rounded(self, values: Floats) -> Floats:
        """Drops the digits of fills that mean nothing. Adding zero turns -0 into 0."""
        if self.circle:
            return self.circle.written(values).round(self.decimals) + 0.0
        if self.kind != "number" or self.constant is not None or self.support:
            return values + 0.0
        return np.minimum(np.maximum(values.round(self.decimals), self.low), self.high) + 0.0


@stored("schema")
class Schema:
    variables: list[Variable]

    @cached_property
    def levels(self) -> list[int]:
        """Each variable's number of categories, and 0 for a number."""
        return [variable.levels for variable in self.variables]

    @cached_property
    def has_levels(self) -> Mask:
        return np.array(self.levels, dtype=bool)

    @cached_property
    def is_fillable(self) -> Mask:
        return np.array([variable.fillable for variable in self.variables])

    @cached_property
    def numbers_first(self) -> Indices:
        """The positions of the numbers, and then those of the categories."""
        return self.has_levels.argsort(kind="stable")

    @cached_property
    def circles(self) -> dict[int, Circle]:
        return {position: variable.circle for position, variable in enumerate(self.variables) if variable.circle}

    @cached_property
    def in_the_plane(self) -> "Schema":
        """Each circular variable is two plain numbers: one in its place, and one after the last variable."""
        plain = [Variable(own.name, "number") if own.circle else own for own in self.variables]
        return Schema(plain + [plain[position] for position in self.circles])

    @cached_property
    def used_positions(self) -> list[int]:
        return [position for position, variable in enumerate(self.variables) if variable.used]

    @cached_property
    def used(self) -> "Schema":
        """The variables that the methods learn from."""
        return Schema([self.variables[position] for position in self.used_positions])

    @cached_property
    def ties(self) -> list[tuple[int, list[int]]]:
        """Pairs a variable with some others that determine it. The first of those is its partner."""
        positions = {variable.name: position for position, variable in enumerate(self.variables)}
        return [
            (position, [positions[name] for name in names])
            for position, variable in enumerate(self.variables)
            for names in variable.determined_by
            if all(name in positions for name in names)
        ]

    @cached_property
    def passive(self) -> dict[int, list[int]]:
        """Each passive variable, with those from which it is computed."""
        return {position: others for position, others in reversed(self.ties) if self.variables[position].is_passive}

    def computed_from(self, column: int) -> set[int]:
        """The passive variables that follow from this one, directly or not."""
        reached = {column}
        for _ in self.passive:
            reached |= {position for position, others in self.passive.items() if not reached.isdisjoint(others)}
        return reached - {column}

    @cached_property
    def drawing_order(self) -> list[int]:
        """Passive variables follow right after their sources, so that no other draw reads a stale one."""
        sources = {other for others in self.passive.values() for other in others}

        def turn(column: int) -> tuple[bool, bool, int]:
            return (
                column in self.passive,
                column in sources and column not in self.passive,
                -len(self.computed_from(column)),
            )

        return sorted(range(len(self.variables)), key=turn) if sources else list(range(len(self.variables)))

    def with_partners(self, columns: list[int]) -> list[int]:
        """What to hide while these columns are learned, so that no rule gives them away."""
        return sorted({*columns, *(others[0] for position, others in self.ties if position in columns)})

    def hiding_partners(self, values: Floats) -> Floats:
        """Hides a partner beside each gap that a rule would settle, since the core is never asked for such a gap."""
        if not self.ties:
            return values
        unknown = np.isnan(values)
        while True:
            count = np.count_nonzero(unknown)
            for position, others in self.ties:
                unknown[:, others[0]] |= unknown[:, position] & ~unknown[:, others].any(1)
            if np.count_nonzero(unknown) == count:
                return np.where(unknown, np.nan, values)

    def anchored(self, gaps: Mask) -> Mask:
        """Marks the gaps that an observed passive cell speaks of. They keep their first draw, which has read it."""
        anchored = np.zeros_like(gaps)
        for position, others in self.passive.items():
            anchored[:, others] |= gaps[:, others] & ~gaps[:, [position]]
        return anchored
