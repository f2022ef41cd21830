"""Rules are parsed and never run, mean what they would in Python, and are refused with the place of the error."""

import re
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from imputo.api.routes.job_checks import check_rules
from imputo.errors import InvalidInputError
from imputo.io.json.reader import table_from_rows
from imputo.rules.constraints import bind_formula
from imputo.rules.language import RuleError, parse_rule, written_name, written_text
from imputo.rules.network import Network
from imputo.rules.rulebook import Formula, TrackRecord
from imputo.schema.detection.planning import plan_variable
from imputo.schema.detection.types import type_column
from imputo.schema.options import ColumnOptions

CELLS = {
    "a": [-9.25, 1.5, 70.01],
    "b": [-7.5, 2.25, 90.01],
    "c": [-800.5, 3.25, 900.01],
    "net pay": [1, 2, 3],
    "sex": ["f", "m", "f"],
    "smokes": ["yes", "no", "no"],
    "grade": ["low", "mid", "high"],
    "day": ["2024-01-01", "2024-02-03", "2024-03-05"],
    "at": ["2024-01-01 10:30", "2024-02-03 08:15", "2024-03-05 23:59"],
}
TABLE = table_from_rows([dict(zip(CELLS, row, strict=True)) for row in zip(*CELLS.values(), strict=True)])


@cache
def described():
    options = {name: ColumnOptions(order=CELLS[name]) if name == "grade" else ColumnOptions() for name in CELLS}
    typed = [type_column(TABLE, name, options[name]) for name in CELLS]
    return [plan_variable(own, options[own.column.name]) for own in typed], [own.column for own in typed]


def applied(texts, **row):
    """Whether the row breaks a rule, and the span that is left for each cell."""
    variables, columns = described()
    rules = [bind_formula(Formula(text, "declared", TrackRecord()), variables, columns) for text in texts]
    network = Network(rules, list(range(len(columns))), variables)
    cells = network.read(np.array([[column.lenient_value(row.get(column.name)) for column in columns]]))
    network.propagate(cells)
    spans = {column.name: [float(end[0]) for end in cells.span(at)] for at, column in enumerate(columns)}
    return bool(network.breaches(cells)[0]), spans


@pytest.mark.parametrize(
    ("rule", "place", "cause"),
    [
        ("a = b", 3, "Write =="),
        ("a <= ", 6, "It ends where a value belongs"),
        ("a <= (b", 8, "')'"),
        ("a ^ 2 > b", 3, "Write **"),
        ("net pay > 0", 5, "backticks"),
        ("a + b", 1, "neither true nor false"),
        ("sex == f", 8, "no column 'f'"),
        ("sex == 'f", 8, "never closed"),
        ("a < weight", 5, "no column 'weight'"),
        ("__import__('os').system('id') == 0", 17, "no meaning"),
        ("open('x') == a", 1, "none of the functions"),
        ("sqrt(a, b) > 0", 1, "takes one value"),
        ("a < 1e999", 5, "at most"),
        ("(" * 500 + "a > 0" + ")" * 500, 42, "nested"),
        ("if a > 0 b > 0", 10, "'then'"),
        ({"if": "a > 0", "then": "b >"}, 4, "rules.1.then"),
    ],
)
def test_a_bad_rule_is_refused_with_its_place(rule, place, cause):
    with pytest.raises(InvalidInputError, match=rf"rules\.1\S*: at character {place} ") as refusal:
        check_rules(TABLE, {}, ["a <= b", rule])
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("columns", "rules", "cause"),
    [
        ({}, ["1 < 2"], "names no column"),
        ({}, [{"when": "a > 0"}], "'if' and 'then'"),
        ({}, ["a > 0" + " " * 2000], "at most 2,000"),
        ({"a": {"role": "ignore"}}, ["a > 0"], "is ignored"),
        ({"a": {"applies_if": "sex =="}}, [], "columns.a.applies_if: at character 7"),
        ({"a": {"applies_if": "a > 0"}}, [], "its own column"),
        ({"a": {"applies_if": "False"}}, [], "names no column"),
    ],
)
def test_other_bad_declarations_are_refused(columns, rules, cause):
    with pytest.raises(InvalidInputError, match=re.escape(cause)):
        check_rules(TABLE, {name: ColumnOptions(**given) for name, given in columns.items()}, rules)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("sex + 1 > a", "holds categories"),
        ("sex < 'm'", "no order"),
        ("a == 'x'", "Only a category or a datetime"),
        ("day > 'soon'", "not a date"),
        ("a / (2 - 2) > b", "divides by zero"),
        ("sex", "no boolean"),
    ],
)
def test_a_rule_that_does_not_fit_the_types_is_refused(rule, cause):
    with pytest.raises(RuleError, match=cause):
        applied([rule])


@given(st.text("ab'\"`()[]<=!*-+/, 01.e\\ifthnor", max_size=30))
def test_any_text_parses_or_is_refused_within_itself(text):
    try:
        assert parse_rule(text).kind
    except RuleError as error:
        place = error.place
    else:
        place = 0
    assert 0 <= place <= len(text)


@given(st.text("aif1_é `'\"\\\n-", min_size=1))
def test_any_name_and_label_can_be_written(text):
    assert [side.value for side in parse_rule(f"{written_name(text)} == {written_text(text)}").parts] == [text, text]


@pytest.mark.parametrize(
    "rule",
    [
        "a - b - 1 < c * 2 / 4",
        "-a ** 2 <= b ** 3 - c",
        "not (a < b and b != c) or a in [1, -2]",
        "a < b <= c",
        "abs(a - b) == max(c, 1) + min(a, 0)",
        "round(a / 3 + 0.1) >= b * c",
        "2 ** a > b and a not in (0, 1)",
    ],
)
def test_a_rule_means_what_it_does_in_python(rule):
    variables, columns = described()
    bound = bind_formula(Formula(rule, "declared", TrackRecord()), variables, columns)
    rows = np.random.default_rng(0).integers(-3, 4, (200, 3)).astype(float)
    broken = bound.broken(Network([bound], [0, 1, 2], variables).read(rows))
    assert (~broken).tolist() == [eval(rule, dict(zip("abc", row, strict=True))) for row in rows.tolist()]


@pytest.mark.parametrize(
    ("rules", "row", "column", "span"),
    [
        (["c == a * b"], {"a": 1.5, "b": 4}, "c", [6, 6]),
        (["c == a * b"], {"c": 6, "b": 4}, "a", [1.5, 1.5]),
        (["c == a * b"], {"a": 0}, "c", [0, 0]),
        (["c == a * b"], {"a": 0, "c": 0}, "b", [-1e120, 1e120]),
        (["c == a / b ** 2", "b > 0"], {"a": 18, "c": 2}, "b", [3, 3]),
        (["c == a + b", "b == 2 * a"], {"c": 9}, "a", [3, 3]),
        (["c == a + b", "a - b == 1"], {"c": 9}, "b", [4, 4]),
        (["c == a / (a + b)"], {"c": 0.25, "b": 6}, "a", [2, 2]),
        (["a + b + c == 100", "a >= 0 and b > 0"], {"c": 60}, "a", [0, 39.99]),
        (["c == log10(a) + sqrt(b)"], {"c": 5, "b": 9}, "a", [100, 100]),
        (["c == floor(a / 10)"], {"c": 3}, "a", [30, 39.99]),
        (["if sex == 'm' then a == 0"], {"sex": "m"}, "a", [0, 0]),
        (["if sex == 'm' then a == 0"], {"a": 2}, "sex", [0, 0]),
        (["if smokes then 1 <= a < 2"], {"smokes": "yes"}, "a", [1, 1.99]),
        (["if grade >= 'mid' then a == smokes + 1"], {"grade": "high", "smokes": "yes"}, "a", [2, 2]),
        (["a == at - day"], {"day": "2024-01-01", "at": "2024-01-02 12:00"}, "a", [1.5, 1.5]),
        (["'1970-01-03' <= day < '1970-01-11'"], {}, "day", [2, 9]),
    ],
)
def test_rules_settle_or_limit_a_cell_in_any_direction(rules, row, column, span):
    is_broken, spans = applied(rules, **row)
    assert not is_broken and spans[column] == pytest.approx(span)
