import numpy as np
import pytest

from imputo.errors import InvalidInputError, TooLargeError
from imputo.imputer import sampling
from tests.samples import fill, garden, train, warning_codes, with_gaps


def described(model):
    return {column["name"]: column for column in model.describe()}


def test_every_column_left_out_has_a_warning_with_the_reason():
    extra = [{"id": n, "note": f"n{n}", "blank": None, "farm": 7, "cost": "?!" if n == 3 else n / 3} for n in range(60)]
    model = train(
        [row | more for row, more in zip(garden(60), extra, strict=True)], columns={"width": {"role": "ignore"}}
    )
    reasons = {name: column["reason"] for name, column in described(model).items() if not column["used"]}
    assert reasons.keys() == {"id", "note", "blank", "farm", "cost", "width"}
    assert {notice.column: notice.message for notice in model.notices} == reasons


def test_a_predictor_informs_the_fills_and_keeps_its_gaps():
    model = train(
        [{"height": r["height"], "width": r["width"]} for r in garden()], "auto", {"height": {"role": "predictor"}}
    )
    result = fill(model, [{"height": 45, "width": None}, {"height": None, "width": 3}], draws=1)
    assert result.rows()[0]["width"] == pytest.approx(70, abs=4)
    assert result.rows()[1]["height"] is result.draw(0)[1]["height"] is None and result.certainty()[1] == {}
    assert warning_codes(result) == {("not_filled", "height")}
    with pytest.raises(InvalidInputError, match=r"'height'.*'tall'"):
        fill(model, [{"tall": 45, "width": None}])


def nightly(areas, days, **more):
    return [{"area": areas[n % len(areas)], "day": days[n % len(days)], "bmi": 20 + n % 9} | more for n in range(40)]


@pytest.fixture(scope="module")
def monday():
    rows = nightly(["01234", "20095"], ["13/01/2024", "02/02/2024"], old=1.5)
    return train(rows, columns={"bmi": {"type": "number", "max": 80, "tolerance": 2, "gap_markers": [-9]}})


def test_like_keeps_the_settings_and_reports_the_differences(monday):
    rows = nightly(["20095", "80331"], ["01/02/2024", "03/02/2024"], new="x")
    rows[0]["bmi"] = -9
    assert [column["type"] for column in train(rows).describe()[:3]] == ["integer", "text", "integer"]
    tuesday = train(rows, like=monday)
    wednesday = train(rows, like=tuesday, columns={"bmi": {"max": 70}})
    for model, most in ((tuesday, 80), (wednesday, 70)):
        area, day, bmi, _ = model.describe()
        assert (area["type"], day["day_first"], bmi["type"]) == ("category", True, "number")
        assert (bmi["min"], bmi["max"], bmi["tolerance"]) == (0, most, 2)
    assert warning_codes(tuesday) - {("not_used", "new")} == {
        ("column_removed", "old"),
        ("column_added", "new"),
        ("type_kept", "area"),
        ("categories_changed", "area"),
    }


def test_like_retypes_a_column_only_when_told(monday):
    rows = nightly(["20095", "80331"], ["01/02/2024", "03/02/2024"])
    rows[4]["bmi"] = "heavy"
    with pytest.raises(InvalidInputError, match=r"Row 5, column 'bmi'.*like"):
        train(rows, like=monday)
    assert ("type_changed", "bmi") in warning_codes(train(rows, like=monday, columns={"bmi": {"type": "category"}}))


def test_a_sample_is_stated_seeded_and_misses_no_category_extreme_or_sparse_column(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_TRAINING_ROWS", 400)
    rows = [{"n": n % 97, "kind": "ab"[n % 2], "sparse": n / 2 if n % 1000 == 7 else None} for n in range(20_000)]
    rows[12_345] |= {"n": -150.5, "kind": "rare"}
    model = train(rows, seed=1)
    [notice] = (notice for notice in model.notices if notice.code == "sampled")
    assert "of 20,000 rows: 400 drawn at random with seed 1" in notice.message
    n, kind, sparse = model.describe()
    assert (n["type"], "min" in n, kind["categories"][-1], sparse["used"]) == ("number", False, "rare", True)
    result = fill(model, [{"n": -150, "kind": "rare", "sparse": None}])
    assert not result.notices and result.rows()[0]["sparse"] == pytest.approx(4753.5)
    assert train(rows, seed=1).save() == model.save() != train(rows, seed=2).save()


RANDOM = np.random.default_rng(0)
ODD_TABLES = {
    "one column": [{"a": value} for value in RANDOM.normal(size=30).tolist()],
    "one category column": [{"a": "xyz"[n % 3]} for n in range(30)],
    "three rows": [{"a": n * n, "b": "xxy"[n]} for n in range(3)],
    "more columns than rows": [
        {f"c{n}": value for n, value in enumerate(row)} for row in RANDOM.normal(size=(6, 25)).tolist()
    ],
    "collinear": [{"a": n / 7, "twice": 2 * n / 7, "same": n / 7, "fixed": 3} for n in range(60)],
    "mostly zero": [{"a": 0 if n % 40 else n + 0.5, "b": n % 9} for n in range(120)],
    "a very rare category": [{"a": "rare" if n == 7 else "usual", "b": n % 9} for n in range(120)],
    "rows of gaps": [{"a": n / 3, "b": n % 4} if n % 3 else {} for n in range(60)],
}


@pytest.mark.parametrize("kind", ODD_TABLES)
def test_an_odd_table_gives_sound_fills(kind):
    rows = ODD_TABLES[kind]
    result = fill(train(rows, "auto"), [{}, *with_gaps([row for row in rows if row], 0.3)], draws=2)
    for name in rows[1]:
        seen = [row[name] for row in rows if row]
        for cell in (row[name] for table in (result.rows(), *result.draws()) for row in table):
            if isinstance(seen[0], str):
                assert cell in seen
            else:
                assert min(seen) - 10 * np.ptp(seen) <= cell <= max(seen) + 10 * np.ptp(seen)
    assert all(0 <= chance <= 1 for row in result.certainty() for chance in row.values())


def test_what_cannot_be_learned_from_is_refused_in_words():
    with pytest.raises(InvalidInputError, match=r"No column can be learned from.*single value"):
        train([{"a": 1}] * 9)
    with pytest.raises(InvalidInputError, match="2,000 different values, and the type 'ordinal' can have 300"):
        train([{"a": n} for n in range(2000)], columns={"a": {"type": "ordinal"}})
    with pytest.raises(TooLargeError, match=r"500 columns.*'ignore'"):
        train([dict.fromkeys(map(str, range(501)), n / 2) for n in range(3)])
