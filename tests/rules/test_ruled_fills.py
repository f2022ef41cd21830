"""Rules hold in every fill and draw, and what does not apply stays empty."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest

from imputo import Imputer, ImputoWarning
from imputo.artefact.errors import ModelFileError
from imputo.errors import InvalidInputError
from imputo.imputer import trial
from imputo.imputer.model import FittedModel
from imputo.rules.simultaneous import Simultaneous
from tests.artefact.crafting import crafted
from tests.rules.shops import COLUMNS, RULES, completed, holed, obeys, orders, records
from tests.samples import fill, fill_file, train, warning_codes

BRIEFLY = {"mcd-ae": {"epochs": 3}, "ua-adv-linear": {"cycles": 1, "imputer_steps": 3}}
ROW = records(orders(1))[0] | {"price": 2.5, "qty": 4, "total": 10, "fee": 3, "due": 13}
ROW |= {"member": "yes", "tip": 0, "years": 3}


def shop(method="mean"):
    return trained(method)


@cache
def trained(method):
    rows, options = records(holed(orders(), 0.1)), BRIEFLY.get(method)
    return FittedModel.load(
        train(rows, method, COLUMNS, options, rules=RULES, find_rules=False, find_structure=False).save()
    )


@pytest.mark.parametrize(
    "method", ["mean", *(pytest.param(name, marks=pytest.mark.slow) for name in ("auto", *BRIEFLY))]
)
def test_all_rules_hold_however_many_cells_are_gaps(method):
    assert obeys(completed(shop(method), holed(orders(150, seed=2), 0.45), draws=3, raw=True)).all()


def test_what_follows_through_a_chain_is_exact_and_sure():
    result = fill(shop(), [ROW | {"price": None, "total": None}], draws=2)
    assert result.rows() == [ROW] == result.draw(1)
    assert result.intervals()[0]["price"] == [2.5, 2.5]
    assert 0.99 < result.certainty()[0]["price"] < result.certainty()[0]["total"] < 1


def test_a_factor_of_zero_says_nothing_of_the_other():
    result = fill(shop(), [ROW | {"qty": 0, "price": None, "total": None, "due": 3}])
    assert result.rows()[0]["total"] == 0 and result.rows()[0]["price"] > 10 and result.certainty()[0]["price"] < 0.5


@cache
def plates():
    random = np.random.default_rng(0)
    width, ratio, cover = np.exp(random.normal([2.7, 0.5, -0.5], [0.5, 0.3, 0.1], (400, 3))).T
    table = pd.DataFrame({"width": width, "ratio": ratio, "cover": cover, "length": ratio * width})
    table = table.assign(area=cover * ratio * width**2).round(6)
    rules = ["length == ratio * width", "ratio == area / cover / width ** 2"]
    return table, Imputer("mean", rules=rules, find_rules=False, progress=False).fit(table)


def test_two_equations_with_quotients_are_solved_together():
    table, imputer = plates()
    filled = imputer.impute(table.assign(width=np.nan, ratio=np.nan)).table
    assert np.isclose(filled.width, table.width, rtol=1e-3).mean() > 0.99


def test_equations_that_differ_only_by_rounding_determine_nothing_more():
    random = np.random.default_rng(0)
    tries = random.integers(300, 660, 300)
    hits, extra = random.binomial(tries, 0.3), random.poisson(40, 300)
    table = pd.DataFrame({"tries": tries, "hits": hits, "extra": extra, "bases": hits + extra})
    table = table.assign(average=hits / tries, power=table.bases / tries).round(3)
    rules = ["bases == hits + extra", "hits == bases * average / power", "power == bases / tries"]
    imputer = Imputer("mean", rules=rules, find_rules=False, progress=False).fit(table)
    holed = table.assign(hits=np.nan, extra=np.nan, bases=np.nan, power=np.nan)
    filled = imputer.impute(holed).table
    assert abs(filled.hits - hits).max() <= 1 and abs(filled.extra - 40).max() < 40
    assert pd.concat(imputer.impute(holed[at : at + 1]).table for at in range(20)).equals(filled[:20])


def test_zeros_are_not_taken_for_the_solution_of_products():
    table, _ = plates()
    rules = ["length == ratio * width", "ratio == length ** 2 * cover / area"]
    imputer = Imputer("mean", rules=rules, find_rules=False, progress=False).fit(table)
    filled = imputer.impute(table.assign(length=np.nan, ratio=np.nan)).table
    assert filled.length.min() > table.length.min() / 2


def test_where_they_are_not_solved_no_fill_runs_off_to_make_them_hold(monkeypatch):
    monkeypatch.setattr(Simultaneous, "settle", lambda *_: None)
    table, imputer = plates()
    with pytest.warns(ImputoWarning, match="rule_broken|more_gaps"):
        filled = imputer.impute(table.assign(width=np.nan, ratio=np.nan, cover=np.nan)).table
    assert (filled.max() < 12 * table.max()).all()


def test_a_duration_carries_over_to_a_later_year():
    result = fill(shop(), [ROW | {"start": "2030-06-01", "end": None}])
    low, high = result.intervals()[0]["end"]
    assert low == "2030-06-01" <= result.rows()[0]["end"] < high < "2030-06-10"


def test_cells_that_break_a_rule_come_back_as_sent_with_a_warning():
    result = fill(shop(), [ROW, ROW | {"total": 11, "due": None}])
    assert result.rows()[1] == ROW | {"total": 11, "due": 14}
    [warning] = result.notices
    assert warning.code == "rule_broken" and "total == price * qty" in warning.message and "row 2" in warning.message


def test_a_value_that_the_column_cannot_have_is_never_sure():
    result = fill(shop(), [ROW | {"fee": None, "due": 4}])
    assert result.rows()[0]["fee"] > 0 == result.certainty()[0]["fee"] and ("rule_broken", None) in warning_codes(
        result
    )


def test_a_rule_that_training_broke_warns_and_is_less_sure():
    table = orders()[["total", "fee", "due"]]
    table.loc[::5, "due"] += 50
    model = train(records(table), rules=["due == total + fee"], find_rules=False)
    result = fill(model, [{"total": 10, "fee": 3}])
    assert "60 of 300" in model.notices[0].message and model.summary()["rules"][0]["holds"] == 0.8
    assert result.intervals()[0]["due"] == [13, 63] and result.certainty()[0]["due"] == pytest.approx(0.8, abs=0.02)


def test_a_cell_that_does_not_apply_comes_back_as_sent_unless_asked_for():
    row = ROW | {"member": "no", "tip": 2, "years": "N/A"}
    result = fill(shop(), [row], draws=1)
    assert result.rows() == [row] == result.draw(0) and result.certainty() == [{}]
    assert fill(shop(), [row], fill_not_applicable=True).rows()[0]["years"] > 0


def test_an_answer_shows_that_its_condition_holds_and_else_the_fill_decides():
    unknown = ROW | {"member": None, "tip": None}
    result = fill(shop(), [unknown, unknown | {"years": None}])
    (answered, unanswered), certainty = result.rows(), result.certainty()
    assert answered == ROW and certainty[0]["member"] > 0.99
    assert unanswered["member"] == "no" and unanswered["years"] is None and "years" not in result.intervals()[1]
    assert certainty[1]["years"] == pytest.approx(certainty[1]["member"]) and certainty[1]["member"] < 0.97


def test_a_file_of_draws_obeys_the_rules():
    content, _ = fill_file(shop(), holed(orders(60, seed=3), 0.4).to_csv(index=False), draws=2, certainty=True)
    assert obeys(pd.read_csv(io.BytesIO(content)).query("`.imp` > 0")).all()


def test_a_row_is_filled_alike_alone_and_among_others():
    rows = records(holed(orders(6, seed=4), 0.5))
    together = fill(shop(), rows, draws=1)
    for number, row in enumerate(rows):
        alone = fill(shop(), [row], draws=1, row_offset=number)
        assert alone.rows() == [together.rows()[number]] and alone.draw(0) == [together.draw(0)[number]]


def test_a_shift_carries_over_to_what_is_computed():
    rows = [ROW | dict.fromkeys(["price", "total", "due"])]
    [plain], [shifted] = (fill(shop(), rows, delta={"price": amount}).rows() for amount in (0, 2))
    assert shifted["price"] == pytest.approx(plain["price"] + 2) and shifted["due"] == pytest.approx(plain["due"] + 8)


def test_a_censored_cell_limits_what_is_computed_from_it():
    rows = pd.DataFrame([ROW | {"fee": "<2", "due": None}])
    assert completed(shop(), rows, draws=10).due.between(10, 12).all()


def test_the_model_lists_its_rules_in_plain_words():
    meanings = {rule["rule"]: rule["meaning"] for rule in shop().summary()["rules"]}
    assert meanings["total == price * qty"] == "total is price times qty."
    assert meanings["start <= end"] == "start is no later than end."
    assert meanings["if member == 'yes' then tip == 0"] == "Where member is 'yes', tip is 0."
    assert meanings["years applies_if member == 'yes'"].startswith("years applies only where member is 'yes'")


def test_like_keeps_the_declared_rules_that_the_table_allows():
    rows = records(orders(60)[["price", "qty", "total", "member", "years"]])
    model = train(rows, like=shop(), find_rules=False)
    assert [rule["rule"] for rule in model.summary()["rules"]] == [RULES[0], "years applies_if member == 'yes'"]
    assert [notice.code for notice in model.notices].count("rule_not_used") == 4


def test_a_rule_that_does_not_fit_its_columns_fails_the_training():
    with pytest.raises(InvalidInputError, match=r"rules\.0: at character 9 .* compared with a text"):
        train(records(orders(30)), rules=["price > 'cheap'"])


@pytest.mark.parametrize(
    "changes",
    [
        {"formula.text": lambda _: "__import__('os')"},
        {"formula.text": lambda _: "absent > 0"},
        {"duration.end": lambda _: 99},
        {"rulebook.extras": lambda _: []},
        {"track-record.obeyed": lambda _: 10**9},
    ],
)
def test_a_file_with_impossible_rules_is_refused(changes):
    with pytest.raises(ModelFileError):
        FittedModel.load(crafted(shop().save(), changes))


@pytest.mark.slow
def test_a_model_with_rules_passes_the_trial_of_an_upload():
    trial.try_out(shop("auto"))
    assert shop("auto").describe()[2]["accuracy"]["right"] > 0.8


@pytest.mark.slow
def test_certainty_and_intervals_are_honest():
    truth = orders(1500, seed=5)
    table = holed(truth, 0.3)
    result, covered = fill(shop("auto"), records(table)), []
    for column in result.columns:
        if column.name in ("price", "total", "fee", "due", "tip"):
            true, (low, high) = truth[column.name].to_numpy()[column.rows], column.intervals.T
            right, is_open = abs(column.fill - true) <= column.read.variable.tolerance, high > low
            assert -0.05 < right.mean() - column.certainty.mean() < 0.1
            covered += ((low <= true) & (true <= high))[is_open].tolist()
    assert 0.85 < np.mean(covered) < 0.95


@pytest.mark.slow
def test_a_found_skip_is_kept_with_a_warning_but_never_by_transform():
    table = holed(orders(400)[["price", "member", "years"]], 0.1)
    with pytest.warns(UserWarning, match="applies_if"):
        imputer = Imputer("mean").fit(table)
    with pytest.warns(UserWarning) as warned:
        filled = imputer.impute(table, draws=3)
    assert any("only where member != 'no'" in str(warning.message) for warning in warned)
    for own in (filled.table, *filled.draws):
        assert (own.years.isna() == (own.member == "no")).all()
    assert imputer.transform(table).years.notna().all()
    for settings in ({"find_rules": False}, {"columns": {"years": {"applies_if": "True"}}}):
        assert Imputer("mean", **settings).fit(table).impute(table).table.years.notna().all()


@cache
def catalogue():
    """Each of 500 products has a price and a kind, and is liked in its own measure."""
    random = np.random.default_rng(0)
    product, prices = random.integers(500, size=2500), random.lognormal(3, 1, 500).round(2)
    table = pd.DataFrame({"sku": [f"P-{number}" for number in product], "price": prices[product]})
    stars = (random.normal(0, 1, 500)[product] + random.normal(0, 0.4, 2500)).round(2)
    truth = table.assign(kind=np.array(["toys", "food", "tools"])[product % 3], stars=stars)
    table = holed(truth, 0.15)
    model = train(records(table), "auto", {"sku": {"type": "category"}}, find_structure=False)
    return truth, table, FittedModel.load(model.save())


@pytest.mark.slow
def test_a_key_with_many_levels_informs_other_columns_and_is_filled():
    truth, table, model = catalogue()
    result = fill(model, records(table), draws=2)
    filled, gaps, known = pd.DataFrame(result.rows()), table.isna(), table.sku.notna()
    assert (filled.price == truth.price)[gaps.price & known].mean() > 0.95
    assert (filled.stars - truth.stars)[gaps.stars & known].std() < 0.65
    assert all(pd.DataFrame(rows).sku.isin(table.sku.dropna()).all() for rows in (result.rows(), *result.draws()))
    certainty = np.array([row["sku"] for row in result.certainty() if "sku" in row])
    assert abs((filled.sku == truth.sku)[gaps.sku].mean() - certainty.mean()) < 0.08 and certainty.mean() > 0.6
    assert max(len(row.get("sku", ())) for row in result.probabilities()) == 10
    trial.try_out(model)


@pytest.mark.slow
def test_an_unseen_key_is_kept_and_looks_nothing_up():
    result = fill(catalogue()[2], [{"sku": "new", "price": None, "kind": "toys", "stars": 0}])
    assert result.rows()[0]["sku"] == "new" and result.certainty()[0]["price"] < 0.6
    assert ("unseen_category", "sku") in warning_codes(result)


@pytest.mark.slow
def test_what_is_constant_in_a_group_comes_before_a_rule():
    random, person = np.random.default_rng(0), np.arange(60).repeat(5)
    table = pd.DataFrame({"person": person, "sex": np.where(person % 2, "f", "m"), "pay": random.normal(size=300)})
    table["drafted"] = np.where((table.sex == "m") & (random.random(300) < 0.6), "yes", "no")
    model = train(records(table), "auto", {"person": {"role": "group"}}, rules=["if drafted then sex == 'm'"])
    result = fill(model, [{"person": 1, "sex": None, "pay": 0, "drafted": "yes"}], draws=1)
    assert result.rows()[0]["sex"] == result.draw(0)[0]["sex"] == "f" and ("rule_broken", None) in warning_codes(result)
