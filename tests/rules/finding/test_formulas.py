import numpy as np
import pytest

from tests.rules.finding.searching import ROWS, days, kinds, search


@pytest.mark.parametrize("items", [3, 10])
def test_a_sum_score_is_found_though_few_rows_are_complete(random, items):
    answers = (3 + random.normal(size=ROWS) * 0.7 + random.normal(size=(items + 2, ROWS))).round().clip(1, 5)
    found = search(score=answers[:items].sum(0), **{f"q{place}": own for place, own in enumerate(answers)})
    assert kinds(found) == {"sums": 1}
    rule = found.sums[0]
    assert (rule.target, rule.coefficients, rule.constant) == (0, dict.fromkeys(range(1, items + 1), 1), 0)
    assert rule.tolerance < 1e-6


def test_yes_counts_as_one_whichever_answer_is_commoner(random):
    ticked = random.random((3, ROWS)) < np.array([[0.8], [0.3], [0.6]])
    answers = {f"q{place}": np.where(own, "yes", "no") for place, own in enumerate(ticked)}
    [rule] = search(**answers, count=ticked.sum(0)).sums
    assert (rule.target, rule.coefficients, rule.constant) == (3, {0: 1, 1: 1, 2: 1}, 0)


def test_rounded_shares_add_to_100_within_their_rounding(random):
    a, b, c = (100 * random.dirichlet([5, 3, 2], ROWS)).round(1).T
    [rule] = search(a=a, b=b, c=c).sums
    assert (rule.target, rule.coefficients, rule.constant) == (2, {0: -1, 1: -1}, 100)
    assert 0.1 <= rule.tolerance < 0.2
    assert 0.96 < rule.record.obeyed / rule.record.tested < 1


def test_a_total_keeps_a_part_that_is_tiny_and_mostly_zero(random):
    goods = random.lognormal(8, 2, ROWS).round()
    tax = (goods * random.lognormal(-2, 0.5, ROWS)).round()
    fee = random.lognormal(1, 1, ROWS).round() * (random.random(ROWS) < 0.3)
    [rule] = search(total=goods + tax + fee, goods=goods, tax=tax, fee=fee).sums
    assert (rule.target, rule.coefficients) == (0, {1: 1, 2: 1, 3: 1})


def test_a_change_of_unit_has_its_usual_numbers(random):
    celsius = random.normal(15, 8, ROWS).round(1)
    found = search(celsius=celsius, fahrenheit=(1.8 * celsius + 32).round(2))
    assert kinds(found) == {"sums": 1}
    assert (found.sums[0].coefficients, found.sums[0].constant) == ({0: 1.8}, 32)


def test_a_stay_is_the_difference_of_its_dates_and_implies_their_order(random):
    start, stay = random.integers(700, size=ROWS), random.geometric(0.2, ROWS)
    found = search(stay=stay, start=days(start), end=days(start + stay))
    assert kinds(found) == {"sums": 1}
    assert (found.sums[0].target, found.sums[0].coefficients) == (0, {1: -1, 2: 1})


def test_subtotals_give_no_sum_that_follows_from_the_others(random):
    a, b, c, d = random.poisson(40, (4, ROWS))
    found = search(a=a, b=b, c=c, d=d, ab=a + b, cd=c + d, total=a + b + c + d)
    assert {rule.target: set(rule.coefficients) for rule in found.sums} == {4: {0, 1}, 5: {2, 3}, 6: {4, 5}}


def test_a_total_is_a_product_also_where_a_factor_is_zero(random):
    price, count = random.lognormal(3, 1, ROWS).round(2), random.poisson(2, ROWS)
    found = search(total=(price * count).round(2), price=price, count=count)
    assert kinds(found) == {"products": 1}
    assert (found.products[0].target, found.products[0].powers, found.products[0].factor) == (0, {1: 1, 2: 1}, 1)


def test_bmi_allows_for_a_height_and_a_weight_that_were_rounded_later(random):
    height, bmi = random.normal(170, 10, ROWS), random.lognormal(3.2, 0.15, ROWS)
    [rule] = search(bmi=bmi.round(1), height=height.round(), weight=(bmi * height**2 / 1e4).round()).products
    assert (rule.target, rule.powers, rule.factor) == (0, {1: -2, 2: 1}, 10_000)
    assert 0.005 < rule.relative_tolerance < 0.03


def test_a_close_correlation_is_no_formula(random):
    a, b = random.normal(50, 10, (2, ROWS))
    near = a + b + random.normal(0, 0.5, ROWS), a * b * random.lognormal(0, 0.02, ROWS)
    assert not kinds(search(a=a.round(1), b=b.round(1), c=near[0].round(1), d=near[1].round()))


def test_a_point_on_a_smooth_curve_is_no_mean_of_its_neighbours(random):
    level, slope = random.normal(130, 25, ROWS), random.normal(0, 4, ROWS)
    heights = {f"at{step}": (level + slope * step + random.normal(0, 0.35, ROWS)).round() for step in range(3)}
    assert not kinds(search(dirty=0, **heights))


def test_a_flag_that_is_constant_in_the_complete_rows_hides_no_formula(random):
    listed, wait = random.integers(2000, size=ROWS), random.geometric(0.03, ROWS)
    done = random.random(ROWS) < 0.7
    columns = {"done": done, "listed": days(listed), "operated": np.where(done, days(listed + wait), None)}
    [rule] = search(gaps=0, dirty=0, **columns, wait=np.where(done, wait, None)).sums
    assert rule.coefficients == {1: -1, 2: 1}


def test_an_answer_that_seldom_changes_is_no_copy(random):
    before = random.random(ROWS) < 0.5
    assert not kinds(search(dirty=0, first=before, second=before ^ (random.random(ROWS) < 0.04)))
