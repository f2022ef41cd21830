"""What all candidates of an evaluation share: the rows, the columns' types and roles, and the target."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from imputo.array_types import Floats, Indices
from imputo.errors import InvalidInputError, quoted
from imputo.evaluation.options import BASELINE, EvaluateOptions
from imputo.evaluation.related_rows import RelatedRows, find_related_rows
from imputo.evaluation.training_rows import new_rows
from imputo.imputer.fitting import fit
from imputo.imputer.model import FittedModel
from imputo.imputer.request import ReadColumn, read_columns
from imputo.parsing.category_column import CategoryColumn
from imputo.rules.declared import check_declared_rules
from imputo.schema.detection.types import type_column
from imputo.schema.options import UNDECLARED, ColumnOptions, DeclaredRule, check_declared_names
from imputo.tables.table import Table, match_names, sample_rows

MOST_CELLS = 5_000_000
MOST_CLASSES = 300
MOST_WHOLE_CLASSES = 10  # an integer target with no more values than this counts as classes
FEWEST_TARGETS = 20


class Target(NamedTuple):
    values: Floats
    is_class: bool


class Training(NamedTuple):
    """What the caller asks of every fit."""

    columns: dict[str, ColumnOptions]
    rules: Sequence[DeclaredRule] | None
    find_structure: bool
    find_rules: bool
    device: str


def _read_target(table: Table, name: str, declared: dict[str, ColumnOptions]) -> Target:
    typed = type_column(table, name, declared.get(name, UNDECLARED))
    known, kind = typed.usable_values[~np.isnan(typed.usable_values)], typed.column.type
    distinct = len(np.unique(known))
    is_class = isinstance(typed.column, CategoryColumn) or (kind == "integer" and distinct <= MOST_WHOLE_CLASSES)
    if kind == "text" or len(known) < FEWEST_TARGETS or distinct < 2 or (is_class and distinct > MOST_CLASSES):
        raise InvalidInputError(
            f"The target {quoted(name)} cannot be predicted: that takes numbers or up to {MOST_CLASSES} categories, "
            f"with at least {FEWEST_TARGETS} values that are not all the same. Name another column, or declare its "
            "type."
        )
    return Target(typed.usable_values, is_class)


def _declaring(declared: dict[str, ColumnOptions], option: str, values: Mapping[str, str]) -> dict[str, ColumnOptions]:
    return declared | {
        name: declared.get(name, UNDECLARED).model_copy(update={option: values[name]}) for name in values
    }


def _within(training: Training, names: list[str], kept: list[str]) -> Training:
    """Leaves out what is declared of other columns than the kept ones, and each rule or condition that names one."""

    def is_within(columns: dict[str, ColumnOptions], rules: list[DeclaredRule]) -> bool:
        return check_declared_rules(names, columns, rules)[1] <= set(kept)

    check_declared_rules(names, training.columns, training.rules or [])  # Its errors give each rule's own number.
    columns = {
        name: given if is_within({name: given}, []) else given.model_copy(update={"applies_if": None})
        for name, given in training.columns.items()
        if name in kept
    }
    rules = training.rules and [rule for rule in training.rules if is_within({}, [rule])]
    return training._replace(columns=columns, rules=rules)


class Selection(NamedTuple):
    """All that takes a look at the whole dataset."""

    rows: Indices
    tested: Indices  # The others are a model's training rows, which are there for their groups' sake.
    related: RelatedRows | None
    training_rows: int | None  # how many of the model's the dataset has


@dataclass(frozen=True)
class Bench:
    table: Table  # the selected rows, without the target
    selection: Selection
    reference: FittedModel  # settles the columns' types, so that hiding cells cannot change them
    training: Training
    target: Target | None

    @property
    def related(self) -> RelatedRows | None:
        return self.selection.related

    @property
    def tested_rows(self) -> Indices:
        return np.searchsorted(self.selection.rows, self.selection.tested)

    def truths(self, model: FittedModel) -> dict[str, ReadColumn]:
        """Gives the columns that may lose cells, as that model reads them."""
        names = set(self.table.columns) - set(self.related.roles if self.related else ())
        reads = (read for read in read_columns(model, self.table) if read.column.name in names)
        return {read.column.name: read for read in reads if read.variable.used or read.variable.fillable}

    def fit(
        self, holed: Table, method: str, options: dict[str, Any], seed: int, report: Callable[[float], None]
    ) -> FittedModel:
        training = self.training
        if method == BASELINE:  # It stays the plain mean, with no help from related rows or rules.
            keys = self.related.roles if self.related else {}
            columns = _declaring(training.columns, "role", dict.fromkeys(keys, "predictor"))
            columns = _declaring(columns, "applies_if", dict.fromkeys(holed.columns, "True"))
            training = training._replace(columns=columns, rules=[], find_rules=False)
        return fit(holed, method, options=options, like=self.reference, seed=seed, report=report, **training._asdict())


def _kept_names(table: Table, options: EvaluateOptions, model: FittedModel | None) -> list[str]:
    names = list(table.columns)
    modelled = set(match_names(model.column_names, names).values() if model else names)
    return [name for name in names if name in modelled and name != options.target]


def _select(
    table: Table, options: EvaluateOptions, training: Training, model: FittedModel | None, seed: int
) -> Selection:
    names, kept = list(table.columns), _kept_names(table, options, model)
    check_declared_names(names, [*training.columns, *([] if options.target is None else [options.target])])
    training = _within(training, names, kept)
    unseen = new_rows(model, table) if model else None
    related = find_related_rows(table.select(kept), training.columns, model, training.find_structure, seed)
    most_rows = min(options.rows, MOST_CELLS // len(names))
    testable = np.arange(table.row_count) if unseen is None else unseen
    if related:
        tested = related.sample(testable, most_rows, seed)
        learned = np.setdiff1d(np.arange(table.row_count), testable)
        rows = np.union1d(tested, related.nearest(tested, learned, most_rows))
        related = related.take(rows)
    else:
        rows = tested = testable[sample_rows(len(testable), most_rows, seed)]
    return Selection(rows, tested, related, None if unseen is None else table.row_count - len(unseen))


def lay_out(
    table: Table,
    options: EvaluateOptions,
    training: Training,
    model: FittedModel | None,
    selection: Selection,
    reference: FittedModel | None,
) -> Bench:
    """Without a `reference`, it fits one."""
    kept, sample = _kept_names(table, options, model), table.take(selection.rows)
    target = None if options.target is None else _read_target(sample, options.target, training.columns)
    training, sample = _within(training, list(table.columns), kept), sample.select(kept)
    if selection.related and training.find_structure:
        training = training._replace(columns=_declaring(training.columns, "role", selection.related.roles))
    # The structure is settled now, so that all candidates and masks go by the same one.
    training = training._replace(find_structure=False)
    return Bench(sample, selection, reference or fit(sample, BASELINE, **training._asdict()), training, target)


def prepare(table: Table, options: EvaluateOptions, training: Training, model: FittedModel | None, seed: int) -> Bench:
    return lay_out(table, options, training, model, _select(table, options, training, model, seed), model)
