"""Checks a request's table against a model, and reads its cells the way that training did."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.errors import InvalidInputError, quoted
from imputo.imputer.limits import allowed_values
from imputo.imputer.model import FittedModel
from imputo.imputer.options import FillOptions
from imputo.imputer.warning_collector import WarningCollector
from imputo.parsing.category_column import UNSEEN
from imputo.parsing.columns import Column, is_json
from imputo.parsing.number_column import NumberColumn, request_mark_notices, written_limit
from imputo.parsing.suspects import Suspects
from imputo.schema.variables import Variable
from imputo.structure.keys import carried
from imputo.tables.cells import FEW_CELLS, folded, key_of
from imputo.tables.table import PANDAS_INDEX, Table, bad_cell, match_names


class ReadColumn(NamedTuple):
    variable: Variable
    column: Column  # the model's, named and spelled as in the request
    values: Floats  # NaN for a gap, a typo, a gap code, and a category that training did not have
    gaps: Mask  # those to fill
    limits: Floats | None = None  # [2, rows], as a `Reading` has them. A censored cell's value is NaN too.
    not_applicable: Mask | None = None  # Only `read_columns` gives it: the gaps that the model leaves empty.

    def are_censored(self, rows: Indices) -> Mask:
        return np.zeros(len(rows), dtype=bool) if self.limits is None else ~np.isnan(self.limits[0, rows])


class Reading(NamedTuple):
    """Some rows, with a column for each of the model's."""

    variables: list[Variable]
    columns: list[Column]
    values: Floats
    gaps: Mask
    limits: Floats | None = None  # [2, rows, columns]: what each censored cell may stand for, and NaN elsewhere
    shifts: Mapping[int, float] = {}  # the request's `delta`, which the rules must see

    def column(self, index: int) -> ReadColumn:
        limits = None if self.limits is None else self.limits[:, :, index]
        values, gaps = self.values[:, index], self.gaps[:, index]
        return ReadColumn(self.variables[index], self.columns[index], values, gaps, limits)


def _listed(names: list[str]) -> str:
    listed = ", ".join(map(quoted, names[:20]))
    return f"{listed}, ..." if len(names) > 20 else listed


def _find_id_column(name: str, table: Table) -> str:
    if (found := match_names([name], table.columns).get(name)) is None:
        raise InvalidInputError(f"id_column is {quoted(name)}, but the rows have no such column. Name one they have.")
    return found


def _as_sent(column: Column, name: str, table: Table) -> Column:
    """Gives the column the request's name for it, and the request's gap markers."""
    markers = table.metadata.options.gap_markers
    if name == column.name and not markers:
        return column
    return column.changed(name=name, gap_markers=[*column.gap_markers, *map(key_of, markers)])


class _ModelColumns(NamedTuple):
    """What every request needs of a model's columns."""

    names: list[str]
    columns: list[Column]
    numeric: set[str]  # the names of the numbers


def _model_columns(model: FittedModel) -> _ModelColumns:
    """The model keeps these, since working them out takes longer than reading a row."""
    kept = vars(model)
    if "_model_columns" not in kept:
        columns = list(model.columns)
        for index, variable in enumerate(model.schema.variables):
            if not variable.used and variable.constant is None and columns[index].type != "text":
                # Whatever such a column holds is carried along, also if training saw it empty and took it for numbers.
                columns[index] = carried(variable, columns[index])
        numeric = {column.name for column in model.columns if isinstance(column, NumberColumn)}
        kept["_model_columns"] = _ModelColumns(model.column_names, columns, numeric)
    return kept["_model_columns"]


class Request:
    """Settles once how a table is read, so that its chunks all get the answer that the whole would."""

    def __init__(self, model: FittedModel, table: Table, options: FillOptions) -> None:
        self.variables = variables = model.schema.variables
        self.options, self._id_column = options, None
        if options.id_column is not None and table.row_count:
            self._id_column = _find_id_column(options.id_column, table)
        self.absent: list[str] = []
        names, columns, numeric = _model_columns(model)
        if table.columns.keys() != set(names) or table.metadata.options.gap_markers:
            matched = self._match(names, table)
            columns = [_as_sent(column, matched.get(column.name, column.name), table) for column in columns]
            numeric = {matched[name] for name in numeric if name in matched}
        self.columns = [column.for_request(table, numeric) for column in columns]
        self.shifts = self._shifts() if options.delta else {}
        self._schema = model.schema
        self.warnings = WarningCollector(variables, self.columns, table)
        for column in self.columns if table.metadata.marks else ():
            if isinstance(column, NumberColumn):
                self.warnings.notices += request_mark_notices(table, column, numeric)

    def _match(self, names: list[str], table: Table) -> dict[str, str]:
        """Gives the request's name for each of the model's columns that it has, and notes the absent ones."""
        matched = match_names(names, table.columns)
        absent = [variable for variable in self.variables if variable.name not in matched]
        self.absent = [variable.name for variable in absent if variable.fillable]
        if len(matched) < len(table.columns):
            self._check_unknown_columns(table, list(matched.values()), [f.name for f in absent if f.fillable or f.used])
        return matched

    def _check_unknown_columns(self, table: Table, known: list[str], absent: list[str]) -> None:
        matched = {*known, self._id_column}
        unknown = [name for name in table.columns if name not in matched and not name.startswith(PANDAS_INDEX)]
        if unknown and not known:
            hint = "Add the header" if "column_1" in unknown else "Check the model, the header and the delimiter"
            raise InvalidInputError(
                f"None of the request's columns, {_listed(unknown)}, is one of the model's: "
                f"{_listed([variable.name for variable in self.variables])}. {hint}."
            )
        if absent and unknown and not self.options.allow_absent_columns:
            raise InvalidInputError(
                f"The request lacks the model's {_listed(absent)} and has the unknown {_listed(unknown)}. If a column "
                "was renamed, give it its old name. If not, set allow_absent_columns."
            )
        # Rows that spell a key in two ways would get a fill under one name beside their value under the other.
        spellings = {folded(name): name for name in known} if unknown else {}
        for name in unknown if is_json(table) else ():
            if folded(name) in spellings:
                other = quoted(spellings[folded(name)])
                raise InvalidInputError(f"The rows have both {other} and {quoted(name)}. Spell it one way.")

    def _shifts(self) -> dict[int, float]:
        """Gives each shift under its variable's position, in that variable's own unit."""
        shiftable = {f.name: index for index, f in enumerate(self.variables) if f.fillable and f.is_numeric}
        names, shifts = match_names(list(self.options.delta), shiftable), {}
        for name, amount in self.options.delta.items():
            if name not in names:
                raise InvalidInputError(
                    f"delta names {quoted(name)}, which is none of the numbers and dates that the model fills: "
                    f"{_listed(list(shiftable))}. Correct the name."
                )
            column = self.columns[shiftable[names[name]]]
            shift = amount * column.units_in_day
            if column.type != "number":
                # Months differ in length, so a datetime's shift need only be nearly whole.
                if abs(shift - round(shift)) > (0.1 * abs(shift) if column.type == "datetime" else 0):
                    raise InvalidInputError(
                        f"The delta of {quoted(name)} must be a multiple of {1 / column.units_in_day:g}, the step of "
                        "its values. Change it, or train with the type 'number'."
                    )
                shift = round(shift)
            shifts[shiftable[names[name]]] = shift
        return shifts

    def _lenient_values(self, chunk: Table) -> Floats:
        if (rows := chunk.json_rows) and len(rows) <= FEW_CELLS:  # An array for each column would take far longer.
            return np.array([[column.lenient_value(row.get(column.name)) for column in self.columns] for row in rows])
        values = np.empty((chunk.row_count, len(self.columns)), order="F")
        for index, column in enumerate(self.columns):
            present = column.name in chunk.columns
            values[:, index] = column.lenient_values(chunk.columns[column.name]) if present else np.nan
        return values

    def read(self, chunk: Table) -> Reading:
        values = self._lenient_values(chunk)
        gaps = np.isnan(values)
        limits = self._take_limits(chunk, values) if np.count_nonzero(np.isinf(values)) else None
        self.warnings.gap_counts += gaps[0] if chunk.row_count == 1 else gaps.sum(0)
        if any(self._schema.levels):
            unseen = (values == UNSEEN) & self._schema.has_levels
            if np.count_nonzero(unseen):
                values[unseen] = np.nan
                # New groups are to be expected.
                self.warnings.count("unseen_category", chunk, unseen & [own.role != "group" for own in self.variables])
        for index, column in enumerate(self.columns):
            if column.suspects:
                self._set_aside(chunk, index, values[:, index], column.suspects)
        if limits is not None:
            self._narrow_limits(chunk, values, gaps, limits)
        for index, circle in self._schema.circles.items():
            # Turning 999 into a direction would let a code inform the other cells.
            off_the_circle = np.flatnonzero(abs(values[:, index]) > 1.001 * circle.period)
            self.warnings.add("possible_typo", chunk, index, off_the_circle)
            values[off_the_circle, index] = np.nan
            values[:, index] = circle.centred(values[:, index])
        return Reading(self.variables, self.columns, values, gaps & self._schema.is_fillable, limits, self.shifts)

    def _take_limits(self, chunk: Table, values: Floats) -> Floats:
        """Of the cells that are no values, it reads the censored ones and refuses the first other."""
        limits = np.full((2, *values.shape), np.nan)
        for index in np.flatnonzero(np.isinf(values).any(0)).tolist():
            column = self.columns[index]
            if isinstance(column, NumberColumn):
                found = column.take_limits(chunk.columns[column.name], values[:, index])
                limits[:, :, index] = np.nan if found is None else found
        if (misfits := np.isinf(values)).any():
            index = int(misfits[misfits.any(1).argmax()].argmax())
            column = self.columns[index]
            column.refuse_misfits(chunk.columns[column.name], values[:, index], chunk.first_row)
        return limits

    def _narrow_limits(self, chunk: Table, values: Floats, gaps: Mask, limits: Floats) -> None:
        """A cell whose limit leaves none of the column's values is read as that limit, and is never filled."""
        for index in np.flatnonzero(~np.isnan(limits[0]).all(0)).tolist():
            variable, rows = self.variables[index], np.flatnonzero(~np.isnan(limits[0, :, index]))
            allowed = allowed_values(variable, limits[:, rows, index])
            fits = (allowed[0] <= allowed[1]) & (variable.used and not variable.circle)
            values[rows[~fits], index] = written_limit(limits[:, rows[~fits], index])
            limits[:, rows, index] = np.where(fits, allowed, np.nan)
            if variable.declared.get("fill_censored"):
                gaps[rows[fits], index] = True
                self.warnings.censored_counts[index] = self.warnings.censored_counts.get(index, 0) + int(fits.sum())
                self.warnings.add("censored_not_filled", chunk, index, rows[~fits])

    def _set_aside(self, chunk: Table, index: int, values: Floats, suspects: Suspects) -> None:
        if len(rows := suspects.among(values).nonzero()[0]):
            are_codes = suspects.are_codes(values[rows])
            self.warnings.add("possible_gap_marker", chunk, index, rows[are_codes])
            self.warnings.add("possible_typo", chunk, index, rows[~are_codes])
            values[rows] = np.nan

    def keys(self, chunk: Table) -> list[str]:
        """Gives what each row's draws depend on, beside the seed and its cells."""
        if (name := self._id_column) is None:
            start = self.options.row_offset + chunk.first_row
            return list(map(str, range(start, start + chunk.row_count)))
        keys = list(map(key_of, cells := chunk.cells(name)))
        if "" in keys:
            row = keys.index("")
            raise bad_cell(name, chunk.first_row + row, cells[row], "is no id. Each row needs one for its draws.")
        self.warnings.add_ids(name, keys)
        return keys


def read_columns(model: FittedModel, table: Table) -> list[ReadColumn]:
    """Reads a table's cells as the model's numbers. Columns may be absent. A number with no usable value is a gap."""
    reading = Request(model, table, FillOptions(allow_absent_columns=True)).read(table)
    unusable = np.isnan(reading.values) & model.schema.is_fillable & ~model.schema.has_levels
    reading = reading._replace(gaps=reading.gaps | unusable)
    columns = [reading.column(index) for index in range(len(reading.columns))]
    if not model.rulebook:
        return columns
    void = model.rules.not_applicable(reading.values, reading.gaps) & reading.gaps
    return [column._replace(not_applicable=own) for column, own in zip(columns, void.T, strict=True)]
