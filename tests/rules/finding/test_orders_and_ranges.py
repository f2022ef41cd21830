import math

import numpy as np

from tests.rules.finding.searching import ROWS, days, kinds, search


def test_of_a_chain_of_dates_only_the_links_are_kept(random):
    ordered = random.integers(700, size=ROWS)
    shipped = ordered + random.geometric(0.4, ROWS) - 1
    found = search(ordered=days(ordered), shipped=days(shipped), paid=days(shipped + random.geometric(0.3, ROWS)))
    assert {(rule.lower, rule.upper) for rule in found.orders} == {(0, 1), (1, 2)}


def test_a_part_is_at_most_its_whole(random):
    area = random.lognormal(4, 1, ROWS).round(1)
    [rule] = search(area=area, forest=(area * random.random(ROWS)).round(1)).orders
    assert (rule.lower, rule.upper, rule.strict) == (1, 0, False)


def test_other_ranges_offsets_and_scales_are_no_order(random):
    level, size = random.normal(50, 10, ROWS), random.lognormal(3, 1, ROWS)
    columns = {
        "a": level,
        "offset": level + random.normal(9, 3, ROWS),
        "apart": random.uniform(100, 120, ROWS),
        "size": size,
        "multiple": size * random.lognormal(1, 0.3, ROWS),
    }
    assert not kinds(search(dirty=0, **{name: own.round(1) for name, own in columns.items()}))


def test_the_unemployed_have_no_pay_and_the_employed_some(random):
    employed = random.random(ROWS) < 0.6  # The commoner answer has the code 0.
    found = search(employed=np.where(employed, "yes", "no"), pay=employed * random.lognormal(8, 0.5, ROWS).round(2))
    ranges = {rule.condition.values: (rule.low, rule.high, rule.strict) for rule in found.ranges}
    assert ranges == {(0,): (0, math.inf, True), (1,): (0, 0, False)}


def test_a_zone_may_fix_a_fee_unless_it_is_a_group(random):
    zone = random.choice(["A", "B", "C"], ROWS)
    fee = (zone != "A") * random.lognormal(2, 0.5, ROWS).round(2)
    assert any(rule.low == rule.high == 0 for rule in search(zone=zone, fee=fee).ranges)
    assert not search(options={"zone": {"role": "group"}}, zone=zone, fee=fee).ranges


def test_a_class_keeps_to_its_side_of_the_cut(random):
    points = random.integers(20, 101, ROWS)
    passed = (points >= 50) & (random.random(ROWS) < 0.9)
    [rule] = search(result=np.where(passed, "passed", "failed"), points=points).ranges
    assert (rule.condition.values, rule.low, rule.high) == ((0,), 50, math.inf)


def test_groups_that_merely_differ_have_no_range(random):
    kind = random.integers(3, size=ROWS)
    length = (random.normal(size=ROWS) + 4 * kind + 20).round(1)
    assert not kinds(search(dirty=0, kind=np.array(["ash", "elm", "oak"])[kind], length=length))


def test_a_rare_category_fixes_nothing(random):
    job = np.where(np.arange(ROWS) % 50 == 0, "monk", random.choice(["cook", "clerk"], ROWS))
    assert not kinds(search(dirty=0, job=job, children=random.poisson(1, ROWS) * (job != "monk")))
