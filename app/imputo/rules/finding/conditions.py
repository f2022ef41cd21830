"""The columns whose values can be a rule's condition, and those that only say where or when a row was recorded."""

import re

import numpy as np

from imputo.array_types import Floats
from imputo.parsing.category_column import CategoryColumn
from imputo.rules.finding.sample import Sample
from imputo.schema.detection.identifiers import is_key, words_of

MOST_LEVELS = 30
_SOURCES = (
    "site|cent(?:er|re)|clinic|hospital|ward|lab|laboratory|institution|inst|facility|school|plant|factory|store|shop"
    "|branch|office|station|location|loc|place|country|nation|continent|state|province|region|county|district|city|town"
    "|village|area|zone|island|study|trial|survey|cohort|sample|source|dataset|database|origin|batch|run|experiment"
    "|device|sensor|instrument|machine|meter|scanner|version|edition|questionnaire|form|booklet|interviewer|observer"
    "|rater|operator|vendor|supplier|provider|team|firm|company|cluster|block|plot|panel"
    "|year|yr|quarter|month|week|day|date|time|timepoint|period|wave|round|cycle|season|phase|visit|session|era|decade"
    "|term|semester|species"
)
_SOURCE = re.compile(rf"(?:.* )?(?:{_SOURCES})s?(?: ?(?:\d+|[a-z]|no|nr|num|number|name|code))?")
_PERIOD = re.compile(r"(?:after|before|since|pre|post|in|y|d)? ?(?:19|20)\d\d|after|before|pre|post|baseline")
_SERIAL = re.compile(r"(\D*?)[ _-]?(?:\d+|(?<![A-Za-z])[A-Z])")


def condition_columns(sample: Sample) -> list[int]:
    """An integer with two values, such as a sex coded 1 and 2, is as good as a boolean."""
    return [
        column
        for column, variable in enumerate(sample.variables)
        if sample.distinct[column] >= 2
        and (0 < variable.levels <= MOST_LEVELS or (variable.kind == "integer" and sample.distinct[column] == 2))
    ]


def _has_serial_labels(labels: list[str]) -> bool:
    """These only number things, as A, B and C do, or S01 and S02, or 2019 and 2020."""
    matches = [match for match in map(_SERIAL.fullmatch, labels) if match]
    if len(matches) < len(labels) or len({match[1] for match in matches}) > 1:
        return False
    if all(label.isdigit() for label in labels):  # Small numbers are the codes of answers.
        return all(1900 <= int(label) <= 2100 for label in labels)
    return bool(matches[0][1]) or sorted(labels) == [chr(ord("A") + place) for place in range(len(labels))]


def tells_the_source(sample: Sample, column: int) -> bool:
    """Tells whether a column is a group or a time, or has the name or the labels of one."""
    variable, read_as = sample.variables[column], sample.columns[column]
    if variable.role in ("group", "time") or sample.is_date(column) or is_key(variable.name):
        return True
    if isinstance(read_as, CategoryColumn):
        has_such_values = variable.levels <= MOST_LEVELS and _has_serial_labels(read_as.spellings)
    else:
        values = sample.tallies[column].values
        has_such_values = variable.kind == "integer" and bool(((values >= 1900) & (values <= 2100)).all())
    words = words_of(variable.name)
    return has_such_values or bool(_SOURCE.fullmatch(words) or _PERIOD.fullmatch(words))


def indicators(cells: Floats, pairs: list[tuple[int, float]]) -> Floats:
    """Gives [pairs, rows], with 1 where a column has a value. Products of two such arrays count rows."""
    columns, values = [column for column, _ in pairs], np.array([value for _, value in pairs])
    return (cells[columns] == values[:, None]).astype(np.float32)
