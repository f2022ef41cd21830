import numpy as np

from imputo.draws.screening import MOST_CANDIDATES, unread_columns
from imputo.draws.terms import Basis, TermTable
from tests.matrices import matrix


def test_a_wide_tables_regression_keeps_the_columns_that_explain_it():
    random, width = np.random.default_rng(0), 3 * MOST_CANDIDATES
    values, levels = random.normal(size=(1200, width)), [0] * (width - 1) + [3]
    values[:, -1] = random.integers(3, size=1200)
    values[:, 0] += values[:, 100] + values[:, 200] ** 2 + 2 * (values[:, -1] == 2)
    values[:, 1] = values[:, 0] + values[:, 2]  # Beside these two, nothing else would seem to matter to the first.
    bases = list(map(Basis.fit, values.T, matrix(values, levels).schema.variables))
    unread = unread_columns(TermTable(bases, values, np.float32), [{1}] + [set()] * (width - 1))
    assert 1 in unread[0] and unread[0].isdisjoint([100, 200, width - 1])
    assert 0 not in unread[-1] or 1 not in unread[-1]
    assert all(MOST_CANDIDATES - 2 <= width - 1 - len(own) <= MOST_CANDIDATES for own in unread)
