"""A fitted model: what the columns are, how training spelled them, and the core that fills them."""

from dataclasses import asdict
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from imputo import artefact
from imputo.artefact.errors import blaming_the_file, require
from imputo.calibration.evidence import Evidence
from imputo.errors import Notice, quoted
from imputo.imputer.consistency import check_columns, check_core
from imputo.imputer.core import Core
from imputo.methods.catalogue import METHODS
from imputo.methods.method import Method
from imputo.numerics.backend import CPU
from imputo.parsing.category_column import CategoryColumn
from imputo.parsing.columns import Column
from imputo.parsing.date_column import DateColumn
from imputo.parsing.number_column import NumberColumn
from imputo.rules.checking import check_rulebook
from imputo.rules.rulebook import Rulebook
from imputo.rules.rules import Rules
from imputo.rules.wording import describe_rules
from imputo.schema.variables import Schema, Variable
from imputo.stored import stored
from imputo.structure.roles import Structure


def _describe(variable: Variable, column: Column) -> dict[str, Any]:
    described = {"name": variable.name, "type": variable.kind, "used": variable.used, "role": variable.role}
    described["reason"] = variable.reason or f"It has {variable.observed_count:,} values to learn from."
    described["gap_markers"] = column.gap_markers
    if variable.is_numeric and variable.observed_range:
        unbounded = [-np.inf, np.inf, *(column.extent if isinstance(column, DateColumn) else ())]
        bounds = {"min": variable.low, "max": variable.high}
        described |= {key: column.shown(bound) for key, bound in bounds.items() if bound not in unbounded}
        described["tolerance"] = variable.tolerance / column.units_in_day
    if variable.circle:
        described["period"] = variable.circle.period / column.units_in_day
    if variable.support:
        described["levels"] = column.cells(np.array(variable.support))
    if isinstance(column, CategoryColumn) and not variable.is_key:
        described["categories"] = column.order or column.labels
    if isinstance(column, NumberColumn):
        described["decimal"] = column.decimal
    if isinstance(column, DateColumn):
        described |= {"date_format": column.spelling.pattern, "day_first": column.day_first}
    return described


@stored("model")
class FittedModel:
    method: str
    options: dict[str, Any] | None  # the method's, as a train job names them. Files of format 1 do not say.
    seed: int | None  # Nor do they say this.
    schema: Schema
    columns: list[Column]  # one for each variable
    core: Core  # It knows only the variables that are used, as the rules prepare them.
    evidence: Evidence  # of the variables that are used
    notices: list[Notice]
    structure: Structure | None = None
    rulebook: Rulebook | None = None

    device = CPU  # A model lives on the CPU. Its heavy kernels run here for large requests.

    def save(self) -> bytes:
        return artefact.dump(self)

    @classmethod
    def load(cls, content: bytes, device: torch.device | str = "cpu") -> Self:
        """The file may be a stranger's. One that is no sound model raises a `ModelFileError`."""
        model = artefact.load(content, cls)
        with blaming_the_file():
            require(model.method in METHODS, f"its method {quoted(model.method)} is unknown")
            check_columns(model.schema, model.columns, model.evidence)
            if model.rulebook:
                check_rulebook(model.rulebook, model.schema.variables)
            check_core(model.core, model.core_schema)
            if model.structure:
                model.structure.check(model.schema.variables)
        model.device = torch.device(device)
        return model

    @property
    def trained_with(self) -> Method:
        return METHODS[self.method]

    @property
    def column_names(self) -> list[str]:
        return [variable.name for variable in self.schema.variables]

    @cached_property
    def rules(self) -> Rules:
        """Of a model that has a rulebook."""
        assert self.rulebook
        return Rules(self.rulebook, self.schema, self.columns)

    @property
    def core_schema(self) -> Schema:
        return self.rules.core_schema if self.rulebook else self.schema.used

    @cached_property
    def in_core(self) -> list[int]:
        """The positions of the variables that the core knows. They are its first columns."""
        return [position for position in self.schema.used_positions if not self.schema.variables[position].is_key]

    def summary(self) -> dict[str, Any]:
        """What the model found, as its record shows it."""
        structure = (self.structure or Structure([], None)).describe(self.column_names)
        rules = describe_rules(self.rules) if self.rulebook else []
        return {"columns": self.describe(), "structure": structure, "rules": rules}

    def describe(self) -> list[dict[str, Any]]:
        described = list(map(_describe, self.schema.variables, self.columns))
        for position, evidence in zip(self.schema.used_positions, self.evidence.columns, strict=True):
            accuracy, per_day = asdict(evidence.accuracy), self.columns[position].units_in_day
            accuracy |= {key: value / per_day for key, value in accuracy.items() if "rmse" in key and value}
            # The baselines that know of related rows exist only for a model with groups or time.
            shown = (key for key in accuracy if self.structure or not key.startswith("related"))
            described[position]["accuracy"] = {key: accuracy[key] for key in shown}
        for position, weights in zip(self.in_core, self.core.calibration.blend.few_gaps, strict=False):
            shares = (round(weight, 4) for weight in weights.tolist())
            described[position]["weights"] = dict(zip(self.core.ensemble.names, shares, strict=True))
        return described
