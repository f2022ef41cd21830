"""The linear-time algebra against the dense matrices that it stands for."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from imputo.multilevel.covariance import Covariance
from imputo.multilevel.nesting import Nesting
from imputo.multilevel.probit import Sites, bounds_of

SITES, UNITS = np.repeat([0, 0, 1, 2], [4, 3, 4, 1]), np.repeat([0, 1, 2, 3], [4, 3, 4, 1])
TIMES = np.array([0, 1, 1.5, 7, 2, 3, np.nan, 0, 4, 5, 6, 3])
SEEN = np.array([1, 0, 1, 1, 0, 1, 1, 1, 0, 0, 1, 0], bool)
NOISE, SERIAL, RATE, SITE, UNIT, SLOPE, CORRELATION = 0.5, 0.8, 0.3, 0.6, 1.2, 0.4, 0.6
PARAMETERS = np.array([*np.log([NOISE, SERIAL, RATE]), 0, *np.log([SITE, UNIT, SLOPE]), 0.75])
COVARIATE, VALUES = np.random.default_rng(0).normal(size=(2, 12))


def fast(draws=1):
    parameters, weights = np.tile(PARAMETERS, (draws, 1)), SEEN[None] * 1.0
    return Covariance(Nesting(np.array([SITES, UNITS]), TIMES), COVARIATE[None, None], parameters, weights)


@pytest.fixture(scope="module")
def dense():
    """The covariance of the observed values, and the mean and the covariance of the effects given those."""
    serial = np.nan_to_num(np.exp(-RATE * abs(TIMES - TIMES[:, None])))
    np.fill_diagonal(serial, 1)
    shared = CORRELATION * UNIT * SLOPE
    design = np.column_stack([np.ones(12), COVARIATE])
    of_unit = SERIAL**2 * serial + design @ [[UNIT**2, shared], [shared, SLOPE**2]] @ design.T
    prior = np.equal.outer(UNITS, UNITS) * of_unit + np.equal.outer(SITES, SITES) * SITE**2
    observed = prior[SEEN][:, SEEN] + NOISE**2 * np.eye(SEEN.sum())
    gain = np.linalg.solve(observed, prior[SEEN]).T
    return observed, gain @ VALUES[SEEN], prior - gain @ prior[SEEN]


def test_it_solves_as_the_dense_covariance_does(dense):
    (observed, mean, posterior), covariance = dense, fast()
    lines, constant = np.array([COVARIATE, VALUES]), SEEN.sum() * np.log(2 * np.pi) / 2
    assert VALUES - covariance.unexplained(VALUES[None])[0] == pytest.approx(mean, abs=1e-5)
    assert covariance.variances()[0] == pytest.approx(posterior.diagonal(), abs=1e-5)
    assert covariance.gram(lines) == pytest.approx(lines[:, SEEN] @ np.linalg.solve(observed, lines.T[SEEN]), abs=1e-5)
    assert covariance.times((VALUES * SEEN)[None])[0, SEEN] == pytest.approx(observed @ VALUES[SEEN], abs=1e-5)
    likelihood = multivariate_normal(cov=observed).logpdf(VALUES[SEEN])
    assert covariance.misfit(VALUES[None]) + constant == pytest.approx(-likelihood, abs=1e-5)


def test_draws_have_the_posteriors_mean_and_covariance(dense):
    random = np.random.default_rng(0)
    drawn = fast(5000).draw(VALUES[None], lambda rows: random.random((5000, len(rows))))
    assert drawn.mean(0) == pytest.approx(dense[1], abs=0.07)
    assert np.cov(drawn.T) == pytest.approx(dense[2], rel=0.07, abs=0.05)


def test_propagation_finds_the_effect_behind_a_groups_levels():
    ranks, mean = np.array([0, 1, 2, 2, 2]), np.zeros((1, 5))
    bounds, random = bounds_of(ranks, np.array([[-0.5, 0.5]])), np.random.default_rng(0)
    sites, nesting = Sites(bounds, np.ones((1, 5), bool), mean), Nesting(np.zeros((1, 5), int), None)
    for _ in range(8):
        covariance = Covariance(nesting, np.zeros((0, 1, 5)), np.zeros((1, 5)), sites.weights)
        sites.update(bounds, covariance, mean)
    effects = random.normal(size=400_000)
    latent = effects[:, None] + random.normal(size=(len(effects), 5))
    fitting = effects[((bounds[0] < latent) & (latent < bounds[1])).all(1)]
    assert (sites.values - covariance.unexplained(sites.values))[0, 0] == pytest.approx(fitting.mean(), abs=0.04)
    assert covariance.variances()[0, 0] == pytest.approx(fitting.var(), rel=0.15)
