"""Dates and times as people write them. Month names are English."""

import re
from collections.abc import Collection
from datetime import UTC, datetime

ISO = "iso"
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?")
_DATE_LIKE = re.compile(r"\w{1,9}([-/. ]) ?\w{1,9},?\1 ?\d{1,4}(?: .{4,11})?")
_DAY_FIRST = ["%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y", "%d/%m/%y", "%d.%m.%y"]
_MONTH_FIRST = ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"]
_UNAMBIGUOUS = ["%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"]
_TIMES = ["", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p"]
_FORMATS = [ISO, *(date + time for time in _TIMES for date in _DAY_FIRST + _MONTH_FIRST + _UNAMBIGUOUS)]


def read_date(text: str, form: str) -> datetime | None:
    text = text.strip()
    try:
        if form == ISO:
            return datetime.fromisoformat(text) if _ISO.fullmatch(text) else None
        return datetime.strptime(text, form)
    except ValueError:
        return None


def formats_that_fit(texts: Collection[str], day_first: bool | None = None) -> list[str]:
    """The formats that read every text, without those that give the same dates as an earlier one."""
    if not texts or not all(_ISO.fullmatch(text) or _DATE_LIKE.fullmatch(text) for text in map(str.strip, texts)):
        return []
    ruled_out = () if day_first is None else tuple(_MONTH_FIRST if day_first else _DAY_FIRST)
    fitting: dict[tuple[datetime | None, ...], str] = {}
    for form in _FORMATS:
        if not form.startswith(ruled_out) and all(read_date(text, form) for text in texts):
            fitting.setdefault(tuple(read_date(text, form) for text in texts), form)
    return list(fitting.values())


def timestamp(moment: datetime) -> float:
    """A time without a zone counts as UTC, so that the server's own zone plays no part."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def format_to_write(form: str, texts: Collection[str]) -> str:
    """ISO 8601 has several spellings: follow the fullest one among the texts."""
    if form != ISO:
        return form
    fullest = max(map(str.strip, texts), key=len)
    if len(fullest) == len("2000-01-01"):
        return "%Y-%m-%d"
    return f"%Y-%m-%d{fullest[10]}%H:%M:%S" + ("Z" if datetime.fromisoformat(fullest).tzinfo else "")
