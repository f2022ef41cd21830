import numpy as np
import pytest

from imputo.calibration.gap_patterns import run_lengths
from imputo.evaluation.own_patterns import OwnPatterns
from tests.calibration.test_gap_patterns import as_rows
from tests.calibration.test_near_copies import visits
from tests.evaluation.test_comparison import columns_of, compare
from tests.matrices import matrix
from tests.samples import fill, garden, train


def hide(values, gaps, share=0.2):
    patterns = OwnPatterns.of(matrix(np.where(gaps, np.nan, values)), gaps)
    hidden, scored = patterns.hide(np.ones(values.shape[1], bool), share, np.random.default_rng(1))
    assert not (hidden & gaps).any() and not (scored & ~hidden).any() and scored.any(0).all()
    return hidden, scored


def test_the_default_scores_columns_that_fail_together_as_their_real_gaps_would():
    def table(seed):
        random = np.random.default_rng(seed)
        truth = random.normal(0, 10, (1500, 1)) + random.normal(0, [1, 1, 1, 9], (1500, 4))
        return truth, (random.random((1500, 1)) < 0.2) & [True, True, True, False]

    model, (truth, gaps) = train(as_rows(np.where(table(0)[1], np.nan, table(0)[0])), "auto"), table(1)
    rows = as_rows(np.where(gaps, np.nan, truth))
    real = (np.array([row["a"] for row in fill(model, rows).rows()]) - truth[:, 0])[gaps[:, 0]].std()
    found = compare(rows, model)
    assert found["mechanism"] == "patterns" and not found["unscored_columns"]
    assert columns_of(found["ranking"][0])["a"]["rmse"] == pytest.approx(real, rel=0.15)


def test_runs_stay_runs_beside_scattered_gaps():
    random = np.random.default_rng(0)
    gaps = np.column_stack([np.arange(3000) % 600 < 30, random.random(3000) < 0.1])
    hidden, scored = hide(random.normal(size=(3000, 2)).cumsum(0), gaps)
    in_a_run, scattered = (run_lengths((hidden | gaps)[:, column]) for column in range(2))
    assert 25 < np.average(in_a_run, weights=in_a_run) < 70 and scattered.mean() < 2
    assert scored.sum(0) / (~gaps).sum(0) == pytest.approx([0.2, 0.2], abs=0.01)


def test_a_column_that_whole_units_lack_is_hidden_for_whole_units():
    person, values = visits(200, 5)
    gaps = np.zeros(values.shape, bool)
    gaps[:, 3], gaps[:, 0] = person < 40, np.random.default_rng(0).random(1000) < 0.1
    hidden, _ = hide(values, gaps)
    assert set(np.bincount(person, hidden[:, 3])) == {0, 5} and np.bincount(person, hidden[:, 0]).max() < 5


def test_gaps_that_never_meet_are_not_hidden_together():
    random = np.random.default_rng(0)
    hidden, _ = hide(random.normal(size=(2000, 3)), random.integers(30, size=(2000, 1)) == np.arange(3))
    assert hidden.sum(1).max() == 1 and hidden.sum(0).min() > 200


@pytest.mark.parametrize("seed", range(20))
def test_every_column_is_scored_and_keeps_enough_to_learn_from(seed):
    random = np.random.default_rng(seed)
    gaps = random.random((40, 6)) < random.random(6) ** 2
    gaps[:10] = False
    hidden, _ = hide(random.normal(size=gaps.shape).cumsum(0), gaps, random.choice([0.01, 0.2, 0.9]))
    assert (~gaps & ~hidden).sum(0).min() >= 5


def test_a_table_without_gaps_loses_cells_at_random():
    assert compare(garden(50))["mechanism"] == "mcar"
