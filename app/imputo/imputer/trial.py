"""Proves a stranger's model by using it. This may take any time and memory, so a service runs it in isolation."""

import io
import json
from contextlib import suppress
from dataclasses import fields
from typing import Any

import numpy as np
from torch import Tensor

from imputo.array_types import Floats, Mask
from imputo.artefact.errors import blaming_the_file, require
from imputo.calibration.domain import Domains
from imputo.calibration.evidence import Evidence, SeriesEvidence
from imputo.calibration.seen_ranges import SeenRange
from imputo.draws.regressions import Classes, Cumulative, Regression
from imputo.errors import InvalidInputError
from imputo.imputer.bulk import BulkOptions, fill_stream
from imputo.imputer.consistency import records_in
from imputo.imputer.core import CELLS_AT_ONCE, FillRequest
from imputo.imputer.filling import impute
from imputo.imputer.model import FittedModel
from imputo.imputer.options import FillOptions
from imputo.imputer.request import Reading
from imputo.imputer.stages import fill_values
from imputo.io.json.reader import table_from_rows
from imputo.io.reading import read_file
from imputo.numerics.forest import Forest
from imputo.numerics.power_transform import PowerTransform
from imputo.parsing.date_column import DateColumn, match_cell
from imputo.related.history import History
from imputo.rules.keys import ModeEncoding
from imputo.schema.options import ColumnOptions
from imputo.tables.limits import check_size
from imputo.tables.read_options import DETECT

LARGEST_PARAMETER = 1e120  # A cell is at most 1e100, and the square of this is still finite.
_MAY_BE_UNBOUNDED = {
    (Domains, "table"),
    (PowerTransform, "table"),
    (Forest, "thresholds"),
    (Classes, "values"),
    (Evidence, "curves"),
    (SeenRange, "low"),
    (SeenRange, "high"),
    (ModeEncoding, "modes"),
    (History, "values"),
    (History, "times"),
    (SeriesEvidence, "values"),
    (SeriesEvidence, "fills"),
    (SeriesEvidence, "intervals"),
}


def _is_sound(value: Any) -> bool:
    """Whether its numbers are of a sane size, and its texts are Unicode, which half of a surrogate pair is not."""
    if isinstance(value, dict):
        return _is_sound([*value, *value.values()])
    if isinstance(value, list):
        return all(map(_is_sound, value))
    if isinstance(value, str):
        return value == value.encode(errors="replace").decode()
    if isinstance(value, np.ndarray | Tensor):
        return bool(np.all(abs(np.asarray(value)) <= np.float64(LARGEST_PARAMETER)))
    return not isinstance(value, float) or abs(value) <= LARGEST_PARAMETER


def _draws_validly(regression: Regression, levels: int) -> bool:
    if isinstance(regression, Cumulative) and levels:
        return bool(np.isin(regression.values, range(levels)).all()) and not regression.growth
    if not isinstance(regression, Classes):
        return not levels
    if levels:
        return bool(np.isin(regression.values, range(levels)).all())
    return _is_sound(regression.values[:-1] if regression.rest else regression.values)


def _check_unvisited_parts(model: FittedModel) -> None:
    """Checks what only some later rows or requests would reach."""
    for record in records_in(model):
        for field in fields(record):
            value = getattr(record, field.name)
            is_default = isinstance(value, float) and value == field.default  # as a limit's infinity is
            if not (is_default or (type(record), field.name) in _MAY_BE_UNBOUNDED or _is_sound(value)):
                raise ValueError(f"the field {field.name!r} of its {type(record).__name__} holds an impossible value")
    check_size(1, len(model.columns))
    model.trained_with.options.model_validate(model.options or {})
    for variable, column in zip(model.schema.variables, model.columns, strict=True):
        ColumnOptions.model_validate(variable.declared, strict=True)
        if isinstance(column, DateColumn):
            require(match_cell(column.shown(0)), "it has a date format that Imputo does not read")
    if sampler := model.core.sampler:
        require(all(map(_draws_validly, sampler.regressions, model.core_schema.levels)), "it draws impossible values")


def _gaps(columns: int, random: np.random.Generator) -> Mask:
    """Of the largest piece that is ever filled at once. Its first row takes every column through the members."""
    gaps = random.random((max(2, CELLS_AT_ONCE // columns), columns)) < 0.1
    gaps[np.arange(len(gaps)), random.integers(columns, size=len(gaps))] = True
    gaps[0] = True
    return gaps


def _fill_arrays(model: FittedModel) -> None:
    random, used, variables = np.random.default_rng(0), model.schema.used_positions, model.schema.variables
    count = len(own_gaps := _gaps(len(used), random))
    values, gaps = np.full((count, len(variables)), np.nan), np.zeros((count, len(variables)), bool)
    known: Floats = np.column_stack([random.choice(own.observed, count) for own in model.evidence.columns])
    values[:, used], gaps[:, used] = np.where(own_gaps, np.nan, known), own_gaps
    request = FillRequest(raw=True, draws=2, keys=list(map(str, range(count))), fill_not_applicable=True)
    for filled in fill_values(model, Reading(variables, model.columns, values, gaps), request).values():
        require(all(map(_is_sound, filled)), "its trial fills are not finite")
        require(np.all(abs(filled.certainty - 0.5) <= 0.5 + 1e-6), "its certainties are no chances")


def _fill_tables(model: FittedModel) -> None:
    """Spells fills as JSON and as CSV, and reads that again."""
    table = table_from_rows([dict.fromkeys(model.column_names)])
    found = impute(model, table, FillOptions(draws=2, seed=0, raw=True, point="median"))
    parts = found.rows(), list(found.draws()), found.certainty(), found.intervals(), found.probabilities(), found.raw()
    json.dumps(parts, allow_nan=False)
    with suppress(InvalidInputError):  # which is an answer, as where a column's name is one that a file cannot have
        fill_stream(model, table, file := io.BytesIO(), BulkOptions(format="csv", seed=0))
        impute(model, read_file(io.BytesIO(file.getvalue()), DETECT, model.column_names)).rows()


def try_out(model: FittedModel) -> None:
    """Raises a `ModelFileError` that names what is wrong."""
    with blaming_the_file(), np.errstate(all="ignore"):
        _check_unvisited_parts(model)
        json.dumps(model.summary(), allow_nan=False)
        _fill_arrays(model)
        _fill_tables(model)
