"""Estimates the numbers of a panel from the related rows, in three rounds.

Each score is first smoothed along its own series. Then ridge regressions on the other scores' departures improve on
that. Their estimates complete the table for the last round, which has trees too.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from imputo.array_types import Floats, Indices
from imputo.numerics.threads import ROWS_WORTH_THREADS, in_parallel
from imputo.related.departures import Departures, Smoothed, Smoother
from imputo.related.panel import Panel
from imputo.related.regression import ONE_SIDE, Correction, Ridge, Terms
from imputo.related.scores import Score
from imputo.stored import stored

SIGNALS = 4


@stored("related-number")
class RelatedNumber:
    score: int
    inputs: Indices  # the other scores that it reads
    first: Ridge
    last: Correction


class Completion:
    """A panel's scores, with the latest estimates in their gaps."""

    def __init__(self, scores: Floats, smoothers: list[Smoother], panel: Panel) -> None:
        self.gaps, self.completed = np.isnan(scores), scores.copy()
        self.smoothed: dict[int, Smoothed] = {}
        gappy = np.flatnonzero(self.gaps.any(0)).tolist()
        self.for_each = in_parallel if len(scores) >= ROWS_WORTH_THREADS else map
        found = self.for_each(lambda score: smoothers[score].smooth(scores[:, score], panel), gappy)
        for score, smoothed in zip(gappy, found, strict=True):
            self.smoothed[score] = smoothed
            self.completed[smoothed.around.rows, score] = smoothed.estimates

    def terms(self, score: int, inputs: Indices) -> Terms:
        smoothed = self.smoothed[score]
        return Terms.of(smoothed, Departures.of(smoothed, self.completed[:, [score, *inputs]], self.gaps[:, inputs]))

    def improve(self, inputs: dict[int, Indices], ridge_of: Callable[[int, Terms], Ridge]) -> None:
        """Every score that has `inputs` reads the estimates of the round before."""

        def estimates(score: int) -> Floats:
            terms = self.terms(score, inputs[score])
            return terms.base + ridge_of(score, terms).corrections(terms)

        gappy = [score for score in inputs if score in self.smoothed]
        for score, found in zip(gappy, list(self.for_each(estimates, gappy)), strict=True):
            self.completed[self.gaps[:, score], score] = found


class NumberEstimates(NamedTuple):
    """These are of some gaps of one column, on its own scale."""

    rows: Indices
    means: Floats
    deviations: Floats
    signals: Floats  # of how hard each gap is

    @classmethod
    def of(cls, score: Score, correction: Correction, terms: Terms, rows: Indices, panel: Panel) -> "NumberEstimates":
        scores, deviations = correction.estimate(terms)
        low, high = (score.values(scores + side * deviations, panel.times[rows]) for side in (-1, 1))
        surprise = np.log1p(abs(scores - terms.base) / deviations)
        signals = [np.log(terms.deviations), np.log(deviations), surprise, terms.situations == ONE_SIDE]
        return cls(rows, (low + high) / 2, (high - low) / 2, np.column_stack(signals))

    def at(self, rows: Indices) -> "NumberEstimates":
        places = self.rows.searchsorted(rows)
        return NumberEstimates._make(part[places] for part in self)
