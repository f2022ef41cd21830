import numpy as np
import pytest

from imputo.evaluation.comparison import evaluate
from imputo.evaluation.options import EvaluateOptions
from imputo.imputer import sampling
from imputo.imputer.model import FittedModel
from imputo.io.json.reader import table_from_rows
from tests.samples import fill, fill_file, garden, train, warning_codes


def spoiled(typo=7e9, code=-200):
    rows = garden(150)
    rows[3]["width"] = typo
    for row in rows[10:40]:
        row["weight"] = code
    return rows


@pytest.fixture(scope="module")
def model():
    return FittedModel.load(train(spoiled(), "auto").save())


def test_a_model_is_that_of_the_table_without_its_typos_and_codes(model):
    clean, rows = train(spoiled(None, None), "auto"), [{"height": 10}, {"width": 60}]
    assert fill(model, rows, draws=2).intervals() == fill(clean, rows, draws=2).intervals()
    assert model.describe() == clean.describe()
    assert warning_codes(model) == {("possible_typo", "width"), ("possible_gap_marker", "weight")}


def test_they_come_back_as_sent_and_inform_nothing(model):
    odd = {"width": 8e9, "weight": -200}
    result = fill(model, [{"fruits": 1, "height": None} | odd], draws=2)
    assert all(odd.items() <= rows[0].items() for rows in (result.rows(), *result.draws()))
    assert result.intervals()[0]["height"] == fill(model, [{"fruits": 1}]).intervals()[0]["height"]
    assert {("possible_typo", "width"), ("possible_gap_marker", "weight")} <= warning_codes(result)


def test_a_value_that_is_merely_far_is_still_used(model):
    assert ("outside_training_range", "width") in warning_codes(fill(model, [{"width": 500}]))


def test_a_request_can_have_the_codes_filled(model):
    sent = "height,weight\n25,-200\n"
    assert b"25,-200" in fill_file(model, sent)[0]
    assert b"-200" not in fill_file(model, sent, {"gap_markers": ["-200"]})[0]


def test_a_sample_leaves_them_out_too(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_TRAINING_ROWS", 100)
    row = fill(train(spoiled(), find_rules=False), [{"height": 1}]).rows()[0]
    assert 20 < row["width"] < 40 and 2 < row["weight"] < 5


def test_they_are_not_scored():
    options = EvaluateOptions(methods=["mean"], repeats=1)
    scores = evaluate(table_from_rows(spoiled()), options)["ranking"][0]["columns"]
    assert next(column for column in scores if column["name"] == "weight")["rmse"] < 3


@pytest.mark.parametrize("never", ["9999-12-31T00:00:00", "9999-12-31T23:59:59"])
def test_the_end_of_time_is_no_date(never):
    months = [f"{2020 + month // 12}-{month % 12 + 1:02}-01T00:00:00" for month in range(40)]
    rows = [{"x": at % 7, "until": cell} for at, cell in enumerate([*months, never])]
    result = fill(train(rows), [{"x": 1, "until": None}, {"x": 1, "until": never}])
    assert [row["until"] for row in result.rows()] in [[month, never] for month in months[18:22]]
    assert warning_codes(result) == {("possible_gap_marker", "until")}
    assert np.isnan(result.reading.values[1, 1])
