"""From a table's columns and the asked mechanism to each repeat's masks."""

from typing import NamedTuple

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.errors import InvalidInputError
from imputo.evaluation.masks import FEWEST_KNOWN, hide
from imputo.evaluation.options import IN_STRETCHES, EvaluateOptions, Mechanism
from imputo.evaluation.own_patterns import OwnPatterns
from imputo.evaluation.stretches import StretchHider
from imputo.imputer.request import ReadColumn
from imputo.numerics.layout import Layout
from imputo.numerics.matrix import Matrix
from imputo.schema.variables import Schema


def _known_cells(read: ReadColumn) -> Floats:
    """A category that an existing model never saw is a known cell too, and one that it will get wrong."""
    if not read.variable.fillable:
        return read.values
    return np.where(read.gaps, np.nan, np.nan_to_num(read.values, nan=read.variable.levels))


def _check_layout(mechanism: Mechanism, layout: Layout | None) -> None:
    role = "group" if mechanism == "groups" else "time"
    if layout is None or not (layout.depth if role == "group" else layout.times is not None):
        raise InvalidInputError(
            f"The mechanism {mechanism!r} needs a {role}, and none was found. Give a column the role {role!r}, or "
            "choose another mechanism."
        )


class Masks(NamedTuple):
    hidden: dict[str, Mask]
    scored: dict[str, Mask]


class Hider:
    def __init__(
        self, columns: list[ReadColumn], options: EvaluateOptions, rows: Indices, layout: Layout | None
    ) -> None:
        """It hides cells only in those `rows`. The `columns` hold no group and no time."""
        self.mechanism, self._share, self._rows = options.mechanism, options.share, rows
        reads = [read for read in columns if read.variable.used]
        enough = [read.variable.fillable and (~read.gaps[rows]).sum() >= FEWEST_KNOWN for read in reads]
        if sum(enough) < (needed := 2 if self.mechanism == "mar" else 1):
            raise InvalidInputError(
                f"The mechanism {self.mechanism!r} needs {needed} or more modelled columns with at least "
                f"{FEWEST_KNOWN} known cells, and the table has {sum(enough)}. Send more rows, or declare the "
                "columns' types."
            )
        if self.mechanism in IN_STRETCHES:
            _check_layout(self.mechanism, layout)
        self.names, self._scorable = [read.column.name for read in reads], np.array(enough)
        self._row_count = len(reads[0].values)
        self._values = np.column_stack([_known_cells(read)[rows] for read in reads])
        known, gaps = ~np.isnan(self._values), np.isnan(self._values)
        for index, read in enumerate(reads):
            if read.not_applicable is not None:
                gaps[read.not_applicable[rows], index] = False
        if self.mechanism == "patterns" and not gaps[:, self._scorable].any():
            self.mechanism = "mcar" if layout is None or layout.times is None else "runs"
        self._stretches = None if layout is None else StretchHider(layout.take(rows), known, gaps)
        self._patterns = None
        if self.mechanism == "patterns" and layout is None:
            self._patterns = OwnPatterns.of(Matrix(self._values, Schema([read.variable for read in reads])), gaps)

    def _by_name(self, cells: Mask) -> dict[str, Mask]:
        in_table = np.zeros((self._row_count, len(self.names)), bool)
        in_table[self._rows] = cells
        return {name: mask for name, mask in zip(self.names, in_table.T, strict=True) if mask.any()}

    def _hidden_and_scored(self, random: np.random.Generator) -> tuple[Mask, Mask]:
        if self._patterns:
            return self._patterns.hide(self._scorable, self._share, random)
        if self._stretches and self.mechanism == "patterns":
            return self._stretches.hide_like_own(self._scorable, self._share, random)
        if self._stretches and self.mechanism in IN_STRETCHES:
            hidden = self._stretches.hide(self.mechanism, self._scorable, self._share, random)
        else:
            hidden = np.zeros(self._values.shape, bool)
            hidden[:, self._scorable] = hide(self._values[:, self._scorable], self.mechanism, self._share, random)
        return hidden, hidden

    def masks(self, random: np.random.Generator) -> Masks:
        hidden, scored = self._hidden_and_scored(random)
        if not scored.any():
            raise InvalidInputError(
                f"The mechanism {self.mechanism!r} found nothing to hide: the groups are too few, or the series too "
                "short. Choose 'mcar'."
            )
        return Masks(self._by_name(hidden), self._by_name(scored))
