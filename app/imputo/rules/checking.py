"""Checks that a loaded rulebook fits its model's variables. The file may be a stranger's."""

from collections.abc import Sequence, Sized

import numpy as np

from imputo.array_types import Floats
from imputo.artefact.errors import require
from imputo.rules.keys import KeyEncoding, MeanEncoding
from imputo.rules.quantiles import LEVELS
from imputo.rules.rulebook import Lookup, Rulebook, TrackRecord
from imputo.schema.variables import Variable

MOST_RULES = 5000
MOST_TEXT = 2_000_000  # characters, in all rules together
MOST_DECIMALS = 120


def _are_values_of(variable: Variable, values: Floats | list[float]) -> bool:
    values = np.asarray(values)
    if variable.is_numeric:
        return bool(np.isfinite(values).all())
    return bool(((values >= 0) & (values < variable.levels) & (values % 1 == 0)).all())


def _record_fits(record: TrackRecord) -> bool:
    are_chances = all(0 <= chance <= 1 for chance in record.right.values())
    have_levels = all(errors.shape == LEVELS.shape for errors in record.errors.values())
    return 0 <= record.obeyed <= record.tested and are_chances and have_levels


def _lookup_fits(lookup: Lookup, variables: Sequence[Variable]) -> bool:
    count = lookup.values.size
    has_shapes = lookup.values.shape == (count,) and lookup.entries.shape == (count, len(lookup.keys))
    are_distinct = len({*lookup.keys, lookup.target}) == len(lookup.keys) + 1
    is_short = count > 0 and len(lookup.keys) in (1, 2)
    return has_shapes and are_distinct and is_short and _are_values_of(variables[lookup.target], lookup.values)


def _encoding_fits(encoding: KeyEncoding, extra: Variable, variables: Sequence[Variable]) -> bool:
    shape, target = (variables[encoding.key].levels,), variables[encoding.target]
    if not variables[encoding.key].is_key or not 0 < encoding.explained < 1:
        return False
    if isinstance(encoding, MeanEncoding):
        has_ranks = encoding.ranks is None or encoding.ranks.shape == (target.levels,)
        return encoding.sums.shape == encoding.counts.shape == shape and has_ranks and extra.is_numeric
    has_shapes = encoding.modes.shape == shape and encoding.shares.shape == (target.levels,) == (extra.levels,)
    return has_shapes and _are_values_of(extra, encoding.modes[~np.isnan(encoding.modes)])


def _check_columns(book: Rulebook, variables: Sequence[Variable]) -> None:
    def are_used(columns: list[int], count: int = len(variables)) -> bool:
        everything = [*variables, *book.extras]
        return all(0 <= column < count and everything[column].used for column in columns)

    named = [column for lookup in book.lookups for column in (*lookup.keys, lookup.target)]
    named += [column for switch in book.switches for column in (switch.condition, switch.target)]
    named += [column for duration in book.durations for column in (duration.start, duration.end)]
    named += [key.column for key in book.keys] + [encoding.key for encoding in book.encodings]
    encoded = [encoding.target for encoding in book.encodings]
    fits = are_used(named) and are_used(encoded, len(variables) + len(book.durations))
    fits &= all(0 <= skip.target < len(variables) for skip in book.skips)
    require(fits, "its rules name columns that it does not use")


def check_rulebook(book: Rulebook, variables: Sequence[Variable]) -> None:
    """Raises a ValueError that names what does not fit. Binding the rules then checks their text."""
    lists: list[Sized] = [book.formulas, book.lookups, book.skips, book.switches, book.extras, book.declared]
    texts = [*book.declared, *(own.text for own in book.formulas), *(own.condition for own in book.skips)]
    require(sum(map(len, lists)) <= MOST_RULES and sum(map(len, texts)) <= MOST_TEXT, "it has too many rules")
    require(len(book.extras) == len(book.durations) + len(book.encodings), "its extra columns do not fit its rules")
    for extra in book.extras:
        is_plain = extra.used and not (extra.circle or extra.support or extra.order or extra.is_key)
        has_values = extra.is_numeric != (extra.levels > 0) and len(extra.observed_range or ()) == 2
        require(is_plain and has_values and abs(extra.decimals) <= MOST_DECIMALS, "it has an impossible extra column")
    _check_columns(book, variables)
    everything = [*variables, *book.extras]
    records = [own.record for rules in (book.formulas, book.lookups, book.skips) for own in rules]
    require(all(map(_record_fits, records)), "a rule's track record is impossible")
    require(all(_lookup_fits(lookup, variables) for lookup in book.lookups), "a lookup does not fit its columns")
    shares = [skip.empty_share for skip in book.skips] + [switch.share for switch in book.switches]
    require(all(0 < share <= 1 for share in shares + [key.trust for key in book.keys]), "a rule's share is no chance")
    keys = [position for position, variable in enumerate(variables) if variable.used and variable.is_key]
    require([key.column for key in book.keys] == keys, "its keys do not fit its schema")
    for key in book.keys:
        fits = key.counts.shape == (variables[key.column].levels,) and key.counts.min() >= 0 < key.counts.max()
        require(fits and 0 <= key.power <= 1 and 0 <= key.temper <= 1, "a key's counts do not fit its column")
    for encoding, extra in zip(book.encodings, book.extras[len(book.durations) :], strict=True):
        require(_encoding_fits(encoding, extra, everything), "an encoding does not fit its columns")
