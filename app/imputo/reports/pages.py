"""Fills the templates, which escape every value."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from imputo.errors import counted

NOTHING = "\N{EN DASH}"
ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"
MOST_WARNINGS = 50


def number(value: float | None, digits: int = 3) -> str:
    if value is None:
        return NOTHING
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits}g}"
    if abs(value) >= 10 ** (digits - 1):
        return f"{value:,.0f}"
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def fixed(value: float | None, decimals: int = 3) -> str:
    return NOTHING if value is None else f"{round(value, decimals) + 0.0:,.{decimals}f}"


def share(value: float | None) -> str:
    """Never 0% or 100% for what is not."""
    if value is None:
        return NOTHING
    return "<1%" if 0 < value < 0.01 else ">99%" if 0.99 < value < 1 else f"{value:.0%}"


def _shared_letters(text: str, other: str) -> int:
    differences = (place for place, (one, two) in enumerate(zip(text, other, strict=False)) if one != two)
    return next(differences, min(len(text), len(other)))


def labels(texts: Sequence[object], longest: int) -> list[str]:
    """Shortens texts so that they still differ, and drops the control characters that SVG forbids."""
    whole = ["".join(letter if letter.isprintable() else " " for letter in str(text)) for text in texts]
    shortened = []
    for place, text in enumerate(whole):
        others = whole[:place] + whole[place + 1 :]
        shared = max((_shared_letters(text, other) for other in others), default=0)
        if len(text) > longest and shared > longest // 2:
            start_of_word = text.rfind(" ", 0, shared) + 1
            text = ELLIPSIS + text[max(start_of_word, shared - longest // 2) :]
        shortened.append(text if len(text) <= longest else text[: longest - 1] + ELLIPSIS)
    return [f"{text} ({place})" if shortened.count(text) > 1 else text for place, text in enumerate(shortened, 1)]


def _moment(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%d %H:%M UTC")


_templates = Environment(
    loader=PackageLoader("imputo.reports"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_templates.filters.update(number=number, fixed=fixed, share=share, counted=counted, labels=labels, moment=_moment)
_templates.globals.update(most_warnings=MOST_WARNINGS, nothing=NOTHING)


def render(page: str, **values: Any) -> str:
    # JSON can carry half of a surrogate pair, and UTF-8 cannot.
    return _templates.get_template(f"{page}.html").render(values).encode(errors="replace").decode()
