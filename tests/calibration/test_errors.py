import numpy as np
import pytest

from imputo.calibration.error_network import distribution_from
from imputo.calibration.error_network_fitting import COPIES, OUTPUTS, Lessons, _network_in, _shapes


def some_lessons(precision, spread):
    random, count = np.random.default_rng(0), 200
    flat = random.normal(0, spread, (COPIES, sum(rows * width for rows, width in _shapes(4, 2)))).astype(precision)
    low, features = 3 * random.normal(size=count), random.normal(size=(count, 4)).astype(precision)
    ends = np.array([low, low + random.random(count)])
    lessons = Lessons(features, random.integers(2, size=count), 1.0 * (low > 0), low + 0.3, ends)
    return lessons, flat, random.integers(count, size=(COPIES, 90))


def losses_and_gradient(lessons, flat, at):
    gradient = np.ones_like(flat)
    return lessons.losses(_network_in(flat, 4, 2), at, _network_in(gradient, 4, 2)), gradient


def test_the_networks_gradient_agrees_with_finite_differences():
    lessons, flat, at = some_lessons(np.float64, 0.2)
    gradient = losses_and_gradient(lessons, flat, at)[1]
    for direction in np.random.default_rng(1).normal(0, 1e-7, (5, *flat.shape)):
        ahead, behind = (lessons.losses(_network_in(flat + side * direction, 4, 2), at) for side in (1, -1))
        assert (ahead - behind) / 2 == pytest.approx((gradient * direction).sum(1), rel=1e-4, abs=0)


@pytest.mark.parametrize("spread", [0.2, 0.6])  # The wider one takes outputs past their limits.
def test_single_precision_and_so_the_twin_give_the_same_gradient(spread):
    single, double = (losses_and_gradient(*some_lessons(precision, spread)) for precision in (np.float32, np.float64))
    for found, expected in zip(single, double, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4 * abs(expected).max())


def test_a_quantile_has_its_level_below_it_or_lies_in_the_point_mass():
    random, count = np.random.default_rng(0), 500
    outputs = random.normal(0, 0.7, (OUTPUTS, 1, count)) + random.normal(0, 0.2, (OUTPUTS, COPIES, count))
    errors = distribution_from(outputs, np.arange(count) % 2, random.normal(size=count))
    levels = np.tile([[0.0005], [0.05], [0.5], [0.95], [0.9995]], count)
    found = errors.quantile(levels)
    before, after = (errors.below(found + shift).mean(1) for shift in (-1e-9, 1e-9))
    slack = 0.05 * np.minimum(levels, 1 - levels)
    assert (before - slack < levels).all() and (levels < after + slack).all()
    assert (found[2] == errors.dominant).any() and (np.diff(found, axis=0) >= 0).all()
