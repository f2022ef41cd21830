"""What a user can declare of a column."""

from collections.abc import Collection
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, StrictFloat, field_validator, model_validator

from imputo.errors import InvalidInputError, quoted
from imputo.schema.variables import Kind, Role

MOST_RULE_LENGTH = 2000

# This is an expression, or {"if": expression, "then": expression}.
DeclaredRule = str | dict[str, str]


class ColumnOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    type: Kind | None = Field(None, description="Overrides the detected type.")
    role: Role | None = Field(
        None,
        description="A 'predictor' informs other fills and keeps its gaps. 'ignore' leaves the column out. A 'group' "
        "and a 'time' say which rows belong together.",
    )
    min: StrictFloat | str | None = Field(None, description="No fill is lower. For a datetime, an ISO 8601 date.")
    max: StrictFloat | str | None = Field(None, description="No fill is higher.")
    tolerance: float | None = Field(
        None, gt=0, le=1e100, description="A fill this close to the truth is right. Days for a datetime."
    )
    gap_markers: list[str | int | float] = Field([], max_length=300, description="More values that mean a gap.")
    not_gaps: list[str] = Field(
        [], max_length=100, description="Real values that look like gap markers, such as NA or 99."
    )
    order: list[str | int | float] | None = Field(None, description="An ordinal column's categories, lowest first.")
    day_first: bool | None = Field(None, description="Whether 01/02/2024 is the first of February.")
    period: float | None = Field(
        None,
        ge=0,
        le=1e9,
        description="A circular column's turn: 360 for degrees, 1 for a time of day, 0 for none.",
    )
    fill_censored: bool = Field(False, description="Fills cells such as <0.5 or >90 with a value within their limit.")
    applies_if: str | None = Field(
        None, max_length=MOST_RULE_LENGTH, description="Where this condition fails, the column's gaps stay empty."
    )

    @field_validator("not_gaps", mode="before", json_schema_input_type=list[str | int | float])
    @classmethod
    def _numbers_as_text(cls, cells: Any) -> Any:
        if not isinstance(cells, list):
            return cells
        return [str(cell) if type(cell) in (int, float) else cell for cell in cells]

    @model_validator(mode="after")
    def _order_means_ordinal(self) -> Self:
        if self.order is not None and self.type not in (None, "ordinal"):
            raise ValueError("order applies only to the type 'ordinal'")
        return self

    @property
    def has_limits(self) -> bool:
        return (self.min, self.max, self.tolerance) != (None, None, None) or bool(self.period)


UNDECLARED = ColumnOptions()


def check_declared_names(names: list[str], declared: Collection[str]) -> None:
    if unknown := [name for name in declared if name not in names]:
        raise InvalidInputError(f"The dataset has no column {quoted(unknown[0])}. Its columns are {quoted(names)}.")
