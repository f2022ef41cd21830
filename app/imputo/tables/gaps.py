"""The words and signs that people write for a missing value."""

import re
from collections.abc import Collection

_SPREADSHEET_ERRORS = {"#N/A", "#NA", "#NULL!", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?"}
# In a column of words, "None" or "-" may well be an answer, so only these count there.
MARKERS = {"NA", "N/A", "n/a", "NaN", "nan", "NAN", "NaT", "NULL", "null", "<NA>", "\\N", "?"} | _SPREADSHEET_ERRORS
_WORDS_AMONG_NUMBERS = {
    "na",
    "n.a.",
    "n.a",
    "n/a",
    "nan",
    "null",
    "(null)",
    "none",
    "nil",
    "missing",
    "unknown",
    "(blank)",
}
_SIGNS = re.compile(r"[-.*?_/\u2013\u2014\u2026]+")
_TWO_LETTER_CODE = re.compile(r"[A-Z]{2}")


def is_gap_among_numbers(text: str) -> bool:
    return text in MARKERS or text.lower() in _WORDS_AMONG_NUMBERS or bool(_SIGNS.fullmatch(text))


def is_blank(cell: str) -> bool:
    return not cell.strip() or is_gap_among_numbers(cell.strip())


def markers_among_words(texts: Collection[str]) -> set[str]:
    """Beside DE and FR, NA is Namibia or North America."""
    others = [text for text in texts if text not in MARKERS]
    codes = sum(bool(_TWO_LETTER_CODE.fullmatch(text)) for text in others)
    return MARKERS - {"NA"} if codes and codes >= 0.8 * len(others) else MARKERS
