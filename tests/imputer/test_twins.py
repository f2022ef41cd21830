"""The compiled twins give the array code's answers."""

import os
from functools import cache

import numpy as np
import pytest

from imputo.imputer.core import FillRequest
from imputo.imputer.model import FittedModel
from imputo.imputer.request import read_columns
from imputo.io.json.reader import table_from_rows
from imputo.methods.auto.trees import grow, trees_available
from imputo.numerics import twins
from imputo.numerics.backend import CPU
from imputo.numerics.forest import Forest, arrays_from_lightgbm
from imputo.numerics.matrix import Matrix
from imputo.numerics.mixture import EStep
from tests.calibration.test_supports import clinic, clinic_model
from tests.samples import garden, garden_model, train, with_gaps

pytestmark = pytest.mark.skipif(not twins.IS_COMPILED and not os.getenv("CI"), reason="needs a C compiler")


def orchard(count, seed):
    """With more varieties than features, a number that is mostly zero, and a column too sparse for a kernel."""
    random, rows = np.random.default_rng(seed), garden(count, seed)
    for position, row in enumerate(rows):
        variety = int(row["height"] * 0.8 + random.integers(3))
        row |= {"variety": f"v{variety}", "frost": max(0.0, float(random.normal(variety % 2 - 1)))}
        row["prize"] = position * 1.5 if position < 4 else None
    return rows


@cache
def orchard_model():
    return train(with_gaps(orchard(300, 0), 0.1), "auto", {"variety": {"type": "category"}}, {"effort": "balanced"})


def assert_same_fills(model, rows, request):
    values = np.array([column.values for column in read_columns(model, table_from_rows(rows))]).T
    wanted, found = np.isnan(values) & (np.random.default_rng(0).random(values.shape) < 0.8), []
    for is_compiled in (True, False):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(twins, "IS_COMPILED", is_compiled)
            core = FittedModel.load(model.save()).core
            found.append(core.fill(Matrix(values, model.schema), wanted, request))
            assert all(
                bool(twins.twin_of(part)) == is_compiled for part in (core.calibration, core.ensemble.members[0])
            )
    by_twins, by_arrays = found
    assert by_twins.keys() == by_arrays.keys() == set(range(values.shape[1]))
    for column, filled in by_twins.items():
        for part, expected in zip(filled, by_arrays[column], strict=True):
            np.testing.assert_allclose(part, expected, rtol=1e-7, atol=1e-9)


REQUESTS = [FillRequest(0.9), FillRequest(0.999, median=True), FillRequest(None)]
OUTSIDE = [{"height": height} for height in (-1, 51, 90, 1e4, 1e90)]


@pytest.mark.parametrize("asked", REQUESTS)
def test_every_member_and_kind_of_column(asked):
    rows = [*with_gaps(orchard(60, 1), 0.2), *with_gaps(orchard(60, 2), 0.7), *OUTSIDE, {}]
    assert_same_fills(orchard_model(), rows, asked)


@pytest.mark.parametrize("asked", REQUESTS)
def test_levels_decimals_and_bounds(asked):
    rows = [*with_gaps(clinic(60, 1), 0.4), *({"health": health} for health in (-9, -3.5, -2, 3.5)), {"cost": 1e9}]
    assert_same_fills(clinic_model("mcd-ae"), rows, asked)


def test_many_quantiles_of_some_columns():
    model = orchard_model()
    marked = np.arange(len(model.schema.variables)) % 2 == 0
    asked = FillRequest(quantiles=tuple(np.linspace(0.001, 0.999, 40)), quantile_columns=marked)
    assert_same_fills(model, [*with_gaps(orchard(60, 1), 0.4), *OUTSIDE], asked)


def test_declared_bounds_that_training_values_passed():
    declared = {"health": {"min": -1, "max": 0.5}, "dose": {"max": 60}, "percent": {"min": 80.25}}
    assert_same_fills(train(clinic(200, 0), "mean", declared), with_gaps(clinic(60, 1), 0.4), REQUESTS[0])


@pytest.mark.parametrize("method", ["mean", "mcd-vae"])
def test_a_method_in_torch(method):
    assert_same_fills(garden_model(method), [*with_gaps(garden(20, 1), 0.5), *OUTSIDE], REQUESTS[0])


def test_a_round_of_em_gathers_the_same_statistics():
    model = orchard_model()
    mixtures, rows = model.core.ensemble.members[0], table_from_rows(with_gaps(orchard(150, 3), 0.3))
    encoded = mixtures.encoding.encode(np.array([column.values for column in read_columns(model, rows)]).T)
    totals = []
    for step in (twins.twin_of(mixtures.mixture), EStep(mixtures.mixture, CPU, np.float64)):
        totals.append([sum(parts) for parts in zip(*map(step.statistics, step.batches(encoded)), strict=True)])
    for by_twin, by_arrays in zip(*totals, strict=True):
        np.testing.assert_allclose(by_twin, by_arrays, rtol=1e-3, atol=1e-3 * np.abs(by_arrays).max())


@pytest.mark.skipif(not trees_available(), reason="needs LightGBM")
@pytest.mark.parametrize("levels", [0, 2, 5])
@pytest.mark.parametrize("has_signal", [True, False])
@pytest.mark.parametrize("is_compiled", [True, False])
def test_trees_are_walked_as_lightgbm_walks_them(levels, has_signal, is_compiled, monkeypatch):
    import lightgbm

    monkeypatch.setattr(twins, "IS_COMPILED", is_compiled)
    random = np.random.default_rng(levels)
    inputs = np.column_stack([random.integers(70, size=2000), random.normal(size=(2000, 2))]).astype(np.float32)
    target = (inputs[:, 0] * 7 % 11 + 3 * inputs[:, 1] + 2 * (inputs[:, 2] > 0.3)).astype(float)
    inputs[:, :2][random.random((2000, 2)) < 0.1] = np.nan
    target = target.round() % levels if levels else target
    text = grow(inputs if has_signal else np.zeros_like(inputs), [True, False, False], target, levels, 0.3, seed=0)
    assert ("cat_threshold" in text.partition("parameters:")[0]) == has_signal
    # Among them are gaps where training had none, and codes that it never saw.
    rows = np.concatenate([inputs[:200], [[np.nan] * 3, [299, 0, np.nan], [70, 0, 0], [-1, 0, 0]]], dtype=np.float32)
    expected = lightgbm.Booster(model_str=text).predict(rows, raw_score=True).reshape(len(rows), -1)
    np.testing.assert_allclose(Forest(**arrays_from_lightgbm(text)).predict(rows), expected, atol=1e-12)


@pytest.mark.parametrize(
    "change",
    [
        {"children": [[0, -1]]},
        {"children": [[-1, -3]]},
        {"roots": [1]},
        {"inputs": [5]},
        {"sets": [0]},
        {"thresholds": []},
        {"outputs": 0},
    ],
)
def test_compiled_code_refuses_a_forest_that_would_lead_it_astray(change):
    sound = {"outputs": 1, "roots": [0], "children": [[-1, -2]], "inputs": [0], "thresholds": [0.5], "sets": [-1]}
    sound |= {"gaps_go_left": [True], "set_bits": np.zeros((0, 0)), "leaves": [1.0, 2.0]}
    rows = np.array([[0], [1]], np.float32)
    assert Forest(**sound).predict(rows).tolist() == [[1], [2]]
    with pytest.raises(ValueError, match=r"forest|shape"):
        Forest(**sound | change).predict(rows)
