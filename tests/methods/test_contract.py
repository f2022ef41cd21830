"""What every method promises."""

import json
import math
from itertools import product

import numpy as np
import pytest
import torch

from imputo.imputer.model import FittedModel
from imputo.methods.catalogue import METHODS
from imputo.numerics import threads
from tests.methods.devices import as_on_a_gpu
from tests.samples import fill, garden, garden_model, nearly, train, warning_codes, with_gaps

NUMBERS = ["height", "width", "weight", "fruits"]
pytestmark = pytest.mark.parametrize("method", METHODS)


def everything(result):
    return [result.rows(), result.certainty(), result.intervals(), result.probabilities(), list(result.draws())]


def every_pattern():
    [row] = garden(1, seed=5)
    patterns = product([False, True], repeat=len(row))
    return [{name: None if gap else row[name] for name, gap in zip(row, gaps, strict=True)} for gaps in patterns]


def test_any_pattern_of_gaps_is_filled_within_types_and_bounds(method):
    sent = every_pattern()
    result = fill(garden_model(method), sent, draws=5)
    for table in (result.rows(), *result.draws()):
        for row, original in zip(table, sent, strict=True):
            assert all(row[name] == cell for name, cell in original.items() if cell is not None)
            assert row["height"] >= 0 and 0 <= row["weight"] <= 9 and math.isfinite(row["width"])
            assert type(row["fruits"]) is int and row["fruits"] >= 0
            assert row["size"] in ("small", "medium", "large") and type(row["staked"]) is bool
    for original, row, certainty, intervals, chances in zip(sent, *everything(result)[:4], strict=True):
        gaps = {name for name, cell in original.items() if cell is None}
        assert certainty.keys() == gaps == intervals.keys() | chances.keys()
        assert all(0 <= chance <= 1 for chance in certainty.values())
        assert all(low <= high for low, high in intervals.values())
        assert 0 <= intervals.get("weight", [0, 0])[0] <= intervals.get("weight", [0, 0])[1] <= 9
        if "size" in gaps:
            assert sum(chances["size"].values()) == pytest.approx(1)
            assert chances["size"][row["size"]] == max(chances["size"].values()) == certainty["size"]


def test_new_rows_are_filled_better_than_by_the_mean(method):
    truth = garden(300, seed=1)
    rows = fill(garden_model(method), [row | {"width": None, "size": None} for row in truth]).rows()
    error = np.std([row["width"] - true["width"] for row, true in zip(rows, truth, strict=True)])
    right = np.mean([row["size"] == true["size"] for row, true in zip(rows, truth, strict=True)])
    if method == "mean":
        assert len({row["width"] for row in rows}) == 1
    else:
        assert error < 0.35 * np.std([row["width"] for row in truth]) and right > 0.8


@pytest.mark.parametrize("share", [0.15, 0.7])
def test_certainty_and_intervals_hold_with_few_and_with_many_gaps(method, share):
    model, truth = garden_model(method), garden(1500, seed=2)
    tolerance = {column["name"]: column.get("tolerance") for column in model.describe()}
    stated, right, inside = [], [], []
    for true, row, certainty, intervals in zip(
        truth, *everything(fill(model, with_gaps(truth, share)))[:3], strict=True
    ):
        for name, chance in certainty.items():
            stated.append(chance)
            right.append(abs(row[name] - true[name]) <= tolerance[name] if name in NUMBERS else row[name] == true[name])
        inside += [low <= true[name] <= high for name, (low, high) in intervals.items() if name != "fruits"]
    assert np.mean(stated) == pytest.approx(np.mean(right), abs=0.06)
    assert np.mean(inside) == pytest.approx(0.9, abs=0.07)  # three standard errors of 160 held-out rows


def test_a_row_ignores_its_batch_and_the_order_of_its_keys(method):
    model, rows = garden_model(method), with_gaps(garden(40, seed=3), 0.4)
    together = fill(model, rows, draws=3)
    for position in (0, 17, 39):
        alone = fill(model, [dict(reversed(rows[position].items()))], draws=3, row_offset=position)
        for one, many in zip((alone.rows(), *alone.draws()), (together.rows(), *together.draws()), strict=True):
            assert one[0] == nearly(many[position])
        assert alone.certainty()[0] == pytest.approx(together.certainty()[position], abs=1e-6)


def test_a_saved_model_answers_the_same(method):
    model, rows = garden_model(method), every_pattern()
    loaded = FittedModel.load(model.save())
    assert everything(fill(loaded, rows, draws=2)) == everything(fill(model, rows, draws=2))
    assert loaded.describe() == model.describe()


def brief(method):
    return {"cycles": 1} if "ua" in method else {"epochs": 3} if "ae" in method else {}


def assert_agree(first, second):
    rows, certainty, intervals, _, draws = everything(first)
    assert [second.rows(), *second.draws()] == [list(map(nearly, table)) for table in (rows, *draws)]
    assert second.certainty() == list(map(nearly, certainty))
    assert second.intervals() == [{name: pytest.approx(ends, abs=1e-3) for name, ends in r.items()} for r in intervals]


def test_a_seed_repeats_exactly_on_any_number_of_threads(method, monkeypatch):
    rows, saved = with_gaps(garden(70), 0.2), set()
    for count in (1, 3):
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        saved.add(train(rows, method, options=brief(method), seed=7).save())
    assert len(saved) == 1


def test_the_code_for_a_gpu_names_every_device_and_agrees_with_numpy(method):
    rows = [*every_pattern(), {"height": 400}]
    with as_on_a_gpu():
        model = train(with_gaps(garden(70), 0.2), method, options=brief(method))
        in_torch = fill(model, rows, draws=2)
    loaded = FittedModel.load(model.save())
    assert_agree(in_torch, fill(loaded, rows, draws=2))
    assert fill(loaded, rows[21:22]).rows() == [nearly(in_torch.rows()[21])]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("trained_on", ["cuda", "cpu"])
def test_a_gpu_and_the_cpu_serve_a_model_from_either_alike(method, trained_on):
    truth = garden(3000, seed=1)
    saved, rows = train(with_gaps(garden(), 0.2), method, device=trained_on).save(), with_gaps(truth, 0.2)
    on_cpu, on_gpu = (fill(FittedModel.load(saved, device), rows, draws=1) for device in ("cpu", "cuda"))
    assert_agree(on_cpu, on_gpu)
    gapped = next(position for position, row in enumerate(rows) if None in row.values())
    assert fill(FittedModel.load(saved, "cuda"), [rows[gapped]]).rows() == [nearly(on_gpu.rows()[gapped])]
    errors = [row["width"] - true["width"] for row, true in zip(on_gpu.rows(), truth, strict=True)]
    assert method == "mean" or np.std(errors) < 6


def test_doubt_grows_outside_the_training_range(method):
    result = fill(garden_model(method), [{"height": height, "width": None} for height in (25, 90, 400, 1e90)])
    widths = [high - low for low, high in (row["width"] for row in result.intervals())]
    certainty = result.certainty()
    assert widths == sorted(widths) and widths[2] > 500
    assert certainty[0]["width"] > certainty[1]["width"] > certainty[2]["width"]
    assert certainty[2]["staked"] < 0.6
    assert ("outside_training_range", "height") in warning_codes(result)


@pytest.mark.parametrize(
    "rows",
    [
        [{"a": float(value)} for value in (1, 5, 2.5)],
        [{"a": "xyz"[row % 3], "b": "pq"[row % 2]} for row in range(30)],
        [{"a": row * 1e-30, "b": 1e12 + row, "c": row if row < 3 else None, "d": int(row == 0)} for row in range(12)],
    ],
    ids=["one-column", "only-categories", "extreme-and-sparse"],
)
def test_odd_tables_give_finite_answers(method, rows):
    model = train(rows, method, options=brief(method))
    answer = everything(fill(model, [dict.fromkeys(rows[0]), *rows], draws=2))
    assert "null" not in json.dumps(
        [answer, [column.get("weights", 0) for column in model.describe()]], allow_nan=False
    )
    assert json.dumps(model.describe(), allow_nan=False)


def test_only_unchecked_draws_carry_a_warning(method):
    warned = ("draws_not_validated", None) in warning_codes(fill(garden_model(method), every_pattern(), draws=1))
    assert warned == (method != "auto")


@pytest.mark.parametrize("point", ["mean", "median"])
def test_a_single_row_takes_shortcuts_to_the_same_answer(method, point):
    model, rows = garden_model(method), [*every_pattern(), *with_gaps(garden(30, seed=8), 0.3)]
    together = everything(fill(model, rows, point=point, level=0.97))
    for position, row in enumerate(rows):
        alone = everything(fill(model, [row], point=point, level=0.97))
        for [one], many in zip(alone[:4], together[:4], strict=True):
            expected = many[position].items()
            assert one == {
                name: cell if type(cell) is str else pytest.approx(cell, abs=1e-4) for name, cell in expected
            }
