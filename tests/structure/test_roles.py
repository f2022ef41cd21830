from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from imputo.errors import InvalidInputError
from imputo.numerics.layout import NO_KEY
from imputo.parsing.columns import Column
from imputo.structure.keys import carried, keys_of
from tests.samples import train
from tests.structure.tables import Planned, as_rows, levels, visits

GROUP, TIME = {"role": "group"}, {"role": "time"}


def declared(role, cells, **options):
    rows = [{"key": cell, "x": row * row % 7} for row, cell in enumerate(cells)]
    return Planned(rows, find=False, key=role | options)


@pytest.mark.parametrize("spellings", [[7, "7", 7.0, " 7.0"], ["New York", "new  york ", "NEW YORK"], ["NY", "ny"]])
@pytest.mark.parametrize("copies", [1, 40])
def test_a_key_is_the_same_however_it_is_spelled(spellings, copies):
    planned = declared(GROUP, [spellings[0], spellings[0], "other", "other"])
    keys = planned.layout([{"key": cell} for cell in spellings * copies]).keys
    assert set(keys.ravel()) == {planned.layout().keys[0, 0]} != {NO_KEY}


def test_a_file_s_keys_are_those_of_json():
    column = Column("key", "text", ["NA"])
    keys = keys_of(column, [7, None, "NA"] * 20, False)
    assert keys[1] == keys[2] == NO_KEY
    for cells in (pa.array([7, None, None] * 20), pa.array(["7", "", "NA"] * 20, pa.large_string())):
        assert (keys_of(column, cells, False) == keys).all()


@pytest.mark.parametrize("ids", [["0015000000Gv7qJ", "0015000000Gv7qj"], ["Aa", "AA"]])
def test_codes_that_differ_only_in_case_stay_apart(ids):
    assert declared(GROUP, ids * 3).layout().series.max() == 1


def test_a_whole_number_key_is_carried_along_and_stays_a_number():
    planned = Planned(visits())
    patient, visit = planned.variables["patient"], planned.variables["visit"]
    assert (patient.role, patient.used, visit.role, visit.used) == ("group", False, "time", True)
    assert carried(patient, planned.columns[0]).typed(pa.array(["7", "", "A7", "007"])) == [7, None, "A7", "007"]
    assert planned.layout([{"patient": "N/A"}]).keys[0, 0] == NO_KEY


@pytest.mark.parametrize(("count", "gaps", "used"), [(30, 0, True), (31, 0, False), (31, 1, True)])
def test_a_category_stays_used_if_it_has_few_levels_or_gaps(count, gaps, used):
    planned = declared(GROUP, [f"c{row % count}" for row in range(200)] + [None] * gaps)
    assert planned.variables["key"].used == used


def test_a_notice_tells_what_was_found_in_place_of_the_stale_one():
    groups = np.arange(400).repeat(3)
    [notice] = Planned(as_rows({"home": [f"h{group}" for group in groups]}, levels(groups))).notices
    assert notice.code == "structure_found" and "'home'" in notice.message and "find_structure" in notice.message
    assert not Planned(visits(), patient=GROUP, visit=TIME).notices


def test_inner_labels_that_repeat_are_told_apart_by_the_outer_ones():
    classes = np.arange(40).repeat(5)
    rows = as_rows({"class": classes % 4, "school": classes // 4}, levels(classes // 4))
    layout = Planned(rows, find=False, school=GROUP, **{"class": GROUP}).layout()
    assert (layout.groups(0).max(), layout.groups(1).max()) == (9, 39)


def test_a_nested_label_needs_no_outer_one_in_a_request():
    classes = np.arange(40).repeat(5)
    planned = Planned(as_rows({"c": classes, "s": classes // 4}, levels(classes)), find=False, s=GROUP, c=GROUP)
    assert planned.layout([{"c": 3}]).keys[0, 1] == planned.layout([{"c": 3, "s": 0}]).keys[0, 1] != NO_KEY


@pytest.mark.parametrize(
    ("cells", "steps", "cycles"),
    [
        (["2020-01-01T01:00", "2020-01-01T02:00", "2020-01-02T02:00"], [1, 24], (24, 168, 8765.82)),
        (["2020-01-01", "2020-01-02", "2020-01-09"], [1, 7], (7, 365.2425)),
        (["2020-01", "2020-02", "2021-02"], [1, 12], (12,)),
        (["2020Q3", "2020Q4", "2021Q2"], [1, 2], (4,)),
        (["2020-W52", "2020-W53", "2021-W01"], [1, 1], (52.1775,)),
        (["visit 9", "Visit 10", "visit 12"], [1, 2], ()),
        ([0.5, 1, 3], [0.5, 2], ()),
    ],
)
def test_times_count_their_own_steps(cells, steps, cycles):
    layout = declared(TIME, cells).layout()
    assert np.diff(layout.times).tolist() == steps and layout.cycles == pytest.approx(cycles)


def test_an_ordinal_time_follows_its_order():
    planned = declared(TIME, ["post", "pre", "mid", "pre"], order=["pre", "mid", "post"])
    assert planned.layout().times.tolist() == [2, 0, 1, 0]


def test_a_code_in_a_time_is_a_gap():
    times = declared(TIME, [*range(10, 40), *range(10, 40), -999, -999], type="integer").layout().times
    assert np.isnan(times).tolist() == [False] * 60 + [True] * 2


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"a": TIME, "b": TIME}, "one time, and 'a' and 'b'"),
        ({"z": TIME}, "and no values"),
        ({"word": TIME}, "'up' is no number, no date"),
        ({"a": GROUP, "b": GROUP}, "are not nested"),
        (dict.fromkeys(["a", "b", "word", "x", "y"], GROUP), "the limit is 4"),
    ],
)
def test_impossible_roles_are_refused(roles, message):
    rows = [{"a": row // 8, "b": row % 8, "word": ["up", "down"][row % 2], "x": row % 5} for row in range(64)]
    rows = [row | {"y": 1, "z": None} for row in rows]
    with pytest.raises(InvalidInputError, match=message):
        Planned(rows, **roles)


@pytest.mark.parametrize(
    "change", [{"groups": [9]}, {"groups": [0, 0]}, {"time": -1}, {"relative": [0]}, {"cycles": [0.0]}], ids=str
)
def test_a_structure_that_does_not_fit_its_variables_is_refused(change):
    planned = Planned(visits(), find=False, patient=GROUP, visit=TIME)
    planned.structure.check(variables := list(planned.variables.values()))
    with pytest.raises(ValueError, match=r"its (groups|time)"):
        replace(planned.structure, **change).check(variables)


@pytest.mark.slow
def test_like_keeps_the_structure_unless_told_otherwise():
    earlier = train(visits(), "auto")
    noise = [row | {"x": place * place % 11, "y": place % 13} for place, row in enumerate(visits())]
    later = train(noise, "auto", like=earlier)
    assert later.structure == earlier.structure is not None
    assert [notice.code for notice in later.notices if notice.column == "patient"] == []
    assert train(noise, "auto", {"visit": {"role": "fill"}}, like=earlier).structure.time is None
    assert train(noise, "auto", like=earlier, find_structure=False).structure is None
