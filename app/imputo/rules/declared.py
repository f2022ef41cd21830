"""The rules and conditions that a user declares, checked as far as the columns' names allow."""

from collections.abc import Callable, Mapping, Sequence

from imputo.errors import InvalidInputError, quoted
from imputo.rules.binding import find_names
from imputo.rules.language import RuleError, Syntax, parse_condition, parse_rule
from imputo.schema.options import MOST_RULE_LENGTH, ColumnOptions, DeclaredRule


def _checked(
    where: str, text: str, parse: Callable[[str], Syntax], names: Sequence[str], left_out: set[str]
) -> set[str]:
    """Gives the columns that the text names."""
    if not isinstance(text, str) or len(text) > MOST_RULE_LENGTH:
        raise InvalidInputError(f"{where}: it must be a text of at most {MOST_RULE_LENGTH:,} characters.")
    try:
        syntax = parse(text)
        columns = find_names(syntax, names)
        for name in syntax.names:
            if columns[str(name.value)] in left_out:
                raise RuleError(
                    name.place, f"{quoted(name.value)} is ignored or declared as text, so no rule can use it."
                )
    except RuleError as error:
        raise InvalidInputError(error.explain(where, text)) from None
    return set(columns.values())


def check_declared_rules(
    names: Sequence[str], columns: Mapping[str, ColumnOptions], rules: Sequence[DeclaredRule]
) -> tuple[list[str], set[str]]:
    """Gives each rule as one text, and the columns that the rules and conditions name."""
    if isinstance(rules, str | dict):
        raise InvalidInputError("rules must be a list. Put the rule in one.")
    left_out = {name for name, options in columns.items() if options.role == "ignore" or options.type == "text"}
    texts, named = [], set[str]()
    for number, rule in enumerate(rules):
        where = f"rules.{number}"
        if not isinstance(rule, dict):
            own = _checked(where, rule, parse_rule, names, left_out)
            texts.append(rule.strip())
        elif rule.keys() == {"if", "then"}:
            own = set().union(
                *(_checked(f"{where}.{key}", rule[key], parse_condition, names, left_out) for key in rule)
            )
            texts.append(f"if {rule['if'].strip()} then {rule['then'].strip()}")
        else:
            raise InvalidInputError(f"{where}: it has the keys {quoted(list(rule))}. Give it 'if' and 'then'.")
        if not own:
            raise InvalidInputError(
                f"{where}: {quoted(texts[-1])} names no column. Write a column's name without quotes."
            )
        named |= own
    for name, options in columns.items():
        if options.applies_if is not None:
            where = f"columns.{name}.applies_if"
            own = _checked(where, options.applies_if, parse_condition, names, left_out)
            if name in own:
                raise InvalidInputError(f"{where}: the condition names its own column. Name another.")
            if not own and parse_condition(options.applies_if) != Syntax(
                "truth", options.applies_if.find("T"), value=1
            ):
                raise InvalidInputError(f"{where}: {quoted(options.applies_if)} names no column, and is not True.")
            named |= own
    return texts, named
