"""The direct way for a few JSON rows either declines them or gives the answer of the long way."""

import json
import os
from datetime import date, timedelta
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from imputo import rowwise
from imputo.api.answers import json_answer, plain_answer
from imputo.imputer import FillOptions
from imputo.tables.json_rows import read_small_body
from tests.samples import garden, read, train, with_gaps

pytestmark = pytest.mark.skipif(not rowwise.IS_COMPILED and not os.getenv("CI"), reason="needs a C compiler")

ROWS = [
    row
    | {"planted": str(date(2020, 1, 1) + timedelta(int(9 * row["height"]))), "beds": 7, "ref": f"r{n}", "rank": n % 3}
    for n, row in enumerate(garden(200))
]
ODD_CELLS = [
    *(None, "", " ", "NA", "?", -999, "-999", "-999,0", float("nan"), float("inf"), 10**120, -1, 0, 1, 52.5, 1e9, True),
    *("12", "1.5", "1,5", "1,234", "1 234", "5%", "yes", "TRUE", "Small", " large ", "huge", "\ud800", [1], {"a": 1}),
    *("2020-03-04", "4 March 2020", "13/03/2020", "2020-03-04T10:00:00Z", 20200304),
]
KEYS = [*ROWS[0], "Height", " size", "extra", "\ud800"]


@cache
def model(method):
    columns = {"width": {"gap_markers": [-999]}, "weight": {"role": "predictor"}, "rank": {"order": [2, 0, 1]}}
    return train(with_gaps(ROWS, 0.1), method, columns)


def direct(body, method="auto"):
    rows, _ = read_small_body(body) or (None, None)
    filled = rows and model(method).plain_rows.fill(rows, 0.8)
    return filled and plain_answer("m", filled, 3).body


def the_long_way(body, method="auto"):
    return json_answer("m", model(method), read(body, format="json"), FillOptions(level=0.8, seed=3)).body


@st.composite
def requests(draw):
    rows = [dict(row) for row in draw(st.lists(st.sampled_from(ROWS), min_size=1, max_size=3))]
    for row in rows:
        row |= dict.fromkeys(draw(st.lists(st.sampled_from(list(row)), max_size=3)))
        row |= draw(st.dictionaries(st.sampled_from(KEYS), st.sampled_from(ODD_CELLS), max_size=1))
        for key in draw(st.sets(st.sampled_from(list(row)), max_size=1)):
            del row[key]
    return json.dumps({"rows": rows}).encode()


@settings(max_examples=400)
@given(requests(), st.sampled_from(["auto", "mean"]))
def test_an_answer_is_that_of_the_long_way(body, method):
    if answer := direct(body, method):
        assert answer == the_long_way(body, method)


@pytest.mark.parametrize("method", ["auto", "mean"])
def test_a_row_without_gaps_comes_back_and_many_rows_are_declined(method):
    assert json.loads(direct(json.dumps({"rows": ROWS[:1]}).encode(), method))["rows"] == ROWS[:1]
    assert direct(json.dumps({"rows": ROWS[:17]}).encode(), method) is None


@pytest.mark.parametrize("key", KEYS)
def test_each_odd_cell_in_each_column(key):
    gapped = ROWS[1] | dict.fromkeys(["height", "fruits", "size", "staked", "planted", "rank"])
    bodies = [json.dumps({"rows": [ROWS[0] | {key: cell}, gapped]}).encode() for cell in ODD_CELLS]
    answers = {body: answer for body in bodies if (answer := direct(body))}
    assert answers == {body: the_long_way(body) for body in answers}
    assert bool(answers) == (key in ROWS[0] or key == "extra")


def test_an_absent_key_is_filled_directly_with_its_warning():
    body = json.dumps({"rows": [{key: cell for key, cell in ROWS[0].items() if key not in ("size", "ref")}]}).encode()
    assert direct(body) == the_long_way(body) and b"absent_column" in direct(body)


@pytest.mark.parametrize(
    "body",
    [b'{"rows": []}', b'{"rows": [1]}', b'[{"a": 1}]', b'{"rows": [{"a": 1, "a": 2}]}', b'{"rows": [{"\xe9": 1}]}'],
)
def test_a_body_that_is_not_plain_is_left_to_the_reader(body):
    assert read_small_body(body) is None
