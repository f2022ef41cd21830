"""Chooses the kind of regression that draws a column.

Ordered levels share one set of slopes in a cumulative model, which is far steadier than a regression for each. But a
level may go its own way, as "no dose" or "neither agree nor disagree" can. So the cumulative model competes, by
Akaike's criterion (1974), with one that splits off the spikes first, and with one that splits off every level.
"""

from collections.abc import Callable

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.calibration.domain import DOMINANT_SHARE
from imputo.draws.class_samplers import ChainSampler, CumulativeSampler
from imputo.draws.number_sampler import NumberSampler
from imputo.draws.terms import MOST_VALUES_AS_LEVELS, Choice
from imputo.schema.variables import Variable

MOST_VALUES_AS_CLASSES = 4
MOST_LEVELS_TO_SPLIT = 12
ROWS_FOR_A_VALUE = 3
GAPS_TO_REORDER = 30  # With fewer gaps, the most frequent classes mostly stay first.
STEPS_TO_COMPARE = 5

ConditionalSampler = NumberSampler | ChainSampler | CumulativeSampler


def find_spikes(counts: Indices) -> Mask:
    """A spike is a heap at an end of the range, or towers over its neighbours. Rounding gives any other ties."""
    neighbours = np.zeros_like(counts)
    neighbours[1:-1] = np.maximum(counts[:-2], counts[2:])
    return (counts >= max(5, DOMINANT_SHARE * counts.sum())) & (counts > 2.5 * neighbours)


def _best(candidates: list[ChainSampler | CumulativeSampler], design: Floats) -> ConditionalSampler:
    def akaike(sampler: ChainSampler | CumulativeSampler) -> float:
        for _ in range(STEPS_TO_COMPARE):
            posteriors = sampler.step(design)
        return sum(posterior.akaike() for posterior in posteriors)

    return min(candidates, key=akaike)


def sampler_for(
    design_of: Callable[[Indices], Floats], values: Floats, in_gaps: Floats, variable: Variable, choice: Choice
) -> tuple[ConditionalSampler, Indices]:
    """`in_gaps` has the first draws of the column. It also gives the order in which the sampler wants the rows,
    and asks `design_of` for their design in that order."""
    distinct, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    spikes = np.zeros(len(counts), bool) if variable.levels else find_spikes(counts)
    # The classes that the gaps need most come first in a chain. Their regressions learn from the rows nearest to the
    # gaps, and leave little to those of the other classes, which may only be guessing there.
    needed = np.bincount(np.searchsorted(distinct, in_gaps[np.isin(in_gaps, distinct)]), minlength=len(counts))
    ranked = np.lexsort((-needed - GAPS_TO_REORDER * counts / len(values), ~spikes))
    order = ranked.argsort()[inverse].argsort(kind="stable")
    design, values, classes = design_of(order), values[order], distinct[ranked]
    heaps, heaped = classes[: spikes.sum()], counts[spikes].sum()

    repeats = len(values) >= ROWS_FOR_A_VALUE * len(distinct)
    has_few = repeats and len(distinct) <= (MOST_VALUES_AS_LEVELS if len(heaps) else MOST_VALUES_AS_CLASSES)
    only_heaps = len(heaps) and len(distinct) <= len(heaps) + 2
    if not (variable.levels or variable.support or has_few or only_heaps):
        number = NumberSampler(design[:, heaped:], values[heaped:], choice, heaps)
        return ChainSampler(values, heaps, choice, number) if len(heaps) else number, order
    if len(distinct) < 3 or (variable.levels and not variable.order):
        return ChainSampler(values, classes, choice), order

    ordered = np.array(variable.order, float) if variable.levels else distinct
    # A count thins out towards its greatest value, which is then no limit.
    is_count = variable.kind == "integer" and not variable.support and counts[-1] < DOMINANT_SHARE * len(values)
    candidates: list[ChainSampler | CumulativeSampler] = [CumulativeSampler(values, ordered, is_count, choice)]
    if len(heaps) and not only_heaps:
        rest = CumulativeSampler(values[heaped:], ordered, is_count, choice)
        candidates.append(ChainSampler(values, heaps, choice, rest))
    if len(distinct) <= MOST_LEVELS_TO_SPLIT:
        candidates.append(ChainSampler(values, classes, choice))
    return _best(candidates, design), order
