"""Rows that spreadsheets add to a table, and that would be learned from or filled as if they were data."""

import math
import re

from imputo.errors import InvalidInputError, quoted
from imputo.tables.gaps import is_blank
from imputo.tables.numbers import read_number

FEWEST_ROWS = 4
_TOTAL = re.compile(r"(?:grand )?(?:totals?|totale|totaal|sum|summe|gesamt)\b", re.IGNORECASE)


def _is_sum(cells: list[str]) -> bool:
    """Whether the last cell is the sum of the others."""
    last = read_number(cells[-1])
    if not last or not any(last.readings.values()):
        return False
    numbers = [number for cell in cells[:-1] if (number := read_number(cell)) and any(number.readings.values())]
    return len(numbers) >= FEWEST_ROWS - 1 and any(
        math.isclose(total, sum(number.readings.get(mark, math.nan) for number in numbers), rel_tol=1e-5)
        for mark, total in last.readings.items()
    )


def _heads_numbers(cells: list[str]) -> bool:
    below = [cell for cell in cells[1:50] if not is_blank(cell)]
    return len(below) >= FEWEST_ROWS and all(map(read_number, below))


def refuse_stray_rows(columns: dict[str, list[str]]) -> None:
    if not any(len(cells) >= FEWEST_ROWS for cells in columns.values()):
        return
    labelled = any(_TOTAL.match(cells[-1].strip()) for cells in columns.values())
    # Without a label, only a short table is worth adding up: long ones do not come from spreadsheets.
    sums = [name for name, cells in columns.items() if (labelled or len(cells) <= 5000) and _is_sum(cells)]
    if len(sums) >= (1 if labelled else 2):
        raise InvalidInputError(f"The last row holds totals, such as that of column {quoted(sums[0])}. Remove it.")
    firsts = [cells[0] for cells in columns.values() if _heads_numbers(cells) and not is_blank(cells[0])]
    if len(firsts) > 1 and not any(map(read_number, firsts)):
        raise InvalidInputError(
            f"The row below the header holds units or labels, such as {quoted(firsts[0])}. Remove it."
        )
