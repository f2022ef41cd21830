"""The rule language: a small subset of Python's expressions, which is parsed and never run.

    rule       = "if" either "then" either | either
    either     = both ("or" both)*
    both       = negation ("and" negation)*
    negation   = "not" negation | comparison
    comparison = sum (("==" | "!=" | "<" | "<=" | ">" | ">=") sum)* | sum ["not"] "in" list
    sum        = product (("+" | "-") product)*
    product    = signed (("*" | "/") signed)*
    signed     = ("+" | "-") signed | atom ["**" signed]
    atom       = number | text | "True" | "False" | name | function "(" sum, ... ")" | "(" either ")"

A model stores its rules as such text, so the meaning of what parses today must never change.
"""

import keyword
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from imputo.errors import quoted

DEEPEST = 40
LARGEST_CONSTANT = 1e100
COMPARISONS = ("==", "!=", "<=", ">=", "<", ">")
LOGICAL = (*COMPARISONS, "in", "not", "and", "or", "if")
FUNCTIONS = {  # with the fewest and the most arguments
    **dict.fromkeys(("abs", "sqrt", "exp", "log", "log10", "floor"), (1, 1)),
    "round": (1, 2),
    "min": (2, 100),
    "max": (2, 100),
}
_WORDS = {"if", "then", "and", "or", "not", "in", "True", "False"}
_NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(
    rf"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>{_NAME})
    |(?P<quoted>`(?:[^`]|``)*`)|(?P<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")
    |(?P<sign>\*\*|[=!<>]=|[-+*/<>()\[\],])|(?P<end>\Z)|(?P<stray>.))""",
    re.VERBOSE | re.DOTALL,
)
_HINTS = {
    "=": "Write == to compare.",
    "^": "Write ** for a power.",
    "&": "Write the word and.",
    "|": "Write the word or.",
    "~": "Write the word not.",
    "!": "Write the word not.",
    **dict.fromkeys("'\"`", "It is never closed."),
}
_BACKTICKS = "A name with spaces or signs goes between backticks."


class RuleError(ValueError):
    """The message is a whole sentence about the character at `place`, which counts from 0."""

    def __init__(self, place: int, message: str) -> None:
        super().__init__(message)
        self.place = place

    def explain(self, where: str, text: str) -> str:
        return f"{where}: at character {self.place + 1} of {quoted(text)}: {self}"


@dataclass(frozen=True)
class Syntax:
    kind: str  # "number", "text", "truth", "name", "negative", or an operator, a word or a function as it is written
    place: int
    parts: tuple["Syntax", ...] = ()
    value: float | str = ""

    def walk(self) -> Iterator["Syntax"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def names(self) -> list["Syntax"]:
        return [node for node in self.walk() if node.kind == "name"]


class _Token(NamedTuple):
    kind: str
    text: str
    place: int


def _tokens(text: str) -> Iterator[_Token]:
    for found in _TOKEN.finditer(text):
        kind = str(found.lastgroup)
        written, place = found[kind], found.start(kind)
        if kind == "stray":
            raise RuleError(place, f"{written!r} has no meaning here. {_HINTS.get(written, _BACKTICKS)}")
        is_fixed = kind == "sign" or (kind == "name" and written in _WORDS)
        yield _Token(written if is_fixed else kind, written, place)


def _statement(node: Syntax) -> Syntax:
    """A bare name may be a boolean column, which only training can tell."""
    if node.kind not in (*LOGICAL, "truth", "name"):
        raise RuleError(node.place, "This is neither true nor false. Compare it with something.")
    return node


def _value(node: Syntax) -> Syntax:
    if node.kind in LOGICAL:
        raise RuleError(node.place, "This is true or false, where a value belongs. Check the brackets.")
    return node


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens, self._depth = list(_tokens(text))[::-1], 0

    def _take(self, *kinds: str) -> _Token | None:
        return self._tokens.pop() if self._tokens[-1].kind in kinds else None

    def _unexpected(self, wanted: str) -> RuleError:
        token = self._tokens[-1]
        if token.kind == "end":
            return RuleError(token.place, f"It ends where {wanted} belongs.")
        hint = f" {_BACKTICKS}" if token.kind in ("name", *_WORDS) else ""
        return RuleError(token.place, f"{quoted(token.text)} stands where {wanted} belongs.{hint}")

    def _expect(self, kind: str) -> None:
        if not self._take(kind):
            raise self._unexpected("an operator" if kind == "end" else repr(kind))

    def _deepen(self) -> None:
        self._depth += 1
        if self._depth > DEEPEST:
            raise RuleError(self._tokens[-1].place, f"It is nested more than {DEEPEST} deep. Split the rule.")

    def _nested(self, parse: Callable[[], Syntax]) -> Syntax:
        self._deepen()
        node = parse()
        self._depth -= 1
        return node

    def whole(self, may_have_if: bool) -> Syntax:
        start = self._take("if") if may_have_if else None
        node = _statement(self._either())
        if start:
            self._expect("then")
            node = Syntax("if", start.place, (node, _statement(self._either())))
        self._expect("end")
        return node

    def _joined(self, word: str, parse: Callable[[], Syntax]) -> Syntax:
        parts = [parse()]
        while self._take(word):
            parts.append(parse())
        return parts[0] if len(parts) == 1 else Syntax(word, parts[0].place, tuple(map(_statement, parts)))

    def _either(self) -> Syntax:
        return self._joined("or", lambda: self._joined("and", self._negation))

    def _negation(self) -> Syntax:
        if token := self._take("not"):
            return Syntax("not", token.place, (_statement(self._nested(self._negation)),))
        return self._comparison()

    def _comparison(self) -> Syntax:
        left, links = self._sum(), []
        if token := self._take("in", "not"):
            if token.kind == "not":
                self._expect("in")
            if not (opening := self._take("[", "(")):
                raise self._unexpected("a list, such as ['a', 'b'],")
            node = Syntax("in", token.place, (_value(left), *self._listed("]" if opening.kind == "[" else ")")))
            return node if token.kind == "in" else Syntax("not", token.place, (node,))
        while token := self._take(*COMPARISONS):
            right = self._sum()
            links.append(Syntax(token.kind, token.place, (_value(left), _value(right))))
            left = right
        if len(links) > 1:
            return Syntax("and", links[0].place, tuple(links))
        return links[0] if links else left

    def _listed(self, closing: str) -> list[Syntax]:
        items = [_value(self._nested(self._sum))]
        while self._take(",") and self._tokens[-1].kind != closing:
            items.append(_value(self._nested(self._sum)))
        self._expect(closing)
        return items

    def _sum(self) -> Syntax:
        terms = [self._product()]
        while token := self._take("+", "-"):
            term = _value(self._product())
            terms.append(term if token.kind == "+" else Syntax("negative", token.place, (term,)))
        return terms[0] if len(terms) == 1 else Syntax("+", terms[0].place, tuple(map(_value, terms)))

    def _product(self) -> Syntax:
        node, depth = self._signed(), self._depth
        while token := self._take("*", "/"):
            self._deepen()
            node = Syntax(token.kind, node.place, (_value(node), _value(self._signed())))
        self._depth = depth
        return node

    def _signed(self) -> Syntax:
        if token := self._take("+", "-"):
            node = _value(self._nested(self._signed))
            if token.kind == "-" and node.kind == "number":
                return Syntax("number", token.place, value=-float(node.value))
            return node if token.kind == "+" else Syntax("negative", token.place, (node,))
        node = self._atom()
        if self._take("**"):
            return Syntax("**", node.place, (_value(node), _value(self._nested(self._signed))))
        return node

    def _call(self, name: _Token) -> Syntax:
        if name.text not in FUNCTIONS:
            raise RuleError(name.place, f"{quoted(name.text)} is none of the functions {', '.join(FUNCTIONS)}.")
        arguments, (fewest, most) = self._listed(")"), FUNCTIONS[name.text]
        if not fewest <= len(arguments) <= most:
            count = "one value" if most == 1 else f"{fewest} to {most} values"
            raise RuleError(name.place, f"The function {name.text} takes {count}.")
        return Syntax(name.text, name.place, tuple(arguments))

    def _atom(self) -> Syntax:
        if not (token := self._take("number", "text", "True", "False", "name", "quoted", "(")):
            raise self._unexpected("a value")
        match token.kind:
            case "number" if float(token.text) > LARGEST_CONSTANT:
                raise RuleError(token.place, f"A number may be at most {LARGEST_CONSTANT:g}.")
            case "number":
                return Syntax("number", token.place, value=float(token.text))
            case "text":
                return Syntax("text", token.place, value=re.sub(r"""\\([\\'"])""", r"\1", token.text[1:-1]))
            case "True" | "False":
                return Syntax("truth", token.place, value=float(token.kind == "True"))
            case "quoted":
                return Syntax("name", token.place, value=token.text[1:-1].replace("``", "`"))
            case "name":
                return self._call(token) if self._take("(") else Syntax("name", token.place, value=token.text)
        node = self._nested(self._either)
        self._expect(")")
        return node


def parse_rule(text: str) -> Syntax:
    return _Parser(text).whole(may_have_if=True)


def parse_condition(text: str) -> Syntax:
    return _Parser(text).whole(may_have_if=False)


def written_name(name: str) -> str:
    if re.fullmatch(_NAME, name) and name not in _WORDS and not keyword.iskeyword(name):
        return name
    return "`" + name.replace("`", "``") + "`"


def written_text(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def written_number(number: float) -> str:
    return f"{number + 0.0:.15g}"
