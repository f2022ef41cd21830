from datetime import date, timedelta

import pytest

from imputo import artefact
from imputo.errors import InvalidInputError, SetupError, TooLargeError
from imputo.imputer import Imputer
from tests.samples import fill, garden, garden_model, train, warning_codes


@pytest.fixture(scope="module")
def model():
    rows = [
        row
        | {"note": f"n{n}", "blank": None, "farm": 7, "code": ["007", "012"][n % 2]}
        | {"sown": (date(2024, 1, 1) + timedelta(days=n)).strftime("%d/%m/%Y")}
        for n, row in enumerate(garden(100))
    ]
    columns = {
        "size": {"order": ["small", "medium", "large"]},
        "width": {"gap_markers": [-999]},
        "sown": {"tolerance": 7},
    }
    return train(rows, columns=columns)


def test_observed_and_unknown_cells_come_back_as_sent(model):
    sent = {"height": 0.1234567890123456, "code": "007", "size": "huge", "ref": 1234567890123456789, "tags": [{"a": 1}]}
    result = fill(model, [sent], allow_absent_columns=True, draws=1)
    for [row] in (result.rows(), *result.draws()):
        assert {name: row[name] for name in sent} == sent
    assert "size" not in result.certainty()[0] and ("unseen_category", "size") in warning_codes(result)


@pytest.mark.parametrize("gap", [None, float("nan"), "", " ", "NA", -999, "-999"])
def test_every_spelling_of_a_gap_is_filled(model, gap):
    assert 20 < fill(model, [{"width": gap}]).rows()[0]["width"] < 50


def test_what_cannot_be_filled_stays_null_with_a_warning(model):
    result = fill(model, [{"note": None, "blank": None}, {"note": "x", "blank": "now used"}])
    first, second = result.rows()
    assert (first["note"], first["blank"], second["blank"]) == (None, None, "now used")
    assert {("not_filled", "note"), ("not_filled", "blank")} <= warning_codes(result)


def test_a_constant_column_is_filled_with_less_than_full_certainty(model):
    result = fill(model, [{"farm": None}])
    assert result.rows()[0]["farm"] == 7 and 0.98 < result.certainty()[0]["farm"] < 1


def test_dates_are_read_and_filled_as_in_training(model):
    result = fill(model, [{"sown": None}, {"sown": "01/03/2024"}])
    assert result.rows()[0]["sown"] in ("19/02/2024", "20/02/2024")
    assert ("outside_training_range", "sown") not in warning_codes(result)
    assert result.certainty()[0]["sown"] == pytest.approx(0.15, abs=0.07)
    assert model.describe()[-1]["tolerance"] == 7


def test_a_renamed_column_is_refused_with_both_names(model):
    row = garden(1)[0]
    row["weight_kg"] = row.pop("weight")
    with pytest.raises(InvalidInputError, match=r"'weight'.*'weight_kg'"):
        fill(model, [row])
    assert ("absent_column", "weight") in warning_codes(fill(model, [row], allow_absent_columns=True))


@pytest.mark.parametrize("cell", ["tall", [1], True, float("inf"), 10**400, "5%"])
def test_a_bad_cell_is_refused_by_row_and_column(model, cell):
    with pytest.raises(InvalidInputError, match="Row 2, column 'height'"):
        fill(model, [{"height": 1}, {"height": cell}])


def test_strict_turns_a_warning_into_an_error(model):
    with pytest.raises(InvalidInputError, match=r"strict.*size"):
        fill(model, [{"size": "huge"}], strict=True)


def test_no_rows_give_no_rows(model):
    assert list(fill(model, [], draws=2).draws()) == [[], []]


def test_too_large_an_answer_is_refused(model):
    with pytest.raises(TooLargeError, match="row_offset"):
        fill(model, [{}] * 2000, draws=1000)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"heigth": {}}, "no column 'heigth'"),
        ({"height": {"min": 5, "max": 1}}, "between its min and max"),
        ({"size": {"min": 1}}, "takes no min"),
        ({"size": {"type": "number"}}, "Row 1, column 'size'"),
        ({"height": {"type": "integer"}}, "is not whole"),
        ({"size": {"order": ["small"]}}, "which its order lacks"),
    ],
)
def test_a_declaration_that_does_not_fit_is_refused(columns, cause):
    with pytest.raises(InvalidInputError, match=cause):
        train(garden(20), columns=columns)


def test_a_damaged_or_newer_artefact_is_refused(monkeypatch):
    content = garden_model("mean").save()
    for damaged in (content[:-9], content[:-500] + bytes([content[-500] ^ 1]) + content[-499:]):
        with pytest.raises(SetupError, match="damaged"):
            Imputer.load(damaged)
    monkeypatch.setattr(artefact, "FORMAT_VERSION", 0)
    with pytest.raises(SetupError, match="newer Imputo"):
        Imputer.load(content)
