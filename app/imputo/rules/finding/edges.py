"""Finds where a category ends along a number.

A category that is merely typical of low values thins out towards its highest. One that a rule cuts off keeps its share
of the rows up to the edge, and has none of as many rows beyond it.
"""

import numpy as np

from imputo.array_types import Floats, Mask

# So many of the category's rows next to an edge are looked at. It takes more where other categories share the stretch.
WINDOW, WIDE_WINDOW = 24, 100


def upper_edge(values: Floats, inside: Mask, step: float) -> float:
    """Gives the value past which the marked rows stop at once while the others go on, or infinity."""
    distinct, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    counts = np.bincount(codes, inside).astype(float)
    # Values that repeat though they lie steps apart belong to a few towns or products, and each counts once.
    if np.median(np.diff(distinct)) > 1.5 * step:
        sizes, counts = np.ones_like(sizes), counts / sizes
    rows, marked = np.append(0, sizes.cumsum()), np.append(0, counts.cumsum())
    # The edge trades the marked rows within it against all that it takes in, so that stray ones do not move it.
    edge = int((marked - 0.2 * marked[-1] / rows[-1] * rows).argmax())
    if edge < 3 or rows[-1] - rows[edge] < WINDOW or marked[edge] < WINDOW:
        return np.inf

    def start_of(window: float) -> int:
        return max(0, int(marked.searchsorted(marked[edge] - window, "right")) - 1)

    def share(start: int, end: int) -> float:
        return float((marked[end] - marked[start]) / max(1, rows[end] - rows[start]))

    window = WINDOW if share(start_of(WINDOW), edge) >= 0.7 else WIDE_WINDOW
    near = start_of(window)
    beyond = min(int(rows.searchsorted(2 * rows[edge] - rows[near])), len(distinct))
    at_edge = min(share(start_of(window / 3), edge), share(near, edge))
    is_sharp = marked[edge] >= window and share(edge, beyond) <= at_edge / 15
    is_sharp &= window == WINDOW or counts[edge - 1] >= WINDOW / 3  # Only a heap shows a shared stretch's edge.
    is_sharp &= at_edge >= 0.8 * share(min(start_of(3 * window), edge - 3), edge)
    # Clusters that lie apart have no edge between them, only a stretch that no row has reached yet.
    is_tight = distinct[edge] - distinct[edge - 1] <= 2 * np.diff(distinct[min(near, edge - 3) : edge]).max()
    # No row has shown to which side the values up to the next belong, so they are not ruled out.
    return float(max(distinct[edge - 1], round(distinct[edge] - step, 12))) if is_sharp and is_tight else np.inf
