"""The parts that related fills are made of, each against a plain calculation."""

import numpy as np
import pytest
from scipy.optimize import check_grad

from imputo.numerics.layout import NO_KEY, Layout
from imputo.numerics.matrix import Matrix
from imputo.related import history, kriging
from imputo.related.baselines import simple_fills
from imputo.related.constants import find_constants
from imputo.related.history import History
from imputo.related.lessons import plan_lessons
from imputo.related.panel import Panel
from imputo.related.seasons import Seasons
from imputo.schema.variables import Schema, Variable


def layout_of(count, length, timed=True):
    keys = np.arange(1, count + 1, dtype=np.uint64).repeat(length)[:, None]
    return Layout(keys, np.tile(np.arange(length, dtype=float), count) if timed else None)


def panel_of(count, length, causal=False):
    return Panel.of(layout_of(count, length), np.full(count * length, causal))


def numbers(*columns):
    return Matrix(np.column_stack(columns), Schema([Variable(str(at), "number") for at in range(len(columns))]))


def test_the_gradient_of_the_likelihood_is_right():
    random = np.random.default_rng(0)
    sites = kriging.Sites.of(random.normal(0, 5, (30, 6)), random.random((30, 6)) < 0.8)
    given = sites, random.normal(size=(30, 6)) * sites.exists, random.normal(size=30)
    error = check_grad(lambda at: kriging._loss(at, *given)[0], lambda at: kriging._loss(at, *given)[1], kriging.START)
    assert error < 1e-5


def test_kriging_a_random_walk_gives_a_straight_line():
    random, offsets = np.random.default_rng(0), np.array([-3.0, -2, -1, 3, 4, 5])
    paths = 0.1 * random.normal(size=(600, 9)).cumsum(1) + random.normal(size=(600, 1))
    sites = kriging.Sites.of(np.tile(offsets, (600, 1)), np.ones((600, 6), bool))
    weights, variances = kriging.Kriging.fit(sites, paths[:, 3 + offsets.astype(int)], paths[:, 3]).weights(sites)
    assert weights[0] == pytest.approx([0, 0, 0.75, 0.25, 0, 0], abs=0.1)
    assert variances[0] == pytest.approx(0.0075, rel=0.4)


@pytest.mark.parametrize("period", [7, 12, 17])
def test_a_season_is_found_on_a_trend_and_none_in_a_random_walk(period):
    random, panel = np.random.default_rng(period), panel_of(1, 300)
    walk, season = 0.3 * random.normal(size=300).cumsum(), np.sin(2 * np.pi * panel.times / period)
    found = Seasons.fit(walk + season + panel.times / 20, panel, [])
    assert found.at(panel.times) == pytest.approx(season, abs=0.25)
    assert not len(Seasons.fit(walk, panel, []).frequencies)


def test_the_common_course_leaves_out_the_series_itself():
    values = np.array([0.0, 10, 30, 5, 6, 8, 7, 10, 14])
    assert panel_of(3, 3).common_course(values)[:3] == pytest.approx([0, 2, 5])


def test_without_looking_ahead_a_pool_ends_at_the_rows_own_time():
    values, rows = np.arange(6.0), np.arange(6)
    assert panel_of(2, 3, causal=True).own.sums(values, rows).tolist() == [0, 1, 3, 3, 7, 12]
    assert panel_of(2, 3).own.sums(values, rows).tolist() == [3, 3, 3, 12, 12, 12]


def test_only_what_is_constant_beyond_chance_is_copied():
    random, panel = np.random.default_rng(0), panel_of(60, 5)
    of_group, of_time = random.normal(size=60)[panel.series], random.normal(size=5)[panel.times.astype(int)]
    sticky = (random.random((60, 1)) < 0.5) ^ (random.random((60, 5)) < 0.03)
    rare = np.arange(300) == 7
    constants = find_constants(numbers(of_group, of_time, sticky.ravel(), rare), panel)
    assert [(own.column, own.pool) for own in constants] == [(0, 0), (1, 1)]


def test_the_simple_fills_are_those_of_pandas():
    values = np.array([np.nan, 1, np.nan, 5, np.nan, np.nan, np.nan, np.nan])
    lines, means = simple_fills(values, 0, panel_of(2, 4), np.array([0, 2, 5]))
    assert (lines, means) == (pytest.approx([1, 3, 3]), pytest.approx([3, 3, 3]))


def test_lessons_have_runs_as_long_as_the_tables_own():
    values = np.arange(1000.0)
    values[100:130] = values[600:630] = np.nan
    rows, random = np.arange(1000), np.random.default_rng(0)
    lessons = plan_lessons(numbers(values), layout_of(1, 1000), rows, rows[:5], 12_000, random)
    edges = np.flatnonzero(np.diff(lessons.hidden[lessons.typical, 0], prepend=False, append=False))
    assert np.median(edges[1::2] - edges[::2]) == 30


def test_history_is_bounded_and_keeps_the_latest_rows(monkeypatch):
    monkeypatch.setattr(history, "MOST_CELLS", 60)
    layout = layout_of(10, 50)
    kept = History.of(layout.times[:, None], layout)
    assert len(kept.values) == 60 and kept.times[:6].tolist() == [0, 23, 46, 47, 48, 49]


@pytest.mark.parametrize("timed", [True, False])
def test_a_row_that_is_sent_again_does_not_count_twice(timed):
    layout, values = layout_of(15, 4, timed), np.random.default_rng(0).normal(size=(60, 3))
    sent = values[[5]] * [1, 1, np.nan]
    both, _ = History.of(values, layout).added_to(sent, layout.take(np.array([5])))
    assert both[:, 0].tolist() == values[[5, 4, 6, 7], 0].tolist()


def test_a_row_of_a_long_series_gets_its_neighbours_and_those_of_a_few_other_groups():
    layout = layout_of(2, 5000)
    _, both = History.of(layout.times[:, None], layout).added_to(np.full((1, 1), np.nan), layout.take(np.array([2000])))
    assert len(both) < 400
    assert all({1999, 2000, 2001} <= set(both.times[both.keys[:, 0] == key]) for key in (1, 2))


def test_a_new_group_gets_no_history():
    layout = layout_of(15, 4)
    new = Layout(np.array([[NO_KEY], [99]], np.uint64), np.zeros(2))
    assert len(History.of(np.ones((60, 2)), layout).added_to(np.ones((2, 2)), new)[0]) == 2
