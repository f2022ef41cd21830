"""Numbers as people write them: decimal commas, grouped digits, currency and percent signs."""

import re
from dataclasses import dataclass
from functools import lru_cache
from types import NoneType

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imputo.tables.cells import FEW_CELLS, TEXT, Cell, Cells, Floats, Mark, Rows, as_mask, as_texts

_DRESSED = re.compile(
    r"(?P<sign>[-+]?)(?P<prefix>[$€£¥₹]?) ?(?P<inner_sign>-?)"
    r"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9.,])?(?:[eE][-+]?[0-9]+)?)(?P<end_sign>-?)(?P<suffix> ?[%$€£¥₹])?"
)
_SPELLINGS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'"})
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF1A)}
_CODE = re.compile(r"0[0-9]+|-?[0-9]{16,400}")
LONGEST_NUMBER = 400
LARGEST_PLAIN = 1e15
_NUMERIC = {int, float, NoneType}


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


def _read_plain_texts(texts: pa.Array, mark: Mark | None) -> Floats:
    whole = "(?:0|[1-9][0-9]{0,14})"
    digits = rf"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]{{1,2}})?" if mark else whole
    fits = pc.match_substring_regex(texts, rf"^[-+]?{digits}$")
    numbers = texts.filter(fits)
    values = np.full(len(texts), np.nan)
    values[as_mask(fits)] = (pc.replace_substring(numbers, ",", ".") if mark == "," else numbers).cast(pa.float64())
    return values


def _undress(texts: pa.Array, mark: Mark | None, unit: str) -> pa.Array:
    """Without padding, the unit, and the marks between groups of digits."""
    texts = pc.utf8_trim(texts, f" \t\u00a0\u202f{unit}")
    if mark is None:
        return texts
    group = r"[' \x{a0}\x{202f}" + ("," if mark == "." else ".") + "]"
    grouped = pc.match_substring_regex(texts, rf"^-?[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+(?:[{mark}][0-9]*)?$")
    return pc.if_else(grouped, pc.replace_substring_regex(texts, group, ""), texts)


def read_plain_numbers(cells: Cells, mark: Mark | None, unit: str = "") -> tuple[Floats, Rows]:
    """Reads at once the cells that are plainly numbers. Also gives the rows of those that are neither that nor empty,
    which are NaN too and need a closer look. Codes are among them."""
    if (texts := as_texts(cells)) is not None:
        values = _read_plain_texts(texts, mark)
        rest = np.flatnonzero(np.isnan(values) & as_mask(pc.binary_length(texts).cast(pa.bool_())))
        if len(rest) > FEW_CELLS:
            values[rest] = _read_plain_texts(_undress(texts.take(rest), mark, unit), mark)
            rest = rest[np.isnan(values[rest])]
        return values, rest
    if isinstance(cells, list):
        if not set(map(type, cells)) <= _NUMERIC:
            cells = [cell if type(cell) in _NUMERIC else np.inf for cell in cells]
        try:
            values = np.array(cells, dtype=np.float64)
        except OverflowError:
            values = np.full(len(cells), np.inf)
    elif pa.types.is_integer(kind := cells.type) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        exact = cells.cast(TEXT) if pa.types.is_decimal(kind) else cells
        values = np.array(exact.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    else:
        values = np.where(as_mask(cells.is_null()), np.nan, np.inf)
    rest = np.flatnonzero(np.abs(values) >= LARGEST_PLAIN)
    values[rest] = np.nan
    return values, rest
