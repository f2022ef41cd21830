import numpy as np
import pytest

from imputo.evaluation.masks import hide

VALUES = np.random.default_rng(0).normal(size=(2000, 10))
VALUES[:200, 3] = np.nan


def hidden_by(mechanism, share=0.2, values=VALUES):
    return hide(values, mechanism, share, np.random.default_rng(1))


def links(hidden):
    """[gaps of a column, values of a column]: their correlation."""
    return np.corrcoef(hidden[:, hidden.any(0)], np.nan_to_num(VALUES), rowvar=False)[:-10, -10:]


@pytest.mark.parametrize(("mechanism", "columns"), [("mcar", 10), ("mnar", 10), ("mar", 7), ("columns", 3)])
def test_the_stated_share_of_known_cells_is_hidden(mechanism, columns):
    hidden = hidden_by(mechanism, 0.35)
    shares = hidden.sum(0) / (~np.isnan(VALUES)).sum(0)
    assert shares[shares > 0] == pytest.approx([0.35] * columns)
    assert not np.isnan(VALUES[hidden]).any()


def test_each_mechanism_depends_on_what_it_says():
    assert abs(links(hidden_by("mcar"))).max() < 0.1
    own = links(hidden_by("mnar"))
    assert own.diagonal().min() > 0.35 and abs(own - np.diag(own.diagonal())).max() < 0.1
    hidden = hidden_by("mar")
    others = abs(links(hidden))
    assert others[:, ~hidden.any(0)].max(1).min() > 0.2 and others[:, hidden.any(0)].max() < 0.1


def test_a_short_column_keeps_enough_to_learn_from_and_loses_at_least_one():
    assert [hidden_by("mcar", share, VALUES[-10:]).sum(0).tolist() for share in (0.9, 0.01)] == [[5] * 10, [1] * 10]
