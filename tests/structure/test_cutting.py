import numpy as np
import pytest

from imputo.numerics.layout import NO_KEY, Layout
from imputo.structure.cutting import cut
from imputo.structure.sampling import latest_of_missed_groups, sample_related_rows


def shuffled(sizes, outer=None):
    series = np.arange(len(sizes)).repeat(sizes)
    keys = [series + 1] if outer is None else [series // outer + 1, series + 1]
    layout = Layout(np.column_stack(keys).astype(np.uint64), np.concatenate(list(map(np.arange, sizes))) * 1.0)
    return layout.take(np.random.default_rng(0).permutation(len(series)))


def are_whole(layout, rows, level=-1):
    return np.isin(layout.keys[:, level], layout.keys[rows, level]).sum() == len(rows)


@pytest.mark.parametrize("look_ahead", [True, False])
@pytest.mark.parametrize("sizes", [[7] * 900, [3000] * 3, [9000], [2500, 1, 1, *[30] * 200]], ids=len)
def test_each_row_is_the_own_of_one_piece_of_bounded_size(sizes, look_ahead):
    layout = shuffled(sizes)
    layout.times[::50], layout.keys[::70] = np.nan, NO_KEY
    found = cut(layout, 1000, look_ahead)
    assert sorted(np.concatenate([piece.rows[piece.own] for piece in found])) == list(range(len(layout)))
    assert max(len(piece.rows) for piece in found) <= 1100


def test_pieces_keep_the_outer_groups_whole():
    layout = shuffled([5] * 2000, outer=20)
    assert all(are_whole(layout, piece.rows, 0) for piece in cut(layout, 1000, True))


def test_a_window_has_all_series_and_its_rows_neighbours():
    layout = shuffled([8000] * 3)
    for piece in cut(layout, 5000, True):
        own = layout.times[piece.rows[piece.own]]
        near = np.flatnonzero((layout.times > own.min() - 200) & (layout.times < own.max() + 200))
        assert np.isin(near, piece.rows).all()


@pytest.mark.parametrize("end", [1, 4, 15])
def test_without_look_ahead_later_rows_change_no_earlier_row_s_company(end):
    layout = shuffled(np.random.default_rng(0).integers(1, 60, 300))
    layout.times[:] += layout.keys[:, 0] % 9
    early = np.flatnonzero(layout.times <= end)

    def company(rows):
        found = [(rows[piece.rows], rows[piece.rows[piece.own]]) for piece in cut(layout.take(rows), 500, False)]
        return {(*np.intersect1d(own, early), -1, *np.intersect1d(seen, early)) for seen, own in found if own.size}

    assert company(early) == {own for own in company(np.arange(len(layout))) if own[0] != -1}


def test_a_sample_has_whole_groups_and_then_the_latest_row_of_the_others():
    layout = shuffled([6] * 500)
    rows = sample_related_rows(layout, 600, 0)
    latest = latest_of_missed_groups(layout, rows, 1000)
    assert len(rows) == 600 and are_whole(layout, rows)
    assert len(set(layout.series[latest]) - set(layout.series[rows])) == len(latest) == 400
    assert set(layout.times[latest]) == {5}


@pytest.mark.parametrize("most", [20, 6000])
def test_a_sample_of_long_series_has_the_same_windows_of_each_and_the_latest_time(most):
    layout = shuffled([9000] * 3)
    rows = sample_related_rows(layout, most, 0)
    times, counts = np.unique(layout.times[rows], return_counts=True)
    assert 0.9 * most <= len(rows) <= most and times[-1] == 8999
    assert (np.diff(times) > 1).sum() < 4 and (counts < counts.max()).sum() <= 8
