"""Checks that a loaded model's parts fit each other, before anything runs on them.

NumPy and PyTorch check their own indices, and a twin checks its arrays' shapes. This adds what they cannot know: that
each count which drives a loop or an allocation agrees with the schema, or with an array that the file really holds.
"""

from collections.abc import Iterator, Sized
from dataclasses import is_dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from imputo.artefact.errors import require
from imputo.calibration.domain import COLUMN_FIELDS
from imputo.calibration.evidence import ColumnEvidence, Evidence
from imputo.calibration.familiarity import Familiarity
from imputo.calibration.predictive import Calibration
from imputo.draws.chained import ChainedSampler
from imputo.errors import quoted
from imputo.imputer.core import Core
from imputo.imputer.related_core import RelatedCore
from imputo.methods.encoding import Encoding
from imputo.methods.mixtures import Mixtures
from imputo.methods.regressions import Averaged, Regressions
from imputo.methods.ua_adv import UaAdv, UaAdvOptions
from imputo.numerics.forest import Forest
from imputo.numerics.networks import OneHotEncoder
from imputo.parsing.category_column import BooleanColumn, CategoryColumn
from imputo.parsing.columns import Column
from imputo.parsing.date_column import SECONDS_IN_MONTH, DateColumn
from imputo.parsing.dates import SECONDS_IN_DAY
from imputo.parsing.number_column import NumberColumn
from imputo.schema.variables import MOST_CORE_LEVELS, Schema, Variable
from imputo.stored import stored_fields

MOST_DECIMALS = 120  # on either side of the point
LONGEST_AFFIX = 1000  # of a date's pattern or a number's unit, which each fill repeats
MOST_LISTED = 1000  # of a number's values or gap codes, with which each cell is compared
MOST_SET_WORDS = 2**10
MOST_SAMPLES = 1000  # Draws take the square of this in memory.
_COLUMN_TYPES = {
    "text": Column,
    "number": NumberColumn,
    "integer": NumberColumn,
    "datetime": DateColumn,
    "category": CategoryColumn,
    "ordinal": CategoryColumn,
    "boolean": BooleanColumn,
}


def records_in(part: Any) -> Iterator[Any]:
    """The stored records in a record or a list, at any depth."""
    pending = [part]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += item
        elif is_dataclass(item):
            yield item
            pending += stored_fields(item).values()


def _have_length(length: int, *parts: Sized) -> bool:
    return all(len(part) == length for part in parts)


def _check_column(variable: Variable, column: Column) -> None:
    def need(holds: object, what: str) -> None:
        if not holds:
            raise ValueError(f"its column {quoted(variable.name)} has {what}")

    need(column.name == variable.name, "two names")
    need(column.type == variable.kind and type(column) is _COLUMN_TYPES[column.type], "two types")
    need(variable.low <= variable.high and abs(variable.decimals) <= MOST_DECIMALS, "impossible limits")
    need(variable.observed_count >= 0, "a negative count")
    need(len(variable.observed_range or ()) == 2 or not (variable.used or variable.observed_range), "no range")
    need(not variable.used or variable.is_numeric or variable.levels, "nothing to learn from")
    support, codes = variable.support or [], column.suspects.codes if column.suspects else []
    need(max(len(support), len(codes)) <= MOST_LISTED and support == sorted(support), "impossible lists of values")
    need(not variable.circle or (variable.is_numeric and 0 < variable.circle.period < 1e15), "an impossible period")
    labels = column.labels if isinstance(column, CategoryColumn) else []
    need(variable.levels == len(labels), "a wrong count of categories")
    need(all(0 <= code < len(labels) for code in variable.order or ()), "unknown categories in its order")
    if isinstance(column, CategoryColumn):
        need(len(column.spellings) == len(labels), "a wrong count of spellings")
        named = [*labels, *(column.order or ())]
        need(all(isinstance(label, str | int | float) for label in named), "a category that is no single value")
    if isinstance(column, NumberColumn):
        # The unit is quoted in a regular expression, where a backslash could end the quotation.
        unit = column.unit + column.prefix + column.suffix
        need(len(unit) <= LONGEST_AFFIX and "\\" not in unit, "an impossible unit")
    if isinstance(column, DateColumn):
        # The pattern becomes a template for str.format, in which braces would reach attributes and set widths.
        pattern = column.spelling.pattern
        need(len(pattern) <= LONGEST_AFFIX and not set(pattern) & set("{}"), "an impossible date format")
        need(column.seconds_in_unit in (1, 60, 3600, SECONDS_IN_DAY, SECONDS_IN_MONTH), "an unknown unit of time")


def _evidence_fits(evidence: ColumnEvidence, levels: int) -> bool:
    held_out = evidence.truth, evidence.fill, evidence.certainty, evidence.right
    if any(part.ndim != 1 for part in (evidence.observed, evidence.imputed, *held_out)):
        return False
    if not len(evidence.observed) or not _have_length(len(evidence.truth), *held_out):
        return False
    if not levels:
        return evidence.interval is not None and evidence.interval.shape == (len(evidence.truth), 2)
    codes = np.concatenate([evidence.observed, evidence.imputed, evidence.truth, evidence.fill])
    return evidence.interval is None and 0 <= codes.min() <= codes.max() < levels


def _calibration_fits(calibration: Calibration, levels: list[int], estimates: int) -> bool:
    columns, blend, seen = len(levels), calibration.blend, calibration.range
    return (
        seen.low.shape == seen.high.shape == seen.deviation.shape == (columns,)
        and bool((seen.deviation > 0).all())
        and blend.few_gaps.shape == blend.many_gaps.shape == (columns, estimates)
        and calibration.domains.table.shape == (len(COLUMN_FIELDS), columns)
        and calibration.domains.levels.shape[1:] == (columns,)
        and len(calibration.domains.levels) <= MOST_LISTED
        and calibration.domains.steps.shape[:-1] == (2, columns)
        and len(seen.narrower) <= columns
        and all(len(own.related) <= columns for own in seen.narrower)
        and calibration.copula.shape == seen.dependence.shape == (columns, columns)
        and [own is not None for own in calibration.categories] == [count > 0 for count in levels]
    )


def _widths_fit(widths: list[int], levels: list[int]) -> bool:
    """A number has one feature, and a category at most one for each level."""
    pairs = zip(widths, levels, strict=False)
    return len(widths) == len(levels) and all(1 <= width <= max(1, count) for width, count in pairs)


def _encoding_fits(encoding: Encoding, levels: list[int]) -> bool:
    widths = [end - start for start, end in pairwise(encoding.starts)]
    shares = [() if own is None else own.shape for own in encoding.frequencies]
    return (
        encoding.levels == levels
        and _widths_fit(widths, levels)
        and encoding.starts[0] == 0
        and encoding.owners.shape == (encoding.starts[-1] + 1,)
        and shares == [(count,) if count else () for count in levels]
    )


def _mixtures_fit(member: Mixtures) -> bool:
    mixture, width = member.mixture, len(member.encoding.owners)
    return (
        min(*mixture.sizes, *member.fit_counts) > 0
        and sum(member.fit_counts) == len(mixture.sizes)
        and mixture.precisions.shape == (sum(mixture.sizes), width, width)
    )


def _forest_fits(forest: Forest) -> bool:
    """Where each node is reached in just one way, no walk circles, and all together are no longer than the forest."""
    reached = np.sort(np.append(forest.roots, forest.children))
    return (
        np.array_equal(reached, np.arange(-len(forest.leaves), len(forest.children)))
        and 0 < forest.outputs <= len(forest.roots)
        and forest.set_bits.ndim == 2
        and forest.set_bits.shape[1] <= MOST_SET_WORDS
    )


def _sampler_fits(sampler: ChainedSampler, levels: list[int]) -> bool:
    parts = sampler.bases, sampler.designs, sampler.regressions, sampler.means, sampler.deviations
    return (
        _have_length(len(levels), *parts)
        and all(0 <= basis.indicators <= count for basis, count in zip(sampler.bases, levels, strict=True))
        and 1 < len(sampler.deviations[0]) <= MOST_SAMPLES
    )


def _record_fits(record: object, levels: list[int]) -> bool:
    match record:
        case Encoding():
            return _encoding_fits(record, levels)
        case Mixtures():
            return _mixtures_fit(record)
        case Regressions():
            return _have_length(len(levels), record.by_column, record.scales)
        case Averaged():
            return bool(record.parts)
        case Familiarity():
            count, width = record.rows.shape
            has_its_shape = record.has_value.shape == (len(levels), count) and width == len(record.shared)
            return has_its_shape and count > 0 and width <= len(levels)
        case Forest():
            return _forest_fits(record)
        case OneHotEncoder():
            return record.levels == levels and _widths_fit(record.widths, levels)
        case UaAdv():
            UaAdvOptions.model_validate({"cycles": record.cycles})
            return sorted(record.order) == list(range(len(levels)))
        case ChainedSampler():
            return _sampler_fits(record, levels)
    return True


def check_columns(schema: Schema, columns: list[Column], evidence: Evidence) -> None:
    """Like `check_core`, it raises a ValueError that names what does not fit."""
    names = {variable.name for variable in schema.variables}
    require(_have_length(len(names), schema.variables, columns), "its columns do not fit its schema")
    for variable, column in zip(schema.variables, columns, strict=True):
        _check_column(variable, column)
    levels = schema.used.levels
    require(levels, "it uses no column")
    require(len(evidence.columns) == len(levels), "its evidence does not fit its schema")
    require(all(map(_evidence_fits, evidence.columns, levels)), "its evidence does not fit its schema")
    fingerprints = evidence.rare_rows, evidence.common_rows
    require(all(rows is None or rows.ndim == 1 for rows in fingerprints), "its fingerprints are no lists")


def check_core(core: Core, schema: Schema) -> None:
    """`schema` is that of the core's own columns."""
    levels, ensemble = schema.levels, core.ensemble
    require(levels and max(levels) <= MOST_CORE_LEVELS, "its methods have no column, or one with too many categories")
    require(ensemble.members and isinstance(ensemble.members[0], Mixtures), "its first member is not the mixtures")
    require(_calibration_fits(core.calibration, levels, len(ensemble.names)), "its calibration does not fit its schema")
    for part, seen in ((ensemble, schema.in_the_plane), (core.sampler, schema)):
        for record in records_in(part):
            require(_record_fits(record, seen.levels), f"the counts in its {type(record).__name__} do not fit together")
    if isinstance(core, RelatedCore):
        core.check(schema)
