"""The sampler's compiled twins give the array code's answers."""

import os
from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from scipy.special import ndtri

from imputo.draws.chained import fit_sampler
from imputo.draws.noise import RowNoise
from imputo.draws.regressions import Classes, Continuous, Cumulative
from imputo.draws.terms import TermTable
from imputo.numerics import twins
from imputo.numerics.fit_context import FitContext
from imputo.numerics.laplace import weighted_gram
from tests.matrices import matrix

pytestmark = pytest.mark.skipif(not twins.IS_COMPILED and not os.getenv("CI"), reason="needs a C compiler")


def every_kind(count, spread=1):
    random = np.random.default_rng(0)
    x, noise = random.normal(0, spread, count), random.normal(size=(5, count))
    levels = [np.digitize(x + own, [-1, 0, 1]) for own in noise[:2]]
    spiked = np.exp(x + noise[2]) * (x + noise[3] > 0)
    return np.column_stack([x, np.exp(x / 2 + noise[4] / 2), spiked, random.poisson(np.exp(x / 2)), *levels])


@cache
def sampler():
    whole = every_kind(400)
    data = matrix(np.where(np.random.default_rng(1).random(whole.shape) < 0.2, np.nan, whole), [0, 0, 0, 0, 4, 4])
    data.schema.variables[3].kind, data.schema.variables[5].order = "integer", [0, 1, 2, 3]
    return fit_sampler(data, whole, 1e4, FitContext(torch.Generator().manual_seed(0)))


def refined(fitted, draws=19, rows=slice(None)):
    """The rows reach well beyond those of training."""
    whole = every_kind(60, spread=2.5)
    gaps = np.random.default_rng(2).random(whole.shape) < 0.4
    tables, noise = np.tile(whole[rows], (draws, 1, 1)), RowNoise.of(0, list(map(str, range(60)))[rows], whole[rows])
    deepcopy(fitted).refine(tables, gaps[rows], noise, [3, 0, 5, 1, 4, 2])
    return tables


def test_the_twin_draws_what_the_array_code_draws(monkeypatch):
    kinds = {(type(own), type(getattr(own, "rest", None))) for own in sampler().regressions}
    assert kinds >= {(Classes, Continuous), *((own, type(None)) for own in (Classes, Continuous, Cumulative))}
    by_twin = refined(sampler())
    monkeypatch.setattr(twins, "IS_COMPILED", False)
    np.testing.assert_allclose(by_twin, refined(sampler()), rtol=1e-8, atol=1e-9)


def test_normal_noise_is_the_quantile_of_the_uniform():
    noise, rows = RowNoise.of(0, map(str, range(1001)), np.zeros((1001, 1))), np.arange(1001)
    expected = [ndtri(noise.uniform(rows, 20, column, stage=2)) for column in range(3)]
    np.testing.assert_allclose(noise.normal(20, 3, stage=2), expected, rtol=1e-12, atol=1e-14)


def test_a_draw_depends_on_neither_the_other_rows_nor_the_other_draws():
    np.testing.assert_array_equal(refined(sampler(), 3, slice(7, 9)), refined(sampler())[:3, 7:9])


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_the_twin_gathers_the_same_design(monkeypatch, precision):
    table, rows = TermTable(sampler().bases, every_kind(90, spread=2.5), precision), np.arange(89, 0, -2)
    by_twin = [deepcopy(design)(table, rows) for design in sampler().designs]
    monkeypatch.setattr(twins, "IS_COMPILED", False)
    for found, design in zip(by_twin, sampler().designs, strict=True):
        np.testing.assert_allclose(found, deepcopy(design)(table, rows), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("designs", lambda own: replace(own, terms=own.terms + 1000)),
        ("designs", lambda own: replace(own, factors=own.factors - 1)),
        ("designs", lambda own: replace(own, reach=replace(own.reach, places=own.reach.places + 1000))),
        ("bases", lambda own: replace(own, projection=own.projection[:, 1:])),
        ("regressions", lambda own: replace(own, noise_shape=own.noise_shape[:, :1])),
        ("means", lambda own: own[1:]),
    ],
)
def test_a_sampler_whose_arrays_do_not_fit_is_refused(part, change):
    first, *others = getattr(sampler(), part)
    with pytest.raises(ValueError, match=r"shape|does not have|do not fit"):
        refined(replace(sampler(), **{part: [change(first), *others]}))


@pytest.mark.parametrize(("terms", "rows"), [(1, 1), (7, 1500), (30, 2048)])
def test_a_gram_matrix_in_single_precision_is_close(terms, rows):
    random = np.random.default_rng(0)
    design, weights = random.normal(size=(terms, rows + 3)), random.random(rows)
    found, expected = weighted_gram(design.astype(np.float32)[:, 3:], weights), weighted_gram(design[:, 3:], weights)
    np.testing.assert_allclose(found, expected, rtol=2e-5, atol=1e-7 * rows)


def test_rounding_leaves_the_gram_matrix_of_dependent_terms_positive_definite():
    """Indicators with equal weights are the worst case, since their rounding errors all lean one way."""
    codes = np.random.default_rng(0).integers(30, size=30_000)
    design = np.array([codes // size == level for size in (1, 2, 3, 5) for level in range(30 // size)]) - 0.37
    gram = weighted_gram(np.tile(design, (2, 1)).astype(np.float32), np.full(len(codes), 1 / 0.3))
    scales = np.sqrt(gram.diagonal())
    assert np.linalg.eigvalsh(gram / np.outer(scales, scales)).min() > 3e-6
