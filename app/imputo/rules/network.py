"""Rules that share columns, applied in turn until none has more to say. What one settles, the next can use."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.rules.cells import Cells, Lattice
from imputo.rules.constraints import Constraint, Distance, Gate, LookedUp, Stated, Worded
from imputo.rules.rulebook import Switch
from imputo.rules.simultaneous import Simultaneous
from imputo.rules.spans import UNBOUNDED
from imputo.schema.variables import Variable

SPARE_ROUNDS, MOST_ROUNDS = 4, 100
FARTHEST_CHOICE = 3  # in lengths of a column's observed range


def _depths(rules: Sequence[Constraint]) -> dict[int, int]:
    """How many rules lead up to each column that is the result of one."""
    results = [(rule.result, rule) for rule in rules if isinstance(rule, Worded | Distance) and rule.equations]
    depths: dict[int, int] = {}
    for _ in range(min(len(results), MOST_ROUNDS)):
        for result, rule in results:
            if result is not None:
                others = (depths.get(column, 0) + 1 for column in rule.columns if column != result)
                depths[result] = max(depths.get(result, 0), *others, 0)
    return depths


class Network:
    def __init__(
        self,
        rules: list[Constraint],
        columns: list[int],
        variables: Sequence[Variable],
        switches: Iterable[Switch] = (),
    ) -> None:
        self.rules, self.columns, self.variables = rules, columns, variables
        self.switches = [switch for switch in switches if switch.target in columns]
        self.gates = [rule for rule in rules if isinstance(rule, Gate)]
        self.lookups = [rule for rule in rules if isinstance(rule, LookedUp)]
        self.distances = [rule for rule in rules if isinstance(rule, Distance)]
        self._constants = [column for column in columns if variables[column].constant is not None]
        self._places = {column: place for place, column in enumerate(columns)}
        self._lattices = [Lattice.of(variables[column]) for column in columns]
        self.half_steps = np.array([[lattice.step / 2] for lattice in self._lattices])
        ranges = np.array([variables[column].observed_range or (-np.inf, np.inf) for column in columns], float)
        self._plausible = ranges + np.diff(ranges) * [-FARTHEST_CHOICE, FARTHEST_CHOICE]
        self._at = [np.array([self._places[column] for column in rule.columns]) for rule in rules]
        self._rules_of = {column: set[int]() for column in columns}
        for number, rule in enumerate(rules):
            for column in rule.columns:
                self._rules_of[column].add(number)
        names = ([variables[column].name for column in rule.columns] for rule in rules)
        self._right = [
            np.array([[rule.record.right.get(name, rule.record.reliability)] for name in own])
            for rule, own in zip(rules, names, strict=True)
        ]
        system = Simultaneous([rule for rule in rules if isinstance(rule, Stated)], variables)
        self._system = system if system.is_needed else None
        self.order, self._rivals = self._order(), self._find_rivals()
        self.order_for_draws = sorted(self.order, key=self._classes_of_numbers().__contains__)

    def _find_rivals(self) -> set[int]:
        """The rounded equations that share a column with another equation or a lookup, and those others."""
        rivals = set[int]()
        for column, numbers in self._rules_of.items():
            rules = {number: self.rules[number] for number in numbers}
            computing = {number for number, rule in rules.items() if rule.computes(column)}
            if len(computing) > 1 and any(rules[number].is_rounded for number in computing):
                rivals |= computing
        return rivals

    def _order(self) -> list[int]:
        """In which gaps get their values. Conditions and keys decide first, and results are computed last.

        Among the others a coarse column comes before a fine one, which can then take up what is left.
        """
        conditions = {column for gate in self.gates for column in gate.condition.columns}
        for rule in self.rules:
            if isinstance(rule, Worded) and rule.syntax.kind == "if":
                conditions |= {rule.binder.positions[str(name.value)] for name in rule.syntax.parts[0].names}
        keys = {key for rule in self.lookups for key in rule.lookup.keys}
        durations, depths = {rule.column for rule in self.distances}, _depths(self.rules)

        def rank(column: int) -> tuple[Any, ...]:
            variable, lattice = self.variables[column], self._lattices[self._places[column]]
            fineness = lattice.tolerance / lattice.step
            roles = column not in keys, column not in conditions, column not in durations
            return depths.get(column, 0), *roles, -variable.levels, fineness

        return sorted(self.columns, key=rank)

    def _classes_of_numbers(self) -> set[int]:
        """The categories that only limit numbers. A draw settles them last, so that its numbers stay correlated."""
        classes, others = set[int](), {switch.condition for switch in self.switches}
        for rule in self.rules:
            categories = [column for column in rule.columns if self.variables[column].levels]
            is_a_range = isinstance(rule, Worded) and rule.syntax.kind == "if" and len(categories) == 1
            (classes if is_a_range else others).update(categories)
        return classes - others

    def read_columns(self, values: Floats) -> Cells:
        """`values` is [own columns, rows]."""
        cells = Cells.of(self._places, self._lattices, values)
        for column in self._constants:
            cells.adopt(column, self.variables[column].constant, self.variables[column].constant_certainty)
        cells.changed = set(self.columns)
        return cells

    def read(self, table: Floats, limits: Floats | None = None) -> Cells:
        """`table` has all columns, as have the `limits` of its censored cells."""
        cells = self.read_columns(table.T[self.columns])
        if limits is not None:
            low, high = limits.take(self.columns, 2).swapaxes(1, 2).clip(-UNBOUNDED, UNBOUNDED)
            censored = ~np.isnan(low)
            cells.low[censored], cells.high[censored], cells.empty[censored] = low[censored], high[censored], False
        return cells

    def _apply(self, number: int, cells: Cells) -> bool:
        """Says whether the rule settled a cell."""
        rule, at = self.rules[number], self._at[number]
        before = cells.unknown[at]
        if not np.count_nonzero(before) and not isinstance(rule, Gate):
            return False
        rule.apply(cells)
        if not cells.changed or not np.count_nonzero(settled := before & ~cells.unknown[at]):
            return False
        trust = cells.trust[at]
        cells.trust[at] = np.where(settled, self._right[number] * trust.min(0), trust)
        cells.origin[at] = np.where(settled, number, cells.origin[at])
        return True

    def _rules_of_changes(self, cells: Cells) -> set[int]:
        changed, cells.changed = cells.changed, set()
        return set[int]().union(*(self._rules_of[column] for column in changed))

    def propagate(self, cells: Cells) -> set[int]:
        """Follows up what has changed in the cells. It gives the rules that this concerned."""
        due, concerned, is_solved = self._rules_of_changes(cells), set(), False
        if self._rivals:
            # Each of several rules for one cell narrows what the others' rounding leaves open.
            cells.may_round = False
            for number in sorted(due & self._rivals):
                self._apply(number, cells)
            cells.may_round, due = True, due | self._rules_of_changes(cells)
        for _ in range(min(MOST_ROUNDS, SPARE_ROUNDS + 2 * len(self.rules))):
            has_settled = False
            for number in range(len(self.rules)):
                if number in due:
                    concerned.add(number)
                    settles = self._apply(number, cells)
                    due |= self._rules_of_changes(cells)
                    has_settled |= settles
                    if not settles:
                        due.remove(number)
            if has_settled:
                is_solved = False
            elif self._system and not is_solved:
                self._system.settle(cells)
                is_solved = not cells.changed  # It settles one cell of a row at a time.
                due |= self._rules_of_changes(cells)
            if not due and (is_solved or not self._system):
                break
        return concerned

    def breaches(self, cells: Cells, among: Iterable[int] | None = None) -> Indices:
        """Each row's weight of broken rules."""
        total = np.zeros(len(cells), np.intp)
        for rule in self.rules if among is None else (self.rules[number] for number in among):
            total += rule.weight * rule.broken(cells)
        return total

    def are_far_out(self, cells: Cells) -> Mask:
        """Marks the rows with a cell that lies, or must lie, far from all that training observed."""
        return ((cells.high < self._plausible[:, :1]) | (cells.low > self._plausible[:, 1:])).any(0)

    def _likelihood_of_emptiness(self, cells: Cells, column: int, levels: Floats) -> Floats:
        """Questions are skipped together, so several empty cells say no more than the most telling one."""
        ratios = np.ones((len(cells), len(levels)))
        for gate in self.gates:
            if column in gate.condition.columns:
                explained = np.any([own.is_closed(cells) for own in self.gates if own.target == gate.target], 0)
                is_open = gate.condition.by_level(cells, column, levels).surely
                is_open &= ~(gate.is_answered(cells) | explained)[:, None]
                is_blank = ~cells.empty[cells.places[gate.target], :, None]
                shares = np.where(is_blank, 1 - gate.record.reliability, gate.skip.empty_share)
                ratios = np.where(is_open, np.minimum(ratios, shares), ratios)
        for switch in self.switches:
            if column == switch.condition:
                is_open = (cells.value(switch.target) == switch.value)[:, None] & ~np.isin(levels, switch.levels)
                ratios[is_open] = np.minimum(ratios[is_open], switch.share)
        return ratios

    def likelihood(self, cells: Cells, column: int, levels: Floats, path: tuple[int, ...] = ()) -> Floats:
        """[rows, levels]: how well each level of an unknown cell fits what the rules know of its row."""
        ratios = self._likelihood_of_emptiness(cells, column, levels)
        for rule in self.rules:
            doubt = 1 - rule.record.reliability
            if isinstance(rule, Stated) and column in rule.columns:
                ratios[~rule.by_level(cells, column, levels).possibly & rule.applies(cells)[:, None]] *= doubt
            elif isinstance(rule, Gate) and column in rule.condition.columns:
                is_closed = ~rule.condition.by_level(cells, column, levels).possibly
                ratios[is_closed & rule.is_answered(cells)[:, None]] *= doubt
            elif isinstance(rule, Gate) and column == rule.target:
                ratios[:, np.isin(levels, rule.skip.blank_codes)] = 0
            elif isinstance(rule, LookedUp) and rule.leads_from(column) and rule.target not in path:
                ratios *= rule.likelihood(cells)
                self._weigh_by_chain(ratios, cells, rule, (*path, column))
        return ratios

    def _weigh_by_chain(self, ratios: Floats, cells: Cells, rule: LookedUp, path: tuple[int, ...]) -> None:
        """A state speaks of the postal code also where the city between them is unknown."""
        count, rows = self.variables[rule.target].levels, np.flatnonzero(cells.is_unknown(rule.target))
        if count and len(rows) and len(path) < 3:
            further = self.likelihood(cells.take(rows), rule.target, np.arange(count, dtype=float), path)
            listed = np.flatnonzero(~np.isnan(rule.by_level))
            ratios[np.ix_(rows, listed)] *= further[:, rule.by_level[listed].astype(np.intp)]


def connected(
    rules: Sequence[Constraint], alone: Iterable[int], variables: Sequence[Variable], switches: Sequence[Switch]
) -> list[Network]:
    """Splits the rules into networks that share no column. A column among `alone` is in one even without a rule."""
    groups = {column: {column} for column in alone}
    for rule in rules:
        merged = set[int]().union(*(groups.get(column, {column}) for column in rule.columns))
        groups |= dict.fromkeys(merged, merged)
    distinct = sorted({min(group): sorted(group) for group in groups.values()}.values())
    return [
        Network([rule for rule in rules if rule.columns[0] in groups[columns[0]]], columns, variables, switches)
        for columns in distinct
    ]
