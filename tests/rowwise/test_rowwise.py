"""The compiled code for single rows gives the array code's answers."""

import os
from functools import cache

import numpy as np
import pytest
import torch

from imputo import rowwise
from imputo.imputer import Imputer
from imputo.methods.auto.trees import TreeColumn, trees_available
from imputo.numerics.matrix import Run
from imputo.tables.json_rows import table_from_rows
from imputo.uncertainty.calibrated import FillRequest
from tests.samples import fill, garden, garden_model, nearly, train, with_gaps

pytestmark = pytest.mark.skipif(not rowwise.IS_COMPILED and not os.getenv("CI"), reason="needs a C compiler")


def orchard(count, seed):
    """With more varieties than slots, a number that is mostly zero, and a column too sparse for a kernel."""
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
    values = np.array([column.values for column in model.read(table_from_rows(rows))]).T
    wanted = np.isnan(values) & (np.random.default_rng(0).random(values.shape) < 0.8)
    by_row, together = (way.fill(values, wanted, request) for way in (model.by_row, model.model))
    assert by_row.keys() == together.keys() == set(range(values.shape[1]))
    for column, filled in by_row.items():
        for part in ("fill", "certainty", "spread"):
            np.testing.assert_allclose(getattr(filled, part), getattr(together[column], part), rtol=1e-7, atol=1e-9)


REQUESTS = [FillRequest(0.9), FillRequest(0.999, median=True), FillRequest(None)]
OUTSIDE = [{"height": height} for height in (-1, 51, 90, 1e4, 1e90)]


@pytest.mark.parametrize("asked", REQUESTS)
def test_every_member_and_kind_of_column(asked):
    rows = [*with_gaps(orchard(60, 1), 0.2), *with_gaps(orchard(60, 2), 0.7), *OUTSIDE, {}]
    assert_same_fills(orchard_model(), rows, asked)


@pytest.mark.parametrize("method", ["mean", "mcd-vae"])
def test_a_method_in_torch(method):
    assert_same_fills(garden_model(method), [*with_gaps(garden(20, 1), 0.5), *OUTSIDE], REQUESTS[0])


@pytest.mark.skipif(not trees_available(), reason="needs LightGBM")
@pytest.mark.parametrize("levels", [0, 2, 5, 35])
@pytest.mark.parametrize("has_signal", [True, False])
def test_trees_are_read_as_lightgbm_reads_them(levels, has_signal):
    from imputo.rowwise.trees import RowTrees

    random = np.random.default_rng(levels)
    inputs = np.column_stack([random.integers(70, size=3000), random.normal(size=(3000, 2))]).astype(np.float32)
    target = (inputs[:, 0] * 7 % 11 + 3 * inputs[:, 1] + 2 * (inputs[:, 2] > 0.3)).astype(float)
    inputs[:, :2][random.random((3000, 2)) < 0.1] = np.nan
    target = target.round() % levels if levels else target
    learned = inputs if has_signal else np.zeros_like(inputs)
    trees = TreeColumn.fit(learned, {0: True, 1: False, 2: False}, target, levels, 0.3, Run(torch.Generator()))
    assert ("cat_threshold" in trees.booster_text.partition("parameters:")[0]) == has_signal
    # Among them are gaps where training had none, and codes that it never saw.
    rows = np.concatenate([inputs[:200], [[np.nan] * 3, [299, 0, np.nan], [70, 0, 0]]], dtype=np.float32)
    np.testing.assert_allclose(list(map(RowTrees(trees).predict, rows.tolist())), trees.predict(rows), atol=1e-12)


def test_without_the_compiled_code_a_row_gets_the_same_fills(monkeypatch):
    rows, saved = with_gaps(garden(3, 1), 0.5), garden_model("auto").save()
    expected = fill(Imputer.load(saved), rows).rows()
    monkeypatch.setattr(rowwise, "IS_COMPILED", False)
    model = Imputer.load(saved)
    assert fill(model, rows).rows() == list(map(nearly, expected))
    assert model.by_row is None and model.plain_rows is None
