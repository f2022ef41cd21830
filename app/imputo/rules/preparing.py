"""Prepares a table with rules for the core: its extra columns, its ties, and the cells that the rules settle."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from imputo.array_types import Floats
from imputo.draws.terms import MOST_INDICATORS
from imputo.numerics.matrix import observed
from imputo.numerics.power_transform import PowerTransform
from imputo.parsing.columns import Column
from imputo.rules.constraints import Distance, Worded
from imputo.rules.keys import Key, KeyEncoding, MeanEncoding, cross_fitted, fit_encoding
from imputo.rules.network import Network
from imputo.rules.rulebook import Duration, Rulebook, Switch
from imputo.rules.rules import Rules
from imputo.schema.detection.planning import FEWEST_VALUES
from imputo.schema.detection.supports import Tally, meaningful_decimals
from imputo.schema.variables import Schema, Variable

LEAST_HOLDING = 0.9  # The core does not learn from what a less reliable rule computes.
FEWEST_ROWS = 20
# A duration is worth a column where it varies so much less than its ends. Dates need one to reach later months.
TIGHT_NUMBERS, TIGHT_DATES = 0.25, 1.0
MOST_DURATIONS, MOST_ENCODINGS_OF_A_KEY, MOST_ENCODINGS = 20, 8, 32
FAR_MORE_GAPS = 1.5


def _spread(values: Floats) -> float:
    return float(np.ptp(np.quantile(values, [0.05, 0.95])))


def _levels(variable: Variable) -> Floats:
    return np.array(variable.support or range(variable.levels), float)


class Preparer:
    """It adds to the rulebook, and notes the ties in the schema's variables."""

    def __init__(self, book: Rulebook, schema: Schema, columns: list[Column], whole: Floats) -> None:
        self._book, self._schema, self._columns, self._whole = book, schema, columns, whole
        self._reliable = replace(
            book, formulas=[own for own in book.formulas if own.record.reliability >= LEAST_HOLDING]
        )
        self._bind()

    def _bind(self) -> None:
        self._rules = Rules(self._reliable, self._schema, self._columns)
        self._variables, self._table = self._rules.variables, self._rules.table(self._whole)
        self._equations = [rule for rule in self._rules.formulas if rule.equations and len(rule.columns) > 1]
        # If cells were settled only under a condition, the core would learn that a gap speaks against that condition.
        always = [
            own for own, rule in zip(self._reliable.formulas, self._rules.formulas, strict=True) if rule.equations
        ]
        Rules(replace(self._reliable, formulas=always), self._schema, self._columns).deduce(self._table)

    def _free_results(self) -> None:
        """What an equation computes may be a value that training happened to lack, such as a score's highest."""
        for rule in self._equations:
            if rule.result is not None and (variable := self._variables[rule.result]).is_numeric:
                if variable.support and "max" not in variable.declared:
                    variable.high = np.inf
                if variable.support and "min" not in variable.declared:
                    variable.low = 0.0 if variable.low >= 0 else -np.inf
                variable.support, variable.least_positive = None, 0.0

    def _add_extra(self, name: str, values: Floats, like: Variable | None = None) -> Variable:
        while name in {variable.name for variable in (*self._schema.variables, *self._book.extras)}:
            name += "'"
        seen, extra = observed(values), Variable(name, "number")
        extra.observed_count, extra.observed_range = len(seen), [float(seen.min()), float(seen.max())]
        if like:
            extra.kind, extra.levels = "category", like.levels
        else:
            extra.decimals = meaningful_decimals(Tally.of(seen))
            extra.tolerance = float(np.ptp(np.quantile(seen, [0.25, 0.75])) or seen.std()) / 4
        self._book.extras.append(extra)
        return extra

    def _orders(self) -> Iterator[tuple[int, int]]:
        for rule in self._rules.formulas:
            for node in rule.syntax.parts if rule.syntax.kind == "and" else [rule.syntax]:
                if node.kind in ("<", "<=", ">", ">=") and all(side.kind == "name" for side in node.parts):
                    left, right = (rule.binder.positions[str(side.value)] for side in node.parts)
                    if all(self._variables[own].is_numeric and self._variables[own].used for own in (left, right)):
                        yield (left, right) if "<" in node.kind else (right, left)

    def _add_durations(self) -> None:
        units, candidates = [column.units_in_day for column in self._columns], []
        for start, end in self._orders():
            distance = Distance(Duration(start, end), 0, self._variables, units)
            values = distance.measure(self._table)
            if len(rows := np.flatnonzero(~np.isnan(values))) >= FEWEST_ROWS and np.ptp(values[rows]):
                factors = zip((start, end), distance.factors, strict=True)
                spread = min(_spread(self._table[rows, own]) * factor for own, factor in factors)
                most = TIGHT_DATES if self._variables[end].kind == "datetime" else TIGHT_NUMBERS
                if (own := _spread(values[rows])) < most * spread:
                    candidates.append((own / spread, start, end, values))
        # Columns that an equation or other durations already tie need no more.
        tied = [set(rule.columns) for rule in self._equations]
        for _, start, end, values in sorted(candidates, key=lambda own: own[0])[:MOST_DURATIONS]:
            groups = [group for group in tied if start in group or end in group]
            if not any({start, end} <= group for group in groups):
                tied.append({start, end}.union(*groups))
                ends = self._variables[start], self._variables[end]
                extra = self._add_extra(f"{ends[1].name} - {ends[0].name}", values)
                extra.low, extra.tolerance = 0.0, max(own.tolerance for own in ends)
                if all(own.kind != "number" for own in ends):
                    extra.kind, extra.step = "integer", 1.0
                elif all(own.step for own in ends):
                    extra.step, extra.decimals = min(own.step for own in ends), max(own.decimals for own in ends)
                self._book.durations.append(Duration(start, end))

    def _switch(self, rule: Worded, condition: int, target: int) -> Switch | None:
        """Only where one level is left is the number all that the core need not know of the condition."""
        levels, network = _levels(self._variables[condition]), Network([rule], [condition, target], self._variables)
        network.propagate(cells := network.read_columns(np.array([levels, levels * np.nan])))
        fixed = ~cells.is_unknown(target)
        if (~fixed).sum() != 1 or len(value := np.unique(cells.value(target)[fixed])) != 1:
            return None
        free = observed(self._table[self._table[:, condition] == levels[~fixed], target])
        if len(free) < FEWEST_ROWS or not np.ptp(free):
            return None
        share = (np.count_nonzero(free == value) + 0.5) / (len(free) + 1)
        return Switch(condition, levels[fixed].tolist(), target, float(value[0]), float(share))

    def _add_switches(self) -> None:
        rules = [*self._equations, *self._rules.distances, *self._rules.lookups]
        taken = {column for rule in rules for column in rule.columns}
        for rule in self._rules.formulas:
            if rule.syntax.kind == "if" and len(rule.columns) == 2:
                (condition, target), variables = rule.columns, [self._variables[own] for own in rule.columns]
                is_free = target not in taken and all(own.used and not own.is_key for own in variables)
                if is_free and variables[1].is_numeric and (switch := self._switch(rule, condition, target)):
                    self._book.switches.append(switch)
                    taken |= {condition, target}

    def _sources(self, column: int) -> set[str]:
        """The names of the columns from which a passive one follows, directly or not."""
        variable, names = self._variables[column], [own.name for own in self._variables]
        direct = variable.determined_by[0] if variable.is_passive else []
        return {*direct}.union(*(self._sources(names.index(name)) for name in direct))

    def _tie(self, column: int, others: list[int], is_passive: bool = False) -> None:
        variable, names = self._variables[column], [self._variables[other].name for other in others]
        is_in_core = all(own in self._rules.in_core for own in (column, *others))
        is_circle = any(variable.name in self._sources(other) for other in others)
        if is_passive and is_in_core and not variable.is_passive and not is_circle:
            variable.determined_by, variable.is_passive = [names, *variable.determined_by], True
        elif is_in_core:
            variable.determined_by = [*variable.determined_by, names]

    def _tie_equation(self, columns: list[int], result: int | None, partner: int | None = None) -> None:
        """The draws compute the column with the most gaps, since an observed one would have more to tell them."""
        columns = [own for own in columns if self._variables[own].used]
        gaps = np.isnan(self._table[:, columns]).sum(0) + 1.0
        merit = dict(zip(columns, gaps * [FAR_MORE_GAPS if own == result else 1 for own in columns], strict=True))
        ranked = sorted(columns, key=lambda own: (own == partner, self._variables[own].is_passive, -merit[own]))
        for column in columns if len(columns) > 1 else ():
            others = sorted((own for own in ranked if own != column), key=lambda own: own != partner)
            self._tie(column, others, is_passive=column == ranked[0])

    def _add_ties(self) -> None:
        for rule in self._equations:
            for equation in rule.equations:
                self._tie_equation(list(dict.fromkeys(equation.mentions)), rule.result)
        for distance in self._rules.distances:
            self._tie_equation(distance.columns, distance.end, partner=distance.column)
        for lookup in self._book.lookups:
            lacks_key, lacks_target = np.isnan(self._table[:, [lookup.keys[0], lookup.target]]).T
            # The draws read a key of few levels whole, so they lose nothing without its lookups.
            is_passive = len(lookup.keys) == 1 and 0 < self._variables[lookup.keys[0]].levels <= MOST_INDICATORS
            self._tie(
                lookup.target, lookup.keys, is_passive and 2 * np.sum(lacks_key & lacks_target) >= lacks_key.sum()
            )
        for switch in self._book.switches:
            self._tie(switch.condition, [switch.target])
        for gate in self._rules.gates:
            condition, *others = gate.condition.columns
            cells = Network([gate], gate.columns, self._variables).read(self._table[:1] * np.nan)
            levels = _levels(self._variables[condition])
            if not others and len(levels) and gate.condition.by_level(cells, condition, levels).possibly.sum() == 1:
                self._tie(condition, [gate.target])
            else:
                # The core then sees the empty cell itself, and that evidence must not count twice.
                gate.skip.empty_share = 1.0

    def _determined_from(self, key: int) -> set[int]:
        reached = {key}
        for _ in self._book.lookups:
            reached |= {own.target for own in self._book.lookups if reached.issuperset(own.keys)}
        return reached

    def _encodings(self, key: int) -> list[KeyEncoding]:
        looked_up = self._determined_from(key)
        targets = [own for own in self._rules.in_core if own not in looked_up and not self._variables[own].circle]
        found = filter(None, (fit_encoding(key, target, self._variables, self._table) for target in targets))
        return sorted(found, key=lambda own: -own.explained)[:MOST_ENCODINGS_OF_A_KEY]

    def _add_keys(self, random: np.random.Generator) -> list[Floats]:
        """Gives each encoding's values in the training rows."""
        table, encodings, encoded = self._table, [], []
        for column, variable in enumerate(self._schema.variables):
            if variable.used and variable.is_key:
                counts = np.bincount(observed(table[:, column]).astype(np.intp), minlength=variable.levels)
                self._book.keys.append(Key(column, counts.astype(float)))
                encodings += self._encodings(column)
        if not self._rules.in_core:
            # The core needs some column, and a key's code is at least its rank by frequency.
            key = self._book.keys[0]
            transform, zeros = PowerTransform.straight(observed(table[:, key.column])), 0 * key.counts
            encodings = [MeanEncoding(key.column, key.column, transform, None, 0.5, zeros, zeros).refit(table)]
        for encoding in sorted(encodings, key=lambda own: -own.explained)[:MOST_ENCODINGS]:
            values = cross_fitted(encoding, table, random)
            if len(seen := observed(values)) >= FEWEST_VALUES and np.ptp(seen):
                key_name, target = self._variables[encoding.key].name, self._variables[encoding.target]
                like = None if isinstance(encoding, MeanEncoding) else target
                self._add_extra(f"{target.name} by {key_name}", values, like)
                self._book.encodings.append(encoding)
                encoded.append(values)
        return encoded

    def prepare(self, random: np.random.Generator) -> Floats:
        """Gives the core's training values."""
        self._free_results()
        self._add_durations()
        self._bind()
        self._add_switches()
        self._add_ties()
        # A condition that is deduced from its answers alone would leave its other gaps not missing at random.
        conditions = [own for gate in self._rules.gates for own in gate.condition.columns]
        self._table[:, conditions] = self._rules.table(self._whole)[:, conditions]
        self._rules.hide_fixed_values(self._table)
        return np.column_stack([self._table[:, self._rules.in_core], *self._add_keys(random)])
