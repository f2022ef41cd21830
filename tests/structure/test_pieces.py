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
from tests.samples import fill, train
from tests.structure.tables import visits

pytestmark = pytest.mark.slow  # Each needs a model of related rows.
ROLES = {"patient": {"role": "group"}, "visit": {"role": "time"}}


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
