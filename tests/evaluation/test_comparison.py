import json

import numpy as np
import pytest
from pydantic import ValidationError
from sklearn.linear_model import Ridge

from imputo.errors import InvalidInputError
from imputo.evaluation import EvaluateOptions, evaluate
from imputo.evaluation.prediction import out_of_fold
from imputo.io.json.reader import table_from_rows
from imputo.schema.options import ColumnOptions
from tests.samples import QUICK_OPTIONS, garden, garden_model, train, with_gaps

LINEAR = {"method": "ua-adv-linear", "options": QUICK_OPTIONS["ua-adv-linear"]}


def compare(rows, /, model=None, report=lambda _: None, columns=None, fitting=None, **options):
    options = EvaluateOptions(**{"methods": [], "repeats": 1} | options)
    declared = {name: ColumnOptions(**given) for name, given in (columns or {}).items()}
    found = evaluate(table_from_rows(rows), options, columns=declared, model=model, report=report, **fitting or {})
    assert json.dumps(found, allow_nan=False)
    return found


def columns_of(entry):
    return {column["name"]: column for column in entry["columns"]}


def test_a_method_that_learns_ranks_above_the_mean_on_the_same_cells():
    progress = []
    rows = [row | {"note": f"plant {index}"} for index, row in enumerate(with_gaps(garden(), 0.1))]
    found = compare(rows, report=progress.append, methods=[LINEAR], repeats=3, target="size")
    best, mean = found["ranking"]
    assert (best["method"], mean["method"], found["unscored_columns"]) == ("ua-adv-linear", "mean", ["note"])
    assert best["relative_error"] < 0.7 and mean["relative_error"] == 1
    assert (best["clearly_behind"], mean["clearly_behind"]) == (False, True)
    assert [column["cells"] for column in best["columns"]] == [column["cells"] for column in mean["columns"]]
    assert best["overall"]["distance"] < mean["overall"]["distance"] / 2
    # A count's intervals cover more than their level, since they end on whole numbers.
    coverage = np.mean([columns_of(best)[name]["coverage"] for name in ("height", "width", "weight")])
    assert coverage == pytest.approx(0.9, abs=0.05) and best["overall"]["calibration_error"] < 0.08
    assert best["downstream"]["original"] == pytest.approx(mean["downstream"]["original"])
    assert best["downstream"]["imputed"] > 0.6 and best["downstream"]["metric"] == "accuracy"
    assert progress == sorted(progress) and progress[-1] == 1


def test_the_means_scores_are_those_that_theory_gives():
    random = np.random.default_rng(0)
    days = np.datetime64("2020-01-01") + random.normal(0, 50, 3000).astype(int)
    rows = [
        {"x": x, "at": f"{day}T12:30:00", "kind": "a" if chance < 0.7 else "b"}
        for x, day, chance in zip(random.normal(0, 10, 3000).tolist(), days, random.random(3000), strict=True)
    ]
    [mean] = compare(rows, rate=0.5)["ranking"]
    x, at, kind = mean["columns"]
    assert (x["rmse"], x["mae"], x["distance"], at["rmse"]) == pytest.approx((10, 7.98, 0.798, 50), rel=0.06)
    assert (x["cells"], x["category_error"], kind["rmse"]) == (1500, None, None)
    assert kind["category_error"] == pytest.approx(kind["distance"]) == pytest.approx(0.3, abs=0.03)
    assert mean["overall"]["rmse"] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("existing", [False, True])
def test_the_target_never_informs_a_fill(existing):
    def twins(seed):
        cells = np.random.default_rng(seed).normal(size=(300, 2)).tolist()
        return [{"x": x, "noise": noise, "twin": 2 * x} for x, noise in cells]

    model = train(twins(1), "ua-adv-linear") if existing else None
    found = compare(twins(0), model, methods=[] if existing else [LINEAR], target="twin", rate=0.4)
    for entry in found["ranking"]:
        assert columns_of(entry)["x"]["error"] > 0.8 and "twin" not in columns_of(entry)
        assert entry["downstream"]["metric"] == "r2" and entry["downstream"]["delta"] == pytest.approx(0.4, abs=0.12)


def test_an_existing_model_is_scored_on_new_rows_and_is_wrong_on_categories_that_it_never_saw():
    rows = [row | {"size": "giant" if row["height"] > 25 else row["size"]} for row in garden(600, seed=9)]
    rows = [{name.replace("width", "Width"): cell for name, cell in row.items()} for row in rows]
    model, _ = compare(rows, garden_model("ua-adv-linear"), rows=400)["ranking"]
    assert model["is_model"] and model["train_seconds"] is None
    assert columns_of(model)["Width"]["error"] < 0.4 and columns_of(model)["size"]["category_error"] > 0.4
    assert columns_of(model)["size"]["cells"] == 80


def orders(count):
    """The total follows from two other columns, and only large orders have a courier's fee."""
    random = np.random.default_rng(0)
    net, tax, fee = random.uniform(1, 100, (3, count)).round(2).tolist()
    return [
        {"net": net[row], "tax": tax[row], "total": round(net[row] + tax[row], 2)}
        | ({"size": "large", "fee": fee[row]} if row % 5 < 3 else {"size": "small", "fee": None})
        for row in random.permutation(count)
    ]


@pytest.mark.slow
def test_the_mean_gets_no_help_from_rules_and_cells_that_do_not_apply_are_no_pattern():
    found = compare(orders(300), fitting={"rules": ["total == net + tax"]})
    assert found["mechanism"] == "mcar" and columns_of(found["ranking"][0])["total"]["error"] > 0.8
    assert compare(orders(300), fitting={"find_rules": False})["mechanism"] == "patterns"


def test_rules_that_name_the_target_are_left_out():
    rules, columns = ["total == net + tax", "fee >= 0"], {"fee": {"applies_if": "total > 0"}}
    assert compare(orders(100), columns=columns, fitting={"rules": rules}, target="total")["ranking"][0]["downstream"]
    with pytest.raises(InvalidInputError, match=r"rules\.2"):
        compare(orders(100), fitting={"rules": [*rules, "nett > 0"]}, target="total")


def test_a_hidden_cell_that_comes_back_empty_is_wrong():
    model = train(orders(300), columns={"fee": {"applies_if": "size == 'large'"}})
    rows = [row | {"size": "small", "fee": 50.0 + row["net"], "net": row["net"] + 1000} for row in orders(200)]
    entries = compare(rows, model, mechanism="mcar", rate=0.05)["ranking"]
    fee = next(columns_of(entry)["fee"] for entry in entries if entry["is_model"])
    assert [entry["overall"]["unfilled"] for entry in entries if entry["is_baseline"]] == [0]
    assert fee["unfilled"] >= 8 and fee["right"] <= 1 - fee["unfilled"] / fee["cells"] and fee["error"] > 0.5


def test_self_masking_shows_what_random_masks_hide():
    rows = [{"x": x} for x in np.random.default_rng(0).normal(size=1000).tolist()]
    random, selfish = (compare(rows, mechanism=name, rate=0.5)["ranking"][0]["overall"] for name in ("mcar", "mnar"))
    assert random["coverage"] > 0.85 > 0.75 > selfish["coverage"] and selfish["rmse"] > 1.2 * random["rmse"]


def test_a_method_that_refuses_the_table_leaves_the_others_running():
    rows = [{f"c{column}": f"k{(row + column) % 100}" for column in range(30)} for row in range(300)]
    found = compare(rows, methods=["ua-adv-mlp"], mechanism="columns")
    assert [entry["method"] for entry in found["ranking"]] == ["mean"] and "'auto'" in found["refused"][0]["error"]


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (garden(8), {}, "at least 10 known cells"),
        (garden(30), {"target": "hieght"}, "no column 'hieght'"),
        ([row | {"same": 1} for row in garden(30)], {"target": "same"}, "not all the same"),
        ([{"x": x / 3} for x in range(30)], {"mechanism": "mar"}, "needs 2 or more"),
        ([{"x": x / 3} for x in range(30)], {"target": "x"}, "No column"),
    ],
)
def test_what_cannot_be_evaluated_is_refused_with_its_cause(rows, options, cause):
    with pytest.raises(InvalidInputError, match=cause):
        compare(rows, **options)


@pytest.mark.parametrize(
    ("methods", "cause"), [(["knn"], "choose each method"), ([{"method": "ae", "options": {"epoch": 1}}], "'epoch'")]
)
def test_methods_are_checked_before_any_work(methods, cause):
    with pytest.raises(ValidationError, match=cause):
        EvaluateOptions(methods=methods)


def test_out_of_fold_predictions_are_scikit_learns_ridge():
    random = np.random.default_rng(0)
    inputs, targets = random.normal(size=(50, 4)), random.normal(3, 1, size=(50, 2))
    held = np.random.default_rng(7).permutation(50) % 5 == 0
    expected = Ridge().fit(inputs[~held], targets[~held]).predict(inputs[held])
    assert out_of_fold(inputs, targets, seed=7)[held] == pytest.approx(expected)
