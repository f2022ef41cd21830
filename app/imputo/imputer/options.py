"""What a request can ask for."""

import json
import secrets
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from imputo.errors import InvalidInputError, Notice

LARGEST_SEED = 2**53 - 1  # what any JSON reader keeps whole


class FillOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    draws: int = Field(0, ge=0, le=1000, description="How many completed tables to draw, for multiple imputation.")
    seed: int | None = Field(None, ge=0, le=LARGEST_SEED, description="Seeds the draws. A fresh one by default.")
    level: float = Field(0.9, gt=0, le=0.999, description="The chance that an interval holds the truth.")
    point: Literal["mean", "median"] = Field("mean", description="Which single value fills a number or an ordinal.")
    min_certainty: float = Field(0, ge=0, le=1, description="A cell that is less certain stays empty, and is reported.")
    delta: dict[str, Annotated[float, Field(ge=-1e100, le=1e100)]] = Field(
        {}, description="Shifts a column's fills, intervals and draws. Days for a datetime. In a query: bmi:2,age:-1."
    )
    look_ahead: bool = Field(True, description="With false, a row is filled from its own and earlier times only.")
    fill_not_applicable: bool = Field(False, description="Also fills the cells that do not apply.")
    strict: bool = Field(False, description="Turns any warning into an error.")
    raw: bool = Field(False, description="Adds a paper method's own uncalibrated output.")
    id_column: str | None = Field(None, description="The column that keys each row's draws.")
    row_offset: int = Field(
        0, ge=0, le=LARGEST_SEED, description="The first row's position, in a table sent in pieces."
    )
    allow_absent_columns: bool = Field(False, description="Fill absent columns even if the request has unknown ones.")

    @field_validator("delta", mode="before")
    @classmethod
    def _from_a_query(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if value.startswith("{") and value.count("{") + value.count("[") < 100:
            return json.loads(value)
        return {name: amount for name, _, amount in (pair.rpartition(":") for pair in value.split(",") if pair)}

    def chosen_seed(self) -> int:
        return secrets.randbits(32) if self.seed is None else self.seed

    def check_strict(self, notices: list[Notice]) -> None:
        if self.strict and notices:
            causes = (f"{notice.column}: {notice.message}" if notice.column else notice.message for notice in notices)
            raise InvalidInputError(f"strict is set, and the request has warnings. {' '.join(causes)}")
