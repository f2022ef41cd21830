"""The rules and conditions that a user declares, checked as far as the columns' names allow."""

from collections.abc import Callable, Mapping, Sequence

from imputo.errors import InvalidInputError, quoted
from imputo.rules.binding import find_names
from imputo.rules.language import RuleError, Syntax, parse_condition, parse_rule
from imputo.schema.options import MOST_RULE_LENGTH, ColumnOptions, DeclaredRule


class _Checker:
    def __init__(self, names: Sequence[str], columns: Mapping[str, ColumnOptions]) -> None:
        self._names = names
        self._left_out = {name for name, own in columns.items() if own.role == "ignore" or own.type == "text"}
        self.named: set[str] = set()

    def _columns_of(self, where: str, text: str, parse: Callable[[str], Syntax]) -> set[str]:
        if not isinstance(text, str) or len(text) > MOST_RULE_LENGTH:
            raise InvalidInputError(f"{where}: it must be a text of at most {MOST_RULE_LENGTH:,} characters.")
        try:
            columns = find_names(syntax := parse(text), self._names)
            for name in syntax.names:
                if columns[str(name.value)] in self._left_out:
                    cause = f"{quoted(name.value)} is ignored or declared as text, so no rule can use it."
                    raise RuleError(name.place, cause)
        except RuleError as error:
            raise InvalidInputError(error.explain(where, text)) from None
        self.named.update(columns.values())
        return set(columns.values())

    def rule(self, where: str, rule: DeclaredRule) -> str:
        if not isinstance(rule, dict):
            columns, text = self._columns_of(where, rule, parse_rule), rule.strip()
        elif rule.keys() == {"if", "then"}:
            columns = self._columns_of(f"{where}.if", rule["if"], parse_condition)
            columns |= self._columns_of(f"{where}.then", rule["then"], parse_condition)
            text = f"if {rule['if'].strip()} then {rule['then'].strip()}"
        else:
            raise InvalidInputError(f"{where}: it has the keys {quoted(list(rule))}. Give it 'if' and 'then'.")
        if not columns:
            raise InvalidInputError(f"{where}: {quoted(text)} names no column. Write a column's name without quotes.")
        return text

    def condition(self, name: str, text: str) -> None:
        where = f"columns.{name}.applies_if"
        columns = self._columns_of(where, text, parse_condition)
        if name in columns:
            raise InvalidInputError(f"{where}: the condition names its own column. Name another.")
        if not columns and text.strip() != "True":
            raise InvalidInputError(f"{where}: {quoted(text)} names no column, and is not True.")


def check_declared_rules(
    names: Sequence[str], columns: Mapping[str, ColumnOptions], rules: Sequence[DeclaredRule]
) -> tuple[list[str], set[str]]:
    """Gives each rule as one text, and the columns that the rules and conditions name."""
    if isinstance(rules, str | dict):
        raise InvalidInputError("rules must be a list. Put the rule in one.")
    checker = _Checker(names, columns)
    texts = [checker.rule(f"rules.{number}", rule) for number, rule in enumerate(rules)]
    for name, options in columns.items():
        if options.applies_if is not None:
            checker.condition(name, options.applies_if)
    return texts, checker.named
