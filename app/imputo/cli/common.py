"""The options and the output that commands share."""

import json
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from imputo.errors import ImputoError, InvalidInputError, quoted


def pairs_option(name: str, help: str) -> Any:
    return typer.Option(name, metavar="NAME=VALUE", help=f"{help} Can be repeated.", show_default=False)


Method = Annotated[str | None, typer.Option(help="Default auto.")]
Effort = Annotated[str | None, typer.Option(help="Of the method auto: fast, balanced or best.")]
MethodOptions = Annotated[list[str] | None, pairs_option("--option", "An option of the method.")]
Columns = Annotated[str | None, typer.Option(metavar="JSON", help='Such as {"bmi": {"min": 10}}, or @FILE with that.')]
Rules = Annotated[
    list[str] | None,
    typer.Option(
        "--rule", help='Such as "start <= end", {"if": ..., "then": ...}, or @FILE with a JSON list. Can be repeated.'
    ),
]
FindStructure = Annotated[bool, typer.Option(help="Look for groups and time.")]
FindRules = Annotated[bool, typer.Option(help="Look for rules, lookups and cells that do not apply.")]
LookAhead = Annotated[bool, typer.Option(help="Let later times inform a row's fills.")]
Read = Annotated[list[str] | None, pairs_option("--read", "How to read the file, such as delimiter=';'.")]
Fields = Annotated[list[str] | None, pairs_option("--set", "Any other field of /impute, such as point=median.")]
Certainty = Annotated[bool, typer.Option("--certainty", help="Add a COLUMN_certainty column for each column.")]
Draws = Annotated[int, typer.Option(help="Write this many completed tables, in the long form of R's mice.")]
Seed = Annotated[int | None, typer.Option(help="Makes the result repeatable.")]


def text_pairs(given: list[str] | None) -> dict[str, str]:
    for pair in given or ():
        if "=" not in pair:
            raise InvalidInputError(f"{quoted(pair)} is not NAME=VALUE.")
    return dict(pair.split("=", 1) for pair in given or ())


def pairs(given: list[str] | None) -> dict[str, Any]:
    """A value stays text, which the models that check it convert, unless it is a JSON list or object."""
    found: dict[str, Any] = text_pairs(given)
    for name, text in found.items():
        if text.startswith(("[", "{")):
            with suppress(ValueError):
                found[name] = json.loads(text)
    return found


def method_options(effort: str | None, given: list[str] | None) -> dict[str, Any]:
    return pairs(given) | ({"effort": effort} if effort else {})


def _json(text: str, option: str) -> Any:
    try:
        return json.loads(Path(text[1:]).read_bytes() if text.startswith("@") else text)
    except ValueError as error:
        raise InvalidInputError(f"{option} is not valid JSON: {error}.") from None


def column_options(text: str | None) -> dict[str, Any]:
    return _json(text, "--columns") if text else {}


def findings(given: list[str] | None, find_structure: bool, find_rules: bool) -> dict[str, Any]:
    """Gives these fields of a job where they differ from its defaults, so that `like` can keep a model's rules."""
    rules: list[Any] = []
    for text in given or ():
        rule = _json(text, "--rule") if text.startswith(("{", "[", "@")) else text
        rules += rule if isinstance(rule, list) else [rule]
    switches = {"find_structure": find_structure, "find_rules": find_rules}
    return {name: False for name, is_on in switches.items() if not is_on} | ({"rules": rules} if given else {})


def fill_fields(look_ahead: bool, key: list[str] | None, others: list[str] | None) -> dict[str, Any]:
    return ({} if look_ahead else {"look_ahead": False}) | ({"key": key} if key else {}) | pairs(others)


def _tell(message: str) -> None:
    # A cell that a message quotes must not steer the terminal.
    typer.echo("imputo: " + "".join(sign if sign.isprintable() else repr(sign)[1:-1] for sign in message), err=True)


def show_warnings(warnings: Iterable[dict[str, Any]]) -> None:
    for warning in warnings:
        _tell(f"warning: {warning['column'] + ': ' if warning['column'] else ''}{warning['message']}")


@contextmanager
def _exiting_when_terminated() -> Iterator[None]:
    """Schedulers stop a command with SIGTERM, which would otherwise leave its temporary files behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Turns an error into one line and a failing exit."""

    @wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        try:
            with _exiting_when_terminated():
                return command(*arguments, **options)
        except ValidationError as error:
            places = (".".join(map(str, fault["loc"])) for fault in error.errors())
            names = (f"IMPUTO_{place.upper()}" if error.title == "Settings" else place for place in places)
            _tell("; ".join(f"{name}: {fault['msg']}" for name, fault in zip(names, error.errors(), strict=True)))
        except BrokenPipeError:
            raise
        except (ImputoError, OSError) as error:
            _tell(str(error))
        raise typer.Exit(1)

    return run
