"""Tells integers that stand for rows, things or days from those that measure something."""

import re

import numpy as np

from imputo.array_types import Floats

FEWEST_UNNAMED = 20
_THINGS = "row|record|case|obs|observation|patient|subject|sample|customer|user|order|account|invoice|serial|line|item"
_KEY = re.compile(rf"(?:.* )?(?:{_THINGS}|respondent|response|participant)?(?:id|key|uid)|id .*")
_NUMBERING = re.compile(rf"(?:.* )?(?:no|nr|num|number|idx|seq)|(?:{_THINGS}) ?(?:num|names?)?|index|unnamed 0|")
_TIME = re.compile(
    r"(?:.* )?(?:t|(?:year|yr|quarter|month|week|day|date|hour|minute|second|time|timestamp|period|step|tick|epoch|wave"
    r"|round|cycle|season|frame|visit|age|jahr|année|año)s?|doy|timestep)(?: .*)?"
)


def words_of(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def names_a_time(name: str) -> bool:
    return bool(_TIME.fullmatch(words_of(name)))


def is_key(name: str) -> bool:
    """Such a column's numbers stand for things, also where they repeat."""
    return bool(_KEY.fullmatch(words_of(name))) and not names_a_time(name)


def numbers_the_rows(name: str, values: Floats) -> bool:
    words, observed = words_of(name), values[~np.isnan(values)]
    if len(observed) < 5 or _TIME.fullmatch(words):
        return False
    counts_up = len(observed) == len(values) and bool((np.diff(observed) == 1).all())
    if counts_up and observed[0] >= 1500 and observed[-1] <= 2200:
        return False  # years
    if _NUMBERING.fullmatch(words) or (words == "column 1" and (counts_up or len(observed) >= FEWEST_UNNAMED)):
        return counts_up or len(np.unique(observed)) == len(observed)
    # A single small letter names a variable. R calls its row numbers X.
    return counts_up and len(observed) >= FEWEST_UNNAMED and not (len(name) == 1 and name.islower())


def could_be_day_numbers(name: str, values: Floats) -> bool:
    """Spreadsheets count days from 1900, which puts 1982 at 30,000 and 2050 at 55,000."""
    low, high = np.nanmin(values), np.nanmax(values)
    return bool(30_000 <= low < high <= 55_000 and (high - low < 2000 or names_a_time(name)))
