"""What a model stores of its rules. A column is its position in the model's schema, and the extras follow those."""

from dataclasses import field
from typing import Literal

from imputo.array_types import Floats
from imputo.rules.keys import Key, KeyEncoding
from imputo.schema.variables import Variable
from imputo.stored import stored

Source = Literal["found", "declared"]


@stored("track-record")
class TrackRecord:
    """How a rule did in training. The last two fields are of the cells that it computed, by their column's name."""

    tested: int = 0
    obeyed: int = 0
    right: dict[str, float] = field(default_factory=dict)
    errors: dict[str, Floats] = field(default_factory=dict)  # the truth less the fill, at the `quantiles.LEVELS`

    @property
    def holds(self) -> float | None:
        return self.obeyed / self.tested if self.tested else None

    @property
    def reliability(self) -> float:
        """The chance that the next row obeys. That a rule was declared, or beat chance, counts as ten rows."""
        return (self.obeyed + 9.5) / (self.tested + 10)


@stored("formula")
class Formula:
    """Any rule that the language can say. A margin is how far rounding may have moved a cell, by its column's name."""

    text: str
    source: Source
    record: TrackRecord
    margins: dict[str, float] = field(default_factory=dict)
    relative_margins: dict[str, float] = field(default_factory=dict)


@stored("lookup")
class Lookup:
    keys: list[int]
    target: int
    entries: Floats  # [entries, keys], in ascending order
    values: Floats
    record: TrackRecord


@stored("skip")
class Skip:
    """The target applies only where the condition holds."""

    target: int
    condition: str
    source: Source
    record: TrackRecord
    blank_codes: list[float] = field(default_factory=list)  # categories such as "Not applicable", which count as empty
    empty_share: float = 1.0  # of the rows in which it applies and whose condition is a gap
    follows_skips: bool = True  # whether it does not apply where its condition's own column does not


@stored("switch")
class Switch:
    """Some levels of one column fix a number. The core learns the number from the other rows, as a two-part model."""

    condition: int
    levels: list[float]
    target: int
    value: float
    share: float  # of the other rows that have that value too


@stored("duration")
class Duration:
    """The distance between two ordered columns, which the core learns as a column of its own."""

    start: int
    end: int


@stored("rulebook")
class Rulebook:
    declared: list[str] = field(default_factory=list)  # also those that this table could not use, for `like`
    formulas: list[Formula] = field(default_factory=list)
    lookups: list[Lookup] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    switches: list[Switch] = field(default_factory=list)
    durations: list[Duration] = field(default_factory=list)
    keys: list[Key] = field(default_factory=list)
    encodings: list[KeyEncoding] = field(default_factory=list)
    extras: list[Variable] = field(default_factory=list)  # one for each duration, and then one for each encoding
