"""Which columns of a wide table are worth a regression's look.

Ranking a column's predictors takes a regression on all of them, and doing that for each column takes the cube of the
width. But over the completed rows, one inverse P of the terms' Gram matrix holds all those regressions: the terms b
leave the residuals inv(P[b, b]) P[b] x when regressed on the rest.
"""

import numpy as np

from imputo.draws.terms import MOST_STRAIGHT_TERMS, TermTable, ranking_penalty

MOST_CANDIDATES = MOST_STRAIGHT_TERMS * 3 // 2  # in straight terms


def unread_columns(table: TermTable, passive: list[set[int]]) -> list[set[int]]:
    """Adds to each column's `passive` ones those that explain least of it, by their lines and by their curves."""
    columns, rows = np.arange(len(table.bases)), table.terms.shape[1]
    straight = [table.straight(column) for column in range(len(columns))]
    sizes = np.array(list(map(len, straight)))
    if sizes.sum() <= MOST_CANDIDATES:
        return passive
    lines, owners = np.concatenate(straight), columns.repeat(sizes)
    products = table.terms[lines] @ table.terms.T / rows
    gram = products[:, lines].astype(float)
    precision = np.linalg.inv(gram + ranking_penalty(rows) / rows * np.eye(len(lines)))
    residuals = np.empty_like(precision)  # as combinations of the lines
    for column, others in enumerate(passive):
        block = np.isin(owners, [column, *others])
        solved = np.linalg.solve(precision[np.ix_(block, block)], precision[block])
        residuals[owners == column] = solved[owners[block] == column]
    gains = np.square(residuals.astype(products.dtype) @ products)
    gains[:, lines] = np.square(residuals) * gram.diagonal()
    merits = np.add.reduceat(np.add.reduceat(gains, sizes.cumsum() - sizes), table.starts[:-1], 1)
    unread = []
    for column, (others, merit) in enumerate(zip(passive, merits, strict=True)):
        ranked = np.argsort(-merit, kind="stable")
        ranked = ranked[~np.isin(ranked, [column, *others])]
        unread.append({*others, *ranked[sizes[ranked].cumsum() > MOST_CANDIDATES].tolist()})
    return unread
