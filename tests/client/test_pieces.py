"""A long frame goes to /impute in pieces, which must not part the rows that belong together."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from imputo.client import Client, RefusedError
from imputo.client.frames import add_answer, to_table
from imputo.client.pieces import plan_pieces
from imputo.frames.filled import Fills
from tests.structure.tables import visits


@pytest.fixture
def small_pieces(monkeypatch):
    for name, value in {"CELLS_A_REQUEST": 100, "RELATED_CELLS_A_REQUEST": 1000, "FEWEST_RELATED_ROWS": 1}.items():
        monkeypatch.setattr(f"imputo.client.pieces.{name}", value)


def test_each_row_is_filled_once_and_beside_its_whole_group(small_pieces):
    order = np.random.default_rng(0).permutation(3000)
    table = pa.table({"School": order // 60, "class": [f"Class {at}" for at in order // 20 % 3]})
    pieces = plan_pieces(table, {"groups": ["school", "class"], "time": None}, 0, True)
    assert len(pieces) > 1 and sorted(np.concatenate([piece.rows[piece.own] for piece in pieces])) == list(range(3000))
    assert all(set(np.unique(order[piece.rows] // 60, return_counts=True)[1]) == {60} for piece in pieces)


def test_a_long_series_goes_in_windows_that_hold_each_rows_neighbours_in_time(small_pieces):
    days = np.random.default_rng(0).permutation(3000)
    written = (pd.Timestamp("2000-01-01") + pd.to_timedelta(days, unit="D")).strftime("%d/%m/%Y")
    pieces = plan_pieces(pa.table({"day": list(written), "x": days}), {"groups": [], "time": "day"}, 0, True)
    assert len(pieces) > 1 and sum(piece.own.sum() for piece in pieces) == 3000
    for piece in pieces:
        near = (days[piece.rows[piece.own], None] + np.arange(-20, 21)).clip(0, 2999)
        assert np.isin(near, days[piece.rows]).all()


def test_an_answer_may_leave_a_cell_empty_and_list_only_a_few_of_many_levels():
    frame = pd.DataFrame({"zip": [None] * 400, "births": np.nan}, index=np.arange(400) + 7)
    table, codes = to_table(frame), [f"z{row}" for row in range(400)]
    answer = {
        "rows": [{"zip": code, "births": None} for code in codes],
        "certainty": [{"zip": 0.75}] * 400,
        "intervals": [{}] * 400,
        "probabilities": [{"zip": {code: 0.75, "other": 0.0}} for code in codes],
        "draws": [[{"zip": code, "births": 2 if code == "z1" else None} for code in codes]],
    }
    fills = Fills(frame, table.schema, 1)
    add_answer(fills, answer, *plan_pieces(table, None, 1, True))
    filled = fills.filled("model", 0, [])
    assert filled.table.births.isna().all() and filled.certainty.births.isna().all()
    assert filled.draws[0].births.dropna().to_dict() == {8: 2}
    chances = filled.probabilities["zip"]
    assert (
        chances.loc[9].dropna().to_dict() == {"z2": 0.75, "other": 0}
        and chances.memory_usage(index=False).sum() < 20_000
    )


@pytest.mark.slow
def test_unsorted_groups_in_pieces_come_back_in_order_with_draws_keyed_by_their_rows(server, small_pieces):
    frame, sent = pd.DataFrame(visits(60)), []

    def note(request):
        if request.url.path == "/impute":
            sent.append((pd.read_parquet(io.BytesIO(request.content)), request.url.params.get("id_column")))

    with Client(str(server.base_url), trust_env=False, event_hooks={"request": [note]}) as client:
        roles = {"patient": {"role": "group"}, "visit": {"role": "time"}}
        model = client.train(frame, columns=roles, options={"effort": "fast"})["id"]
        filled = client.impute(model, frame, draws=1, row_offset=5)
        pieces = sent[1:]
        assert len(pieces) > 1 and all((rows.patient.value_counts() == 6).all() for rows, _ in pieces)
        for rows, key in pieces:
            assert rows.visit.tolist() == frame.visit[rows[key] - 5].tolist()
        for table in (filled.table, *filled.draws):
            assert table.notna().all(axis=None) and table.mask(frame.isna()).equals(frame)
        whole = server.post("/impute", json={"model": model, "rows": visits(60)}).json()["rows"]
        assert (filled.table.x - pd.DataFrame(whole).x).abs().max() < 0.2 * frame.x.std()
        with pytest.raises(RefusedError, match="Row 301, column 'x'"):
            client.impute(model, frame.assign(x=frame.x.astype(object).mask(frame.index == 300, "soon")))
