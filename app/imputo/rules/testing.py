"""Tries a rule on the training rows: the rounding that it needs, how often it holds, and how well it computes."""

from collections.abc import Iterator, Sequence

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.parsing.columns import Column
from imputo.rules.binding import Rounding
from imputo.rules.cells import Cells, Lattice
from imputo.rules.constraints import Constraint, Gate, LookedUp, Worded, bind_formula
from imputo.rules.network import Network
from imputo.rules.quantiles import LEVELS
from imputo.rules.rulebook import Formula, TrackRecord
from imputo.schema.variables import Variable

SAMPLE_ROWS = 2000
FEWEST_ROWS = 10
AS_GOOD = 0.002  # A tighter rounding may explain so many fewer of the rows.
MOSTLY = 0.5
USUAL_ROUNDING = 2  # among the `_roundings`, where the rows cannot tell
SINGLE_PRECISION, FOUR_DIGITS = 2e-7, 1e-3
SELDOM = 0.05


def _alone(rule: Constraint, variables: Sequence[Variable]) -> Network:
    return Network([rule], sorted(rule.columns), variables)


def _rows_with(columns: list[int], table: Floats) -> Indices:
    return np.flatnonzero(~np.isnan(table[:, columns]).any(1))


def _spread_over(rows: Indices) -> Indices:
    return rows[:: 1 + len(rows) // SAMPLE_ROWS]


def _read(network: Network, table: Floats, rows: Indices) -> Cells:
    return network.read_columns(table.T[network.columns][:, rows])


def _roundings(
    rule: Worded, variables: Sequence[Variable], sample: Cells, found: Rounding | None
) -> Iterator[Rounding]:
    """From the tightest to the loosest. A result was perhaps rounded after it was computed from exact values."""
    numbers = [variables[column] for column in rule.columns if variables[column].is_numeric]
    steps = {variable.name: Lattice.of(variable).step for variable in numbers}
    unrounded = [own.name for own in numbers if own.kind == "number" and not own.step]
    result = [] if rule.result is None else [variables[rule.result].name]
    decimal = [own.name for own in numbers if own.kind == "number"]
    single = dict.fromkeys(decimal, SINGLE_PRECISION)
    in_32_bits = {}
    for column, lattice in zip(sample.places, sample.lattices, strict=True):
        if not np.allclose(values := sample.value(column), lattice.nearest(values), rtol=1e-12, atol=0):
            in_32_bits[variables[column].name] = SINGLE_PRECISION

    def half_steps(names: list[str]) -> dict[str, float]:
        return {name: steps[name] / 2 for name in names + unrounded if name in steps}

    yield Rounding(half_steps([]), in_32_bits)
    yield Rounding(half_steps(result), in_32_bits)
    yield Rounding(half_steps(result + decimal), single)
    if found:
        yield found
    yield Rounding(half_steps(list(steps)), single)
    yield Rounding(steps, single)
    yield Rounding(half_steps(list(steps)), dict.fromkeys(decimal, FOUR_DIGITS))


def _test_computing(network: Network, cells: Cells, record: TrackRecord) -> None:
    """Hides each column in turn, and notes how the rule does where it then settles the cell."""
    for column in network.columns:
        values, variable, truth = cells.values.copy(), network.variables[column], cells.value(column)
        values[cells.places[column]] = np.nan
        network.propagate(hidden := network.read_columns(values))
        if len(errors := (truth - hidden.value(column))[~hidden.is_unknown(column)]):
            hits = int(np.count_nonzero(abs(errors) <= variable.tolerance))
            record.right[variable.name] = TrackRecord(len(errors), hits).reliability
            if variable.is_numeric:
                record.errors[variable.name] = np.quantile(errors, LEVELS, method="nearest")


def try_formula(
    formula: Formula, variables: Sequence[Variable], columns: Sequence[Column], table: Floats, found: Rounding | None
) -> Worded:
    """Gives the formula its margins and its track record. `found` is the rounding that the search allowed."""
    rule = bind_formula(formula, variables, columns)
    network, rows = _alone(rule, variables), _rows_with(rule.columns, table)
    concerned = rows
    if rule.syntax.kind == "if":
        concerned = rows[rule.binder.statement(rule.syntax.parts[0]).verdict(_read(network, table, rows)).surely]
    if any(node.kind == "==" and len(node.names) > 1 for node in rule.syntax.walk()):
        sample = _read(network, table, _spread_over(concerned))
        roundings, shares = list(_roundings(rule, variables, sample, found)), [0.0]
        if len(sample) >= FEWEST_ROWS:
            statements = (rule.binder.statement(rule.syntax, rounding=rounding) for rounding in roundings)
            shares = [float(statement.verdict(sample).possibly.mean()) for statement in statements]
        best = int(np.argmax(np.array(shares) >= max(shares) - AS_GOOD)) if max(shares) > MOSTLY else USUAL_ROUNDING
        formula.margins, formula.relative_margins = map(dict, roundings[best])
        rule = bind_formula(formula, variables, columns)
        network = _alone(rule, variables)
    formula.record.tested = len(concerned)
    formula.record.obeyed = int(np.count_nonzero(~rule.broken(_read(network, table, concerned))))
    _test_computing(network, _read(network, table, _spread_over(rows)), formula.record)
    return rule


def try_lookup(rule: LookedUp, variables: Sequence[Variable], table: Floats) -> None:
    """Its counts are the search's, which tested each row against the others. This adds the size of its misses."""
    cells = _read(_alone(rule, variables), table, _spread_over(_rows_with(rule.columns, table)))
    errors = cells.value(rule.target) - rule.expected(cells)
    if variables[rule.target].is_numeric and not np.isnan(errors).all():
        rule.record.errors[variables[rule.target].name] = np.nanquantile(errors, LEVELS, method="nearest")


def try_gate(gate: Gate, variables: Sequence[Variable], table: Floats, void: Mask) -> None:
    """Counts the rows in which the cell should be empty, and how often it is empty where it need not be."""
    cells, skip = _read(_alone(gate, variables), table, np.arange(len(table))), gate.skip
    surely, possibly = gate.condition.statement.verdict(cells)
    answered, undecided = gate.is_answered(cells), possibly & ~surely
    skip.record.tested, skip.record.obeyed = int(np.sum(~possibly)), int(np.sum(~possibly & ~answered))
    skipped = undecided & void[:, gate.condition.columns].any(1)
    skip.follows_skips = bool(answered[skipped].sum() <= SELDOM * skipped.sum())
    undecided &= ~skipped
    # Those who skip a question often skip the next too, so only rows without the condition can tell this share.
    applying = undecided.sum() * surely.sum() / max(1, np.sum(surely | ~possibly))
    usually_empty = np.sum(surely & ~answered) / max(1, surely.sum())
    empty = max(applying - answered[undecided].sum(), usually_empty * applying)
    skip.empty_share = float((empty + 1) / (applying + 2))
