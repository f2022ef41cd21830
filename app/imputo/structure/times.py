"""From a time's cells to numbers: dates, numbers, ordinals, and labels such as 2020Q1 or "visit 3"."""

import math
import re
from contextlib import suppress
from datetime import date

import numpy as np

from imputo.array_types import Floats
from imputo.parsing.category_column import CategoryColumn
from imputo.parsing.columns import Column
from imputo.parsing.date_column import SECONDS_IN_MONTH, DateColumn
from imputo.parsing.dates import SECONDS_IN_DAY
from imputo.parsing.number_column import NumberColumn
from imputo.tables.cells import Cell, Cells, distinct, key_of

DAYS_IN_YEAR = 365.2425
_PARTS_IN_YEAR = {"h": 2.0, "s": 2.0, "q": 4.0, "m": 12.0, "w": DAYS_IN_YEAR / 7}
_CALENDAR = [
    re.compile(r"(?:fy ?)?(?P<year>[12]\d{3})[-_/:. ]?(?P<part>[hsqmw]) ?(?P<count>\d\d?)", re.ASCII),
    re.compile(r"(?P<part>[hsqmw])(?P<count>\d\d?)[-_/:. ](?:fy ?)?(?P<year>[12]\d{3})", re.ASCII),
]
_SEASON = re.compile(r"(?P<number>[12]\d{3})[-/](?:\d\d|[12]\d{3})", re.ASCII)  # 2019/20
_NUMBERED = re.compile(r"(?:[^\W\d_]{1,20}[-_. ]?)?(?P<number>-?\d{1,15}(?:\.\d{1,15})?)(?: ?[^\W\d_]{1,20})?")


def _calendar_match(label: str) -> re.Match[str] | None:
    return next(filter(None, (shape.fullmatch(label) for shape in _CALENDAR)), None)


def _label_time(cell: Cell) -> float:
    """Calendar labels count their own parts of the year."""
    label = key_of(cell).lower()
    if found := _calendar_match(label):
        year, count, parts = int(found["year"]), int(found["count"]), _PARTS_IN_YEAR[found["part"]]
        if found["part"] != "w":
            return year * parts + count - 1 if 1 <= count <= parts else math.nan
        with suppress(ValueError):
            return date.fromisocalendar(year, count, 1).toordinal() // 7
        return math.nan
    found = _SEASON.fullmatch(label) or _NUMBERED.fullmatch(label)
    return float(found["number"]) if found else math.nan


def times_of(column: Column, cells: Cells) -> Floats:
    """Gaps, typos, gap codes and whatever cannot be read are NaN."""
    if isinstance(column, NumberColumn | DateColumn):
        values = column.lenient_values(cells)
        unusable = np.isinf(values) | column.suspects.among(values) if column.suspects else np.isinf(values)
        return np.where(unusable, np.nan, values)
    found, codes = distinct(cells)
    if isinstance(column, CategoryColumn) and column.order:
        ranks = {float(code): rank for rank, code in enumerate(column.ranked)}
        return np.array([ranks.get(column.lenient_value(cell), math.nan) for cell in found], float)[codes]
    return np.array([math.nan if column.is_gap(cell) else _label_time(cell) for cell in found], float)[codes]


def label_form(cell: Cell) -> str:
    """What the labels of one time axis have in common: 2020Q1 and 2021Q3 are both #q#."""
    return re.sub(r"-?\d+(?:\.\d+)?", "#", key_of(cell).lower())


def is_calendar_label(cell: Cell) -> bool:
    label = key_of(cell).lower()
    return bool(_calendar_match(label) or _SEASON.fullmatch(label))


def cycles_of(column: Column, example: Cell) -> list[float]:
    """The calendar's day, week and year in the steps of the column, as far as they are longer than two steps."""
    lengths = []
    if isinstance(column, DateColumn):
        if column.seconds_in_unit == SECONDS_IN_MONTH:
            return [12.0]
        days = [1] if column.spelling.is_time_of_day else [1, 7, DAYS_IN_YEAR]
        lengths = [count * SECONDS_IN_DAY / column.seconds_in_unit for count in days]
    elif found := _calendar_match(key_of(example).lower()):
        lengths = [_PARTS_IN_YEAR[found["part"]]]
    return [length for length in lengths if length > 2]
