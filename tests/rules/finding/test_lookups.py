import numpy as np

from tests.rules.finding.searching import ROWS, kinds, search


def named(prefix, codes):
    return [f"{prefix}-{code}" for code in codes.tolist()]


def test_of_a_chain_of_lookups_only_the_links_are_kept(random):
    item, prices = random.integers(60, size=ROWS), random.lognormal(3, 1, 60).round(2)
    found = search(item=named("P", item), shelf=named("S", item % 6), aisle=named("A", item % 2), price=prices[item])
    assert kinds(found) == {"lookups": 3}
    assert {(rule.keys, rule.target) for rule in found.lookups} == {((0,), 1), ((1,), 2), ((0,), 3)}
    [price] = [rule for rule in found.lookups if rule.target == 3]
    assert set(price.values.tolist()) <= set(prices.tolist())
    assert len(price.values) > 55
    assert price.record.tested < 0.6 * ROWS - 60  # The first row of each item proves nothing.


def test_two_keys_determine_a_fee_that_neither_does(random):
    zone, size, fees = *random.integers(5, size=(2, ROWS)), random.lognormal(2, 1, (5, 5)).round(2)
    found = search(zone=named("Z", zone), size=named("S", size), fee=fees[zone, size])
    assert kinds(found) == {"lookups": 1}
    assert (found.lookups[0].keys, found.lookups[0].target, found.lookups[0].entries.shape) == ((0, 1), 2, (25, 2))


def test_a_key_with_nearly_a_level_for_each_row_determines_nothing(random):
    rows = np.append(np.arange(ROWS - 100), np.arange(100))  # The last rows are copies.
    key, weight = random.permutation(ROWS), random.normal(70, 10, ROWS).round(1)
    assert not search(gaps=0, dirty=0, points=key[rows], weight=weight[rows]).lookups


def test_a_soft_threshold_is_no_lookup(random):
    age = random.integers(20, 80, ROWS)
    assert not search(dirty=0, age=age, retired=age + random.normal(0, 2, ROWS) > 64).lookups
