import io
from functools import cache

import numpy as np
import pytest

from imputo.errors import InvalidInputError
from imputo.imputer import pieces, sampling
from imputo.imputer.bulk import BulkOptions, fill_stream
from imputo.imputer.core import FilledColumn
from imputo.imputer.filling import Filling
from imputo.imputer.options import FillOptions
from imputo.io.json.reader import table_from_rows
from imputo.numerics.layout import NO_KEY, Layout
from imputo.structure.cutting import cut
from imputo.structure.sampling import latest_of_missed_groups, sample_related_rows
from tests.samples import fill, train
from tests.structure.tables import visits

ROLES = {"patient": {"role": "group"}, "visit": {"role": "time"}}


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


@pytest.mark.slow
def test_training_on_a_long_table_says_how_it_sampled(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_TRAINING_ROWS", 120)
    [message] = [own.message for own in train(visits(), columns=ROLES).notices if own.code == "sampled"]
    assert "120 drawn as whole groups" in message and "the latest of 20 other groups" in message


@cache
def model():
    return train(visits(), columns=ROLES)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "MOST_PIECE_ROWS", 100)


def in_chunks(rows, size, **options):
    table = table_from_rows(rows)
    filling, found = Filling(model(), table, FillOptions(seed=0, **options)), {}
    for chunk in table.chunks(size):
        for result in filling.fill(chunk)[1]:
            cells = np.column_stack([result.rows + chunk.first_row, result.fill, result.intervals, result.draws])
            found.setdefault(result.name, []).extend(cells.tolist())
    return found, filling.notices()


@pytest.mark.parametrize("count", [10, 40])
def test_the_size_of_the_chunks_changes_no_fill_draw_or_warning(small_pieces, count):
    rows = visits(count, seed=1)
    rows[3]["x"], rows[50]["y"] = 1e6, "<3"
    whole = in_chunks(rows, None, draws=2)
    assert whole == in_chunks(rows, 17, draws=2)
    assert [notice.message[:4] for notice in whole[1] if notice.code == "outside_training_range"] == ["1 of"]


def test_each_fill_sees_its_whole_group_and_returns_to_its_own_row(small_pieces, monkeypatch):
    def group_sums(model, reading, asked):
        sums = np.bincount(asked.layout.series, np.nan_to_num(reading.values[:, 3]))[asked.layout.series]
        fills = (sums + asked.layout.times)[reading.gaps[:, 2], None]
        return {2: FilledColumn(fills[:, 0], fills[:, 0], fills.repeat(2, 1), *[fills[:, :0]] * 3)}

    monkeypatch.setattr(pieces, "fill_values", group_sums)
    rows = [row | {"y": row["y"] or 0} for row in visits(60)]
    cells = in_chunks(rows, 33)[0]["x"]
    assert len(cells) == sum(row["x"] is None for row in rows)
    for place, value, *_ in cells:
        row = rows[int(place)]
        assert value == pytest.approx(row["visit"] + sum(own["y"] for own in rows if own["patient"] == row["patient"]))


def test_a_bad_cell_of_a_long_table_is_named_by_its_own_row(small_pieces):
    rows = visits()
    rows[200]["x"] = "much"
    with pytest.raises(InvalidInputError, match="Row 201, column 'x'"):
        in_chunks(rows, 17)


def test_progress_runs_while_the_pieces_are_filled_and_can_stop_them(small_pieces):
    table, shares = table_from_rows(visits()), []
    fill_stream(model(), table, io.BytesIO(), BulkOptions(format="csv"), shares.append)
    assert shares == sorted(shares) and len({share for share in shares if 0.1 < share < 0.8}) >= 2

    def stop(share):
        if share > 0.1:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        Filling(model(), table, FillOptions(), stop).fill(table.slice(0, 1))


@pytest.mark.slow
def test_a_labelled_time_that_cannot_be_read_gets_a_warning():
    labelled = train([row | {"visit": f"V{row['visit']}"} for row in visits()], columns=ROLES)
    rows = [{"patient": 1, "visit": visit, "x": 1.0, "y": None} for visit in ("V77", "last")]
    [notice] = fill(labelled, rows).notices
    assert notice.code == "rows_not_placed" and "'last' in row 2" in notice.message


def test_a_request_without_its_group_or_time_is_filled_with_a_warning():
    result = fill(model(), [{"x": 1.0, "y": None}])
    assert result.rows()[0]["y"] is not None
    assert [own.column for own in result.notices if own.code == "rows_not_placed"] == ["patient", "visit"]
    assert fill(model(), []).rows() == []
