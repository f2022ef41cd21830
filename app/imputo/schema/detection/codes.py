"""Tells postal, product and similar codes that are written as integers from numbers that measure something.

A town's population repeats in a panel just as its postal code does. So repeats prove nothing, and it takes a name, or
a pattern of digits that no measurement has.
"""

import re

import numpy as np

from imputo.array_types import Floats
from imputo.schema.detection.identifiers import names_a_time, words_of

FEW_CLASSES = 20  # Small whole numbers up to here may well be a scale, whatever their name.
FEWEST_UNNAMED = 50
_NUMBER = "no|nr|num|number|nummer"
_STANDARDS = (
    "zip|zip[59]|zcta5?|postal|plz|postleitzahl|cep|fips|geoid|sku|upc|ean(?:13)?|gtin|isbn|plu|naics|nace|isco|isic"
    "|icd ?9?|drg|cpt|mcc|ndc"
)
_THINGS = (
    "product|item|article|artikel|part|material|model|store|shop|customer|kunden|client|account|supplier|vendor"
    "|employee|invoice|order|policy|station|route|flight|tract|county|district|municipality|department"
)
_CODE = re.compile(
    rf"(?:.* )?(?:(?:{_STANDARDS})(?: ?(?:{_NUMBER}))?|(?:{_THINGS}) ?(?:{_NUMBER})|\w*code)|(?:code|c[oó]digo) .*"
)
_THING = re.compile(rf"{_THINGS}|sic|pin|.* cd")
_AMOUNT = re.compile(r"(?:.* )?(?:n|per|by|of|in|count|total|sum|mean|avg|size|lines?|pop|population|income)(?: .*)?")


def _lie_in_blocks(distinct: Floats) -> bool:
    """Codes with a prefix for the region or the kind come in dense runs, with wide stretches between them."""
    steps = np.diff(distinct)
    wide = steps[steps > 50 * np.median(steps)]
    are_dates = str(int(distinct[0]))[:2] in ("19", "20") and distinct[-1] < 1.11 * distinct[0]  # such as 202402
    return len(wide) >= 4 and wide.sum() > 0.7 * steps.sum() and not are_dates


def _fill_their_digits(distinct: Floats, digits: int) -> bool:
    """Codes that were dealt at random lie evenly from 10000 to 99999, where a measurement thins out at one end."""
    shares = (distinct / 10 ** (digits - 1) - 1) / 9
    strays = abs(shares - np.linspace(0, 1, len(distinct))).max()
    reach_both_ends = max(shares[0], 1 - shares[-1]) < min(0.05, 6 / len(distinct))
    return digits >= 5 and reach_both_ends and strays < 2 / np.sqrt(len(distinct))


def are_codes(name: str, values: Floats) -> bool:
    words = words_of(name)
    is_named, may_be_named = bool(_CODE.fullmatch(words)), bool(_THING.fullmatch(words))
    if names_a_time(name) or _AMOUNT.fullmatch(words):
        return False
    observed = values[values >= 0]  # A negative number among codes marks a gap.
    if len(observed) < 0.8 * np.count_nonzero(~np.isnan(values)) or not len(observed):
        return False
    if is_named:
        count = len(np.unique(observed))
        return bool(observed.max() > FEW_CLASSES) and count > 1 and (count < len(observed) or count > FEW_CLASSES)
    digits = len(str(int(observed.max())))
    if digits < 4 or observed.min() < 10 ** (digits - 1):
        return False
    distinct = np.unique(observed)
    if not 2 < len(distinct) <= len(observed) / 2:
        return False
    if may_be_named:
        return not 1900 <= distinct[0] <= distinct[-1] <= 2100
    is_sparse = len(distinct) < 0.2 * (distinct[-1] - distinct[0])
    are_rounded = np.mean(distinct % 5 == 0) > 0.5 or np.mean(distinct % 10 == 9) > 0.5  # as prices are
    if len(distinct) < FEWEST_UNNAMED or not is_sparse or are_rounded:
        return False
    return _lie_in_blocks(distinct) or _fill_their_digits(distinct, digits)
