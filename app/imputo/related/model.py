"""What a model has learned of related rows, and how their estimates join those from each row's own cells.

The related rows give one more estimate, r, with the variance v. A member's estimate m has a variance u of its own, and
moves to r + (m - r) min(1, 2 v / (v + u)). So the blend may trust the members where the related rows say little, and
cannot be dragged off by them beside an observed value.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.calibration.predictive import PredictiveDistribution
from imputo.methods.circular import SHORTEST_LENGTH, in_the_plane
from imputo.methods.contract import Estimates
from imputo.numerics.layout import Layout
from imputo.numerics.matrix import Matrix
from imputo.related.categories import RelatedCategory
from imputo.related.constants import Constant, with_copies
from imputo.related.departures import Smoother
from imputo.related.numbers import SIGNALS, Completion, NumberEstimates, RelatedNumber
from imputo.related.panel import Panel
from imputo.related.scores import Score, scores_of
from imputo.stored import stored

DISAGREEMENT = 0.125  # So much of the squared distance between the two estimates counts as the member's variance.
LEAST_VARIANCE = 1e-14


def in_steps(layout: Layout, origin: float, step: float) -> Layout:
    if layout.times is None:
        return layout
    return Layout(layout.keys, (layout.times - origin) / step, tuple(cycle / step for cycle in layout.cycles))


@stored("related-rows")
class Related:
    origin: float
    step: float  # the usual time between two rows of a series
    scales: Floats  # each column's standard deviation
    constants: list[Constant]
    scores: list[Score]
    smoothers: list[Smoother]
    numbers: list[RelatedNumber]
    categories: list[RelatedCategory | None]  # one for each column

    def context(self, data: Matrix, layout: Layout, wanted: Mask, look_ahead: bool) -> "Context":
        """Only the columns with a `wanted` cell can then be asked for."""
        panel = Panel.of(in_steps(layout, self.origin, self.step), np.full(len(layout), not look_ahead))
        copied = Matrix(with_copies(data.values[layout.order], self.constants, panel), data.schema)
        needed = (wanted[layout.order] & np.isnan(copied.values)).sum(0) > 0
        needed = np.append(needed, needed[list(data.schema.circles)])
        numbers = [number for number in self.numbers if needed[self.scores[number.score].column]]
        found = {}
        if numbers:
            completion = Completion(scores_of(self.scores, in_the_plane(copied), panel), self.smoothers, panel)
            ridges = {number.score: number.first for number in self.numbers}
            completion.improve({own.score: own.inputs for own in self.numbers}, lambda score, _: ridges[score])

            def estimate(number: RelatedNumber) -> tuple[int, NumberEstimates]:
                score, rows = self.scores[number.score], completion.smoothed[number.score].around.rows
                terms = completion.terms(number.score, number.inputs)
                return score.column, NumberEstimates.of(score, number.last, terms, rows, panel)

            found = dict(completion.for_each(estimate, numbers))
        return Context(copied, panel, layout.order, found, self.categories, self.scales)


@dataclass(frozen=True)
class Context:
    """What the related rows say of one table's gaps. Its rows are sorted as its panel's."""

    data: Matrix  # with the constants copied
    panel: Panel
    order: Indices  # the table's rows that these are
    numbers: dict[int, NumberEstimates]
    categories: list[RelatedCategory | None]
    scales: Floats

    @cached_property
    def places(self) -> Indices:
        """Where each of the table's rows is among these."""
        return self.order.argsort()

    def _direction(self, column: int, rows: Indices) -> NumberEstimates:
        circles = self.data.schema.circles
        sine_column = len(self.scales) + list(circles).index(column)
        cosine, sine, circle = self.numbers[column].at(rows), self.numbers[sine_column].at(rows), circles[column]
        length = np.hypot(cosine.means, sine.means).clip(min=SHORTEST_LENGTH)
        turns = np.hypot(cosine.deviations, sine.deviations) / length / (2 * np.pi)
        means = circle.centred(circle.direction(cosine.means, sine.means))
        return NumberEstimates(rows, means, turns.clip(max=0.3) * circle.period, (cosine.signals + sine.signals) / 2)

    def joined_numbers(self, column: int, rows: Indices, estimates: Floats, signals: Floats) -> tuple[Floats, Floats]:
        """Takes and gives estimates as [cells, estimates] and their signals. The related rows' come last."""
        scale = self.scales[column]
        if column not in self.numbers:
            added = np.column_stack([np.zeros((len(rows), SIGNALS)), signals[:, -1]])
            return np.column_stack([estimates, estimates.mean(1)]), np.column_stack([signals, added])
        if circle := self.data.schema.circles.get(column):
            related = self._direction(column, rows)
            estimates = circle.near(estimates, related.means[:, None])
        else:
            related = self.numbers[column].at(rows)
        distances = estimates - related.means[:, None]
        variance = np.square(related.deviations / scale)[:, None] + LEAST_VARIANCE
        own_variance = np.exp(signals[:, -1:]) + DISAGREEMENT * np.square(distances / scale)
        moved = related.means[:, None] + distances * np.minimum(1, 2 * variance / (variance + own_variance))
        return np.column_stack([moved, related.means]), np.column_stack([signals, related.signals, np.log(variance)])

    def joined_category(self, column: int, rows: Indices, estimates: Floats, signals: Floats) -> tuple[Floats, Floats]:
        """As `joined_numbers`, with estimates as [cells, estimates, levels]."""
        category = self.categories[column]
        assert category
        codes, added = self.data.values[:, column], np.zeros((len(rows), SIGNALS + 1))
        related = category.probabilities(codes, self.panel, rows, estimates.mean(1))
        known = self.panel.own.sums(~np.isnan(codes), rows)
        added[:, 0], added[:, 1] = np.log1p(known), known == 0
        added[:, -1] = np.log(1 - np.square(related).sum(1) + 1e-4)
        return np.concatenate([estimates, related[:, None]], 1), np.column_stack([signals, added])

    def join(self, distribution: PredictiveDistribution, rows: Indices) -> PredictiveDistribution:
        """`rows` are the table's rows that the distribution's batch has."""
        batch, own = distribution.batch, distribution.estimates
        numbers, categories, signals = [np.empty((0, own.numbers.shape[1] + 1))], {}, []
        for column, span in batch.spans.items():
            at = self.places[rows[batch.rows[span]]]
            if batch.levels[column]:
                categories[column], added = self.joined_category(column, at, own.categories[column], own.signals[span])
            else:
                estimates, added = self.joined_numbers(column, at, own.numbers[span], own.signals[span])
                numbers.append(estimates)
            signals.append(added)
            # New times and new levels add doubt only in proportion to what the related rows leave open.
            distribution.excess[span] *= np.exp(added[:, -1] / 2).clip(max=1)
        distribution.estimates = Estimates(np.concatenate(numbers), categories, np.concatenate(signals), own.raw)
        return distribution
