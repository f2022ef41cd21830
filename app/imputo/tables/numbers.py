"""Numbers as people write them: decimal commas, grouped digits, currency and percent signs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from imputo.tables.table import Cell, Mark

_DRESSED = re.compile(
    r"(?P<sign>[-+]?)(?P<prefix>[$€£¥₹]?) ?(?P<inner_sign>-?)"
    r"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9.,])?(?:[eE][-+]?[0-9]+)?)(?P<end_sign>-?)(?P<suffix> ?[%$€£¥₹])?"
)
_SPELLINGS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'"})
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF1A)}
_CODE = re.compile(r"0[0-9]+|-?[0-9]{16,}")
LONGEST_NUMBER = 100


def _grammar(mark: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{group}' ][0-9]{{3}})+|[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"
    return re.compile(rf"(?=[{mark}]?[0-9])({grouped}|[0-9]*)(?:[{mark}]([0-9]*))?([eE][-+]?[0-9]+)?")


_GRAMMARS: dict[Mark, re.Pattern[str]] = {".": _grammar(".", ","), ",": _grammar(",", r"\.")}


@dataclass(frozen=True)
class WrittenNumber:
    readings: dict[Mark, float]  # its value under each decimal mark that it fits
    prefix: str
    suffix: str

    @property
    def unit(self) -> str:
        return self.prefix + self.suffix.strip()

    @property
    def is_ambiguous(self) -> bool:
        return len(set(self.readings.values())) > 1

    def value(self, mark: Mark | None) -> float:
        if not self.is_ambiguous:
            return next(iter(self.readings.values()))
        if mark is None:
            raise ValueError(f"could be {self.readings['.']:g} or {self.readings[',']:g}. Set decimal to '.' or ','.")
        return self.readings[mark]


@lru_cache(maxsize=2**14)
def _read(text: str) -> WrittenNumber | None:
    text = (text if text.isascii() else text.translate(_SPELLINGS).translate(_FULL_WIDTH)).strip()
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = f"-{text[1:-1]}"
    parts = _DRESSED.fullmatch(text)
    if not parts or len(sign := parts["sign"] + parts["inner_sign"] + parts["end_sign"]) > 1:
        return None
    readings = {}
    for mark, grammar in _GRAMMARS.items():
        if found := grammar.fullmatch(parts["digits"]):
            whole = found[1] if found[1].isdigit() else re.sub(r"\D", "", found[1])
            readings[mark] = float(f"{sign}0{whole}.{found[2] or ''}{found[3] or ''}")
    return WrittenNumber(readings, parts["prefix"], parts["suffix"] or "") if readings else None


def read_number(text: str) -> WrittenNumber | None:
    return _read(text) if len(text) <= LONGEST_NUMBER else None


def is_code(cell: Cell) -> bool:
    """Digits that arithmetic would spoil: a leading zero, or more of them than a float holds."""
    if isinstance(cell, str):
        return bool(_CODE.fullmatch(cell.strip()))
    return isinstance(cell, int) and abs(cell) >= 10**15


def marks_shown(cells: Iterable[Cell]) -> set[Mark]:
    """The decimal marks that some cell can only be read with."""
    marks: set[Mark] = set()
    for cell in cells:
        if isinstance(cell, str) and ("," in cell or ("." not in marks and "." in cell)):
            number = read_number(cell)
            if number and len(number.readings) == 1:
                marks.update(number.readings)
    return marks
