"""Finds the questions that were not asked: columns that are empty wherever another has certain answers.

A column that a site or a year lacks looks the same, and its cells are really missing. So a column that says where or
when a row was recorded is no condition, and neither is one whose empty rows such a column explains as well.
"""

import math
import re

import numpy as np

from imputo.array_types import Indices, Mask
from imputo.parsing.category_column import CategoryColumn
from imputo.rules.finding.conditions import MOST_LEVELS, condition_columns, indicators, tells_the_source
from imputo.rules.finding.findings import Condition, Record, Skip
from imputo.rules.finding.sample import Sample, independent_share
from imputo.schema.detection.identifiers import words_of

FEWEST_ROWS, FEWEST_ANSWERS = 20, 10
DIRTY_SHARE = 0.005
CHANCE, CHANCE_OF_A_LEVEL = 1e-8, 1e-2
MOST_CONDITIONS = 3
FEW_LEVELS = 8
_NOT_APPLICABLE = re.compile(
    r"n[./ ]?a\.?|not?[ _-]?applicable|inapplicable|does not apply|not asked|iap", re.IGNORECASE
)
# Such a name or answer says that a value exists and was not obtained.
_UNRECORDED = re.compile(
    r"\b(?:miss(?:ing)?|is ?na|is ?null|unknown|unassigned|refus|declin|censor|lost|drop(?:ped)? ?out|withdr|attrit"
    r"|(?:non)?respon[ds]e[ds]?|observed|(?:un)?measured|(?:un)?recorded|(?:un)?reported|(?:un)?available|imputed)"
)
_SEX = re.compile(r"sex|gender", re.IGNORECASE)


def _blank_codes(sample: Sample, column: int) -> tuple[float, ...]:
    read_as = sample.columns[column]
    if not isinstance(read_as, CategoryColumn) or len(read_as.labels) > MOST_LEVELS:
        return ()
    return tuple(float(code) for code, text in enumerate(read_as.spellings) if _NOT_APPLICABLE.fullmatch(text))


def _codes(sample: Sample, column: int, rows: Mask) -> Indices:
    return sample.tallies[column].values.searchsorted(sample.values[column, rows])


def _says_unrecorded(sample: Sample, column: int) -> Mask:
    """Marks the column's values that only flag a gap."""
    read_as, values = sample.columns[column], sample.tallies[column].values.tolist()
    labels = [read_as.spellings[int(value)] if isinstance(read_as, CategoryColumn) else "" for value in values]
    return np.array([bool(_UNRECORDED.search(words_of(f"{read_as.name} {label}"))) for label in labels])


def _empty_levels(sample: Sample, column: int, empty: Mask, rows: Mask) -> tuple[Condition, Mask] | None:
    """Gives the values with which these rows are empty, beyond chance, and the rows that have one."""
    rows = rows & sample.seen[column]
    codes = _codes(sample, column, rows)
    sizes = np.bincount(codes, minlength=sample.distinct[column])
    answers = np.bincount(codes, ~empty[rows], sample.distinct[column])
    levels = (answers <= DIRTY_SHARE * sizes) & (sizes > 0) & ~_says_unrecorded(sample, column)
    if sizes[levels].sum() < FEWEST_ROWS or answers[~levels].sum() < FEWEST_ANSWERS:
        return None
    surprise = -math.log(1 - answers[~levels].sum() / (sizes[~levels].sum() + 2))  # of one empty row elsewhere
    levels &= sizes * surprise > -math.log(CHANCE_OF_A_LEVEL)
    if sizes[levels].max(initial=0) < FEWEST_ROWS / 2 or sizes[levels].sum() * surprise < -math.log(CHANCE):
        return None
    # A few among many levels are like sites. A question for some kinds of row leaves out most of the others.
    if sample.distinct[column] > FEW_LEVELS and levels.mean() < 0.5:
        return None
    values = sample.tallies[column].values[levels]
    return Condition(column, tuple(values.tolist())), rows & np.isin(sample.values[column], values)


def _is_a_source_s_gap(sample: Sample, inside: Mask, empty: Mask, sources: list[int]) -> bool:
    """Tells whether nearly all these rows belong to sites or times that have no answer at all."""
    for column in sources:
        rows = sample.seen[column]
        codes = _codes(sample, column, rows)
        unanswered = np.bincount(codes, ~empty[rows]) == 0
        if sample.distinct[column] <= MOST_LEVELS and unanswered[codes[inside[rows]]].sum() > 0.9 * inside[rows].sum():
            return True
    return False


def _lies_in_blocks(sample: Sample, column: int) -> bool:
    """Files that were appended to one another leave such blocks. A table is also often sorted by sex or by outcome."""
    variable = sample.variables[column]
    if variable.kind == "boolean" or _SEX.search(variable.name):
        return False
    return independent_share(sample.values[column, sample.seen[column]]) < 0.05


def _skips_of(sample: Sample, target: int, empty: Mask, columns: list[int], sources: list[int]) -> list[Skip]:
    rows, skips = np.ones(len(empty), dtype=bool), list[Skip]()
    while len(skips) < MOST_CONDITIONS:
        found = filter(None, (_empty_levels(sample, column, empty, rows) for column in columns))
        allowed = [own for own in found if not _is_a_source_s_gap(sample, own[1], empty, sources)]
        if not allowed:
            break
        condition, inside = max(allowed, key=lambda own: own[1].sum())
        holding = np.isin(sample.values[condition.column], condition.values)
        record = Record(int(holding.sum()), int(empty[holding].sum()))
        skips.append(Skip(condition, target, record, _blank_codes(sample, target)))
        rows &= ~inside
    # Where a condition is a gap, the question may not have been asked either.
    rows &= sample.seen[[skip.condition.column for skip in skips]].all(0)
    return skips if skips and empty[rows].sum() < 0.5 * rows.sum() else []


def find_skips(sample: Sample) -> list[Skip]:
    empties = ~sample.seen
    for column, cells in enumerate(sample.values):
        if codes := _blank_codes(sample, column):
            empties[column] |= np.isin(cells, codes)
    targets = np.flatnonzero(empties.sum(1) >= FEWEST_ROWS).tolist()
    if not targets:
        return []
    sources = [column for column in range(len(empties)) if tells_the_source(sample, column)]
    columns = [own for own in condition_columns(sample) if own not in sources and not _lies_in_blocks(sample, own)]
    facts = [(column, value) for column in columns for value in sample.tallies[column].values.tolist()]
    holding = indicators(sample.values, facts)
    sizes = holding.sum(1)[:, None]
    likely = (holding @ (~empties[targets]).T.astype(np.float32) <= DIRTY_SHARE * sizes) & (sizes >= FEWEST_ROWS / 2)
    skips = []
    for target, own in zip(targets, likely.T, strict=True):
        if candidates := sorted({facts[place][0] for place in np.flatnonzero(own)} - {target}):
            skips += _skips_of(sample, target, empties[target], candidates, sources)
    return skips
