"""A model's rules in plain words."""

from typing import Any

from imputo.rules.constraints import Gate, LookedUp, Worded
from imputo.rules.language import COMPARISONS, Syntax, written_name, written_number
from imputo.rules.rules import Rules

_OF_AMOUNTS = {"==": "is", "!=": "is not", "<=": "is at most", ">=": "is at least", "<": "is below", ">": "is above"}
_OF_DATES = _OF_AMOUNTS | {"<=": "is no later than", ">=": "is no earlier than", "<": "is before", ">": "is after"}
_OPERATIONS = {"*": "times", "/": "divided by", "**": "to the power of"}
_FUNCTIONS = {
    "abs": "the absolute value of",
    "sqrt": "the square root of",
    "exp": "e to the power of",
    "log": "the natural logarithm of",
    "log10": "the common logarithm of",
    "floor": "the whole part of",
    "min": "the least of",
    "max": "the greatest of",
}
_TIGHTNESS = {"or": 0, "and": 1, "+": 2, "*": 3, "/": 3, "negative": 4, "**": 5}


def _listed(words: list[str], conjunction: str) -> str:
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else words[0]


def _words(node: Syntax, dates: set[str]) -> str:
    def part(own: Syntax, is_later: bool = False) -> str:
        words, tightness = _words(own, dates), _TIGHTNESS.get(node.kind, 5 if node.kind in _FUNCTIONS else -1)
        return f"({words})" if _TIGHTNESS.get(own.kind, 9) < tightness + is_later else words

    match node.kind, node.parts:
        case "number", _:
            return written_number(float(node.value))
        case "text", _:
            return repr(node.value)
        case "truth", _:
            return "true" if node.value else "false"
        case "name", _:
            return str(node.value)
        case "if", (condition, consequence):
            return f"Where {_stated(condition, dates)}, {_stated(consequence, dates)}"
        case "not", (Syntax(kind="in", parts=(name, *options)),):
            return f"{part(name)} is none of {_listed(list(map(part, options)), 'and')}"
        case "not", (statement,):
            return f"it is not so that {_stated(statement, dates)}"
        case "in", (name, *options):
            return f"{part(name)} is {_listed(list(map(part, options)), 'or')}"
        case (("and" | "or"), parts):
            return f" {node.kind} ".join(f"{own.value} is true" if own.kind == "name" else part(own) for own in parts)
        case "+", (first, *others):
            later = (
                f"minus {part(own.parts[0], True)}" if own.kind == "negative" else f"plus {part(own)}" for own in others
            )
            return " ".join([part(first), *later])
        case "negative", (own,):
            return f"minus {part(own)}"
        case "**", (base, Syntax(kind="number", value=2)):
            return f"{part(base, True)} squared"
        case "round", (own, *decimals):
            return f"({part(own)}) rounded" + "".join(f" to {part(count)} decimals" for count in decimals)
        case kind, (left, right) if kind in COMPARISONS:
            is_of_dates = any(side.kind == "name" and side.value in dates for side in node.parts)
            return f"{part(left)} {(_OF_DATES if is_of_dates else _OF_AMOUNTS)[kind]} {part(right)}"
        case kind, (left, right) if kind in _OPERATIONS:
            return f"{part(left)} {_OPERATIONS[kind]} {part(right, True)}"
    return f"{_FUNCTIONS[node.kind]} {_listed(list(map(part, node.parts)), 'and')}"


def _stated(node: Syntax, dates: set[str]) -> str:
    return f"{node.value} is true" if node.kind == "name" else _words(node, dates)


def rule_text(rules: Rules, rule: Worded | LookedUp | Gate) -> str:
    if isinstance(rule, Worded):
        return rules.book.formulas[rules.formulas.index(rule)].text
    *others, target = (written_name(rules.variables[column].name) for column in rule.columns)
    return (
        f"{target} applies_if {rule.skip.condition}" if isinstance(rule, Gate) else f"{', '.join(others)} -> {target}"
    )


def _meaning(rules: Rules, rule: Worded | LookedUp | Gate) -> str:
    dates = {variable.name for variable in rules.variables if variable.kind == "datetime"}
    if isinstance(rule, Worded):
        return f"{_stated(rule.syntax, dates)}."
    *others, target = (rules.variables[column].name for column in rule.columns)
    if isinstance(rule, Gate):
        return f"{target} applies only where {_stated(rule.condition.syntax, dates)}. Its other gaps stay empty."
    return f"{target} is looked up by {_listed(others, 'and')}, in a list of {len(rule.lookup.values):,} entries."


def describe_rules(rules: Rules) -> list[dict[str, Any]]:
    """As a model's record lists them."""
    listed: list[tuple[Worded | LookedUp | Gate, str]] = [
        *zip(rules.formulas, (formula.source for formula in rules.book.formulas), strict=True),
        *((rule, "found") for rule in rules.lookups),
        *((gate, gate.skip.source) for gate in rules.gates),
    ]
    return [
        {
            "rule": rule_text(rules, rule),
            "meaning": _meaning(rules, rule),
            "source": source,
            "holds": rule.record.holds,
        }
        for rule, source in listed
    ]
