"""How a regression's curves go on beyond the rows that it learned from.

A regression is learned where its column is observed and used where it is missing, which may be another range of a
predictor altogether. A square or a bump would turn round there. So past the last row, at x0, each curve f goes on as
the straight line f(x0) + b (x - x0), as a natural spline does (Hastie, Tibshirani and Friedman 2009, section 5.2.1).
The slope b is the trend of the outer fifth of the rows, since the slope at the very edge is mostly noise. If in a pilot
fit it runs against that of the outer half, the two are mixed so that they cancel. Without a pilot, the outer half
decides. The line is linear in the coefficients, whose uncertainty therefore still grows with the distance.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from imputo.array_types import Floats, Indices
from imputo.stored import stored


def _trends(terms: Floats) -> Floats:
    """The slope of each term along the first."""
    centred = terms[0] - terms[0].mean()
    return terms @ centred / (centred @ centred + 1e-6)


def _slopes(from_edge: Floats, pilot: Floats) -> Floats:
    rows = from_edge.shape[1]
    far, near = _trends(from_edge[:, : rows // 2]), _trends(from_edge[:, : rows // 5])
    trend, at_edge = float(pilot @ far), float(pilot @ near)
    if trend * at_edge > 0:
        return near[1:]
    share = trend / (trend - at_edge) if trend else 0.0
    return (far + share * (near - far))[1:]


@stored("reach")
class Reach:
    """It covers a regression's curved predictors. Each pair is for the lower side and the upper."""

    lines: Indices  # [predictors]: their straight terms in the table
    places: Indices  # [predictors, curves]: their curves in the design
    edges: Floats  # [2, predictors, 1]: of the straight terms
    ends: Floats  # [2, predictors, curves]: the curves at the edges
    slopes: Floats  # [2, predictors, curves]

    @classmethod
    def fit(cls, lines: list[int], places: Indices, known: list[Floats], pilots: Sequence[Floats]) -> Self:
        """`known` has each predictor's terms, the straight one first, in the rows that the regression learns from.

        `pilots` has a rough coefficient for each of those terms, or zeros.
        """
        ends, slopes = [], []
        for terms, pilot in zip(known, pilots, strict=True):
            ordered = terms.take(terms[0].argsort(), 1)
            ends.append(ordered[:, [0, -1]].T)
            slopes.append([_slopes(ordered, pilot), _slopes(ordered[:, ::-1], pilot)])
        at_edges = np.stack(ends, 1)
        return cls(np.array(lines), places, at_edges[..., :1].copy(), at_edges[..., 1:].copy(), np.stack(slopes, 1))

    def straighten(self, design: Floats, lines: Floats) -> None:
        """Rewrites the curves of the rows beyond an edge, in place. `lines` is [predictors, rows]."""
        beyond = lines - lines.clip(*self.edges.astype(lines.dtype))
        predictors, rows = np.divmod(np.flatnonzero(beyond != 0), beyond.shape[1])
        if len(rows):
            distance = beyond[predictors, rows]
            at = (distance > 0).astype(int), predictors
            design[self.places[predictors], rows[:, None]] = self.ends[at] + self.slopes[at] * distance[:, None]
