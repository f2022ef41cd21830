import numpy as np
import pytest

from imputo.structure.finding import survey
from tests.structure.tables import as_rows, found, levels, visits, walks


def days(steps):
    return (np.datetime64("2021-01-01") + steps).astype(str)


def labels(prefix, numbers):
    return [f"{prefix}{number:03}" for number in numbers]


@pytest.mark.parametrize("seed", range(3))
def test_a_panel_is_found_without_any_hint_from_its_names(seed):
    series, steps, measures = walks(40, 8, seed)
    ids = np.random.default_rng(seed).choice(9000, 40, replace=False)[series]
    assert found(as_rows({"a": steps + 1990, "b": ids}, measures, seed)) == (["b"], "a")


@pytest.mark.parametrize("count", [60, 400], ids=["a category", "too many for a category"])
def test_groups_are_found_without_a_time(count):
    groups = np.arange(count).repeat(5)
    keys = {"where": labels("T", groups), "pupil": np.arange(len(groups)) + 7}
    assert found(as_rows(keys, levels(groups))) == (["where"], None)


@pytest.mark.parametrize("step", [1, 37])
def test_plain_integers_are_groups_beside_a_running_number_that_follows_them(step):
    groups = np.arange(80).repeat(8)
    assert found(as_rows({"a": step * groups, "b": np.arange(640)}, levels(groups))) == (["a"], None)


def test_a_time_is_found_without_groups():
    _, steps, measures = walks(1, 300)
    assert found(as_rows({"sold": days(steps)}, measures)) == ([], "sold")
    assert found(as_rows({"k": 5 * steps}, measures)) == ([], "k")


def test_a_weekly_rhythm_alone_makes_a_date_the_time():
    steps = np.arange(200)
    sales = np.array([3, 0, 2, -1, 3, -2, 0])[steps % 7] + np.random.default_rng(0).normal(size=200)
    assert found(as_rows({"on": days(steps)}, {"sales": sales})) == ([], "on")


def test_a_few_stations_with_one_axis_of_time_are_groups():
    series, steps, measures = walks(3, 100)
    keys = {"place": np.array(["north", "south", "west"])[series], "on": days(steps)}
    assert found(as_rows(keys, measures)) == (["place"], "on")


def test_irregular_and_tied_times_and_gaps_in_both_keys_are_allowed():
    series, _, measures = walks(60, 10)
    times = np.random.default_rng(0).poisson(2.2, (60, 10)).cumsum(1).ravel() + 9 * series
    assert found(as_rows({}, {"patient": labels("p", series), "day": times} | measures, gaps=0.1)) == (
        ["patient"],
        "day",
    )


def test_labelled_quarters_are_a_time():
    series, steps, measures = walks(12, 16)
    keys = {"firm": labels("f", series), "when": [f"{2018 + step // 4}Q{step % 4 + 1}" for step in steps]}
    assert found(as_rows(keys, measures)) == (["firm"], "when")


@pytest.mark.parametrize("are_renumbered", [False, True])
def test_nested_groups_are_found_outermost_first(are_renumbered):
    classes = np.arange(160).repeat(6)
    inner, outer = levels(classes), levels(classes // 4, seed=1)
    keys = {"class": classes % 4 if are_renumbered else classes, "school": classes // 4}
    assert found(as_rows(keys, {name: inner[name] + outer[name] for name in inner})) == (["school", "class"], None)


def test_two_columns_together_make_the_unit():
    series, steps, measures = walks(12, 30)
    keys = {"shop": np.array(list("abc"))[series // 4], "ware": np.array(list("klmn"))[series % 4], "on": days(steps)}
    groups, time = found(as_rows(keys, measures))
    assert (sorted(groups), time) == (["shop", "ware"], "on")


def test_the_shared_year_is_the_time_and_not_the_age_that_runs_beside_it():
    series, steps, measures = walks(50, 7)
    assert (
        found(as_rows({"person": series, "age": 20 + series % 30 + steps, "year": 2001 + steps}, measures))[1] == "year"
    )


def test_a_sample_of_a_long_table_still_shows_its_small_groups(monkeypatch):
    monkeypatch.setattr(survey, "MOST_SURVEYED_ROWS", 1000)
    series, steps, _ = walks(1000, 6)
    assert found(as_rows({"patient": series, "visit": steps}, levels(series))) == (["patient"], "visit")


def test_categories_and_measurements_with_smooth_effects_are_no_structure():
    random = np.random.default_rng(0)
    age, carat, species = random.integers(18, 80, 1500), random.random(1500), random.integers(4, size=1500)
    noise = random.normal(0, 0.2, (2, 1500))
    measures = {"x": np.sin(age / 8) + species + noise[0], "y": np.cos(6 * carat) + noise[1]}
    keys = {"age": age, "level": age, "carat": carat, "species": np.array(list("abcd"))[species]}
    for name in keys:
        assert found(as_rows({name: keys[name]}, measures)) is None


def test_a_key_that_only_determines_other_columns_is_no_group():
    random = np.random.default_rng(0)
    product, count = random.integers(50, size=600), random.integers(1, 9, 600)
    price = random.uniform(5, 50, 50).round(2)[product]
    assert found(as_rows({"product_id": product}, {"price": price, "count": count, "total": price * count})) is None


def test_a_column_that_is_looked_up_by_another_is_no_group():
    random = np.random.default_rng(0)
    postcodes = random.choice(90_000, 300)[random.integers(300, size=900)] + 10_000
    keys = {"postcode": postcodes, "state": labels("S", postcodes // 2000)}
    assert found(as_rows(keys, {"x": random.normal(size=900)})) is None


def test_names_alone_make_no_structure():
    series, steps, _ = walks(40, 8)
    x, y = np.random.default_rng(0).normal(size=(2, 320))
    assert found(as_rows({"patient_id": series, "date": days(steps)}, {"x": x, "y": x + y})) is None


def test_what_is_declared_wins_and_the_rest_is_still_found():
    assert found(visits(), patient={"role": "group"}) == (["patient"], "visit")
    assert found(visits(), visit={"role": "time"}) == (["patient"], "visit")
    assert found(visits(), visit={"role": "fill"}) == (["patient"], None)
    assert found(visits(), patient={"role": "ignore"}) is None
    assert found(visits(), find=False) is None
    assert found(visits(), find=False, visit={"role": "time"}) == ([], "visit")
