import numpy as np
import pytest

from tests.rules.finding.searching import ROWS, kinds, search


def unless(skipped, answers):
    return np.where(skipped, None, answers)


def conditions(findings, target):
    return {(skip.condition.column, len(skip.condition.values)) for skip in findings.skips if skip.target == target}


def test_a_question_may_follow_from_two_others(random):
    sex, ever = random.choice(["f", "m"], ROWS), random.random(ROWS) < 0.6
    births = unless((sex == "m") | ~ever, random.poisson(2, ROWS))
    found = search(dirty=0, sex=sex, ever=unless(sex == "m", ever), births=births)
    assert (conditions(found, 1), conditions(found, 2)) == ({(0, 1)}, {(0, 1), (1, 1)})


def test_several_answers_may_skip_a_question(random):
    status = random.choice(["employed", "retired", "student"], ROWS)
    found = search(dirty=0, status=status, hours=unless(status != "employed", random.integers(5, 60, ROWS)))
    assert conditions(found, 1) == {(0, 2)}


def test_an_answer_that_says_not_applicable_counts_as_empty(random):
    smokes = random.random(ROWS) < 0.3
    found = search(dirty=0, smokes=smokes, brand=np.where(smokes, random.choice(["red", "blue"], ROWS), "n.a."))
    assert kinds(found) == {"skips": 1}
    assert found.skips[0].blank_codes == (0,)


@pytest.mark.parametrize(
    ("name", "labels", "options"),
    [
        ("hospital", ["Oslo", "Rome", "Bern"], None),
        ("Survey wave", ["first", "second"], None),
        ("x", [2019, 2020], None),
        ("x", ["S01", "S02", "S03"], None),
        ("x", ["A", "B", "C"], None),
        ("x", ["Oslo", "Rome", "Bern"], {"x": {"role": "group"}}),
        ("level_missing", [True, False], None),
        ("x", ["refused", "agreed"], None),
        ("x", [10, 20, 30, 40], None),  # a numeric cut
    ],
)
def test_what_a_site_or_a_year_lacks_is_missing(random, name, labels, options):
    source = random.choice(labels, ROWS)
    level = unless(source == labels[0], random.normal(size=ROWS))
    assert not search(dirty=0, options=options, **{name: source, "level": level}).skips


def test_a_trait_of_the_sites_that_lack_a_column_is_no_condition(random):
    site = random.integers(4, size=ROWS)
    assert not search(dirty=0, site=site, rural=site < 2, level=unless(site < 2, random.normal(size=ROWS))).skips


def test_appended_files_are_no_condition(random):
    system = np.repeat(["legacy", "current"], ROWS // 2)
    assert not search(dirty=0, system=system, level=unless(system == "legacy", random.normal(size=ROWS))).skips


@pytest.mark.parametrize(("among_men", "among_women"), [(0.95, 0.1), (1, 0.7)])
def test_gaps_that_are_merely_common_are_missing(random, among_men, among_women):
    sex = random.choice(["f", "m"], ROWS)
    empty = random.random(ROWS) < np.where(sex == "m", among_men, among_women)
    assert not search(gaps=0, dirty=0, sex=sex, weight=unless(empty, random.normal(70, 9, ROWS))).skips
